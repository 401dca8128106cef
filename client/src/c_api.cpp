// The C ABI: checks handles and results, and turns exceptions into a status and a message.
#include <new>

#include "client/src/job.hpp"

struct farheap_job : farheap::client::Job {  // NOLINT(readability-identifier-naming): named by the C header
  using Job::Job;
};

namespace {

using farheap::Code;
using farheap::Failure;

static_assert(static_cast<int>(Code::invalid_argument) == FARHEAP_INVALID_ARGUMENT &&
              static_cast<int>(Code::unavailable) == FARHEAP_UNAVAILABLE &&
              static_cast<int>(Code::exhausted) == FARHEAP_EXHAUSTED &&
              static_cast<int>(Code::disagreement) == FARHEAP_DISAGREEMENT &&
              static_cast<int>(Code::timed_out) == FARHEAP_TIMED_OUT &&
              static_cast<int>(Code::job_failed) == FARHEAP_JOB_FAILED &&
              static_cast<int>(Code::incompatible) == FARHEAP_INCOMPATIBLE &&
              static_cast<int>(Code::internal) == FARHEAP_INTERNAL);

/// It has no destructor, so that a job can still be left from a static one.
thread_local std::array<char, farheap::kMaxReasonBytes> last_error{};

farheap_status report(farheap_status status, std::string_view message) noexcept {
  last_error[message.copy(last_error.data(), last_error.size() - 1)] = '\0';
  return status;
}

template <class Call>
farheap_status guarded(Call call) noexcept {
  try {
    call();
    return FARHEAP_OK;
  } catch (const Failure& failure) {
    return report(static_cast<farheap_status>(failure.code()), failure.what());
  } catch (const std::bad_alloc&) {
    return report(FARHEAP_EXHAUSTED, "this process is out of memory");
  } catch (const std::exception& unexpected) {
    return report(FARHEAP_INTERNAL, unexpected.what());
  }
}

template <class Object>
Object& given(Object* pointer, const char* name) {
  if (pointer == nullptr) throw Failure(Code::invalid_argument, "the argument `", name, "` is null");
  return *pointer;
}

farheap_status put(farheap_job* job, const farheap::impl::Copy& copy, const farheap::impl::Signal& signal) {
  return guarded([&] { given(job, "job").put(copy, signal); });
}

farheap_status get(farheap_job* job, const farheap::impl::Copy& copy) {
  return guarded([&] { given(job, "job").get(copy); });
}

}  // namespace

const char* farheap_version() { return FARHEAP_RELEASE; }

const char* farheap_last_error() { return last_error.data(); }

farheap_status farheap_join(const farheap_options* options, farheap_job** job) {
  return guarded([&] {
    given(job, "job") = nullptr;
    *job = new farheap_job(farheap::client::identify(options));
  });
}

farheap_status farheap_leave(farheap_job* job) {
  return guarded([&] { given(job, "job").leave(); });
}

void farheap_abandon(farheap_job* job, const char* reason) {
  guarded([&] { given(job, "job").abandon(reason != nullptr ? reason : "it did not say why"); });
}

void farheap_close(farheap_job* job) {
  if (job != nullptr && !job->is_inherited()) delete job;
}

farheap_status farheap_check(farheap_job* job) {
  return guarded([&] { given(job, "job").check(); });
}

int farheap_rank(const farheap_job* job) { return job != nullptr ? job->rank() : -1; }

int farheap_size(const farheap_job* job) { return job != nullptr ? job->size() : -1; }

farheap_status farheap_node_of(farheap_job* job, int rank, const char** name) {
  return guarded([&] { given(name, "name") = given(job, "job").node_of(rank).c_str(); });
}

farheap_status farheap_path_to(farheap_job* job, int rank, farheap_path* path) {
  return guarded(
      [&] { given(path, "path") = given(job, "job").is_near(rank) ? FARHEAP_DIRECT : FARHEAP_PROXIED; });
}

farheap_status farheap_allocate(farheap_job* job, farheap_memory memory, size_t bytes, size_t alignment,
                                void** pointer) {
  return guarded([&] {
    given(pointer, "pointer") = nullptr;
    if (memory != FARHEAP_HOST && memory != FARHEAP_GPU) {
      throw Failure(Code::invalid_argument, "the kind of memory must be FARHEAP_HOST or FARHEAP_GPU");
    }
    *pointer = given(job, "job").allocate(memory, bytes, alignment);
  });
}

farheap_status farheap_release(farheap_job* job, void* pointer) {
  return guarded([&] { given(job, "job").release(pointer); });
}

farheap_status farheap_peer_pointer(farheap_job* job, const void* pointer, int rank, void** peer) {
  return guarded([&] { given(peer, "peer") = given(job, "job").peer_pointer(pointer, rank); });
}

farheap_status farheap_device_handle(farheap_job* job, uint32_t layout, farheap_device* device) {
  return guarded([&] {
    if (layout != FARHEAP_LAYOUT) {
      throw Failure(Code::incompatible, "the kernels were compiled for layout ", layout,
                    " and libfarheap " FARHEAP_RELEASE " has layout ", FARHEAP_LAYOUT,
                    "; upgrade the older one");
    }
    given(device, "device") = given(job, "job").device();
  });
}

farheap_status farheap_put(farheap_job* job, void* to, const void* from, size_t bytes, int rank) {
  return put(job, {to, from, bytes, rank, true}, {});
}

farheap_status farheap_put_nbi(farheap_job* job, void* to, const void* from, size_t bytes, int rank) {
  return put(job, {to, from, bytes, rank, false}, {});
}

farheap_status farheap_get(farheap_job* job, void* to, const void* from, size_t bytes, int rank) {
  return get(job, {to, from, bytes, rank, true});
}

farheap_status farheap_get_nbi(farheap_job* job, void* to, const void* from, size_t bytes, int rank) {
  return get(job, {to, from, bytes, rank, false});
}

farheap_status farheap_put_signal(farheap_job* job, void* to, const void* from, size_t bytes,
                                  farheap_counter* counter, uint64_t amount, int rank) {
  return put(job, {to, from, bytes, rank, true}, {true, counter, amount});
}

farheap_status farheap_put_signal_nbi(farheap_job* job, void* to, const void* from, size_t bytes,
                                      farheap_counter* counter, uint64_t amount, int rank) {
  return put(job, {to, from, bytes, rank, false}, {true, counter, amount});
}

farheap_status farheap_read_counter(farheap_job* job, const farheap_counter* counter, uint64_t* value) {
  return guarded([&] { given(value, "value") = given(job, "job").read(counter); });
}

farheap_status farheap_wait(farheap_job* job, const farheap_counter* counter, uint64_t at_least,
                            uint64_t timeout_ns) {
  return guarded([&] { given(job, "job").wait(counter, at_least, timeout_ns); });
}

farheap_status farheap_fence(farheap_job* job) {
  return guarded([&] { given(job, "job").fence(); });
}

farheap_status farheap_quiet(farheap_job* job) {
  return guarded([&] { given(job, "job").quiet(); });
}

farheap_status farheap_barrier(farheap_job* job) {
  return guarded([&] { given(job, "job").barrier(); });
}
