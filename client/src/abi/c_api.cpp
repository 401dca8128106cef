// The C ABI for jobs, memory and the operations of host threads.
#include "client/src/abi/c_api.hpp"

#include <algorithm>

#include "client/src/bootstrap/address_probe.hpp"
#include "client/src/gpu/mps_guard.hpp"

using namespace farheap::client;

namespace {

using farheap::Code;

static_assert(static_cast<int>(Code::invalid_argument) == FARHEAP_INVALID_ARGUMENT &&
              static_cast<int>(Code::unavailable) == FARHEAP_UNAVAILABLE &&
              static_cast<int>(Code::exhausted) == FARHEAP_EXHAUSTED &&
              static_cast<int>(Code::disagreement) == FARHEAP_DISAGREEMENT &&
              static_cast<int>(Code::timed_out) == FARHEAP_TIMED_OUT &&
              static_cast<int>(Code::job_failed) == FARHEAP_JOB_FAILED &&
              static_cast<int>(Code::incompatible) == FARHEAP_INCOMPATIBLE &&
              static_cast<int>(Code::internal) == FARHEAP_INTERNAL &&
              static_cast<int>(Code::interrupted) == FARHEAP_INTERRUPTED &&
              static_cast<int>(Code::not_found) == FARHEAP_NOT_FOUND &&
              static_cast<int>(Code::name_taken) == FARHEAP_NAME_TAKEN &&
              static_cast<int>(Code::forbidden) == FARHEAP_FORBIDDEN &&
              static_cast<int>(Code::stale) == FARHEAP_STALE &&
              static_cast<int>(Code::removed) == FARHEAP_REMOVED &&
              static_cast<int>(Code::peer_lost) == FARHEAP_PEER_LOST &&
              static_cast<int>(Code::cancelled) == FARHEAP_CANCELLED);

/// It has no destructor, so that a job can still be left from a static one.
thread_local std::array<char, farheap::kMaxReasonBytes> last_error{};

farheap_status put(farheap_job* job, const farheap::impl::Copy& copy, const farheap::impl::Atomic& signal) {
  return guarded([&] { given(job, "job").operations.put(copy, signal); });
}

farheap_status get(farheap_job* job, const farheap::impl::Copy& copy) {
  return guarded([&] { given(job, "job").operations.get(copy); });
}

}  // namespace

farheap_status farheap::client::report(farheap_status status, std::string_view message) noexcept {
  const std::size_t length = message.copy(last_error.data(), last_error.size() - 1);
  last_error[length] = '\0';
  return status;
}

const char* farheap_version() { return FARHEAP_RELEASE; }

const char* farheap_last_error() { return last_error.data(); }

farheap_status farheap_make_unique_id(farheap_unique_id* id) {
  return guarded([&] { given(id, "id") = to_text(make_unique_id()); });
}

farheap_status farheap_leave(farheap_job* job) {
  return guarded([&] { given(job, "job").leave(); });
}

void farheap_abandon(farheap_job* job, const char* reason) {
  guarded([&] { given(job, "job").state.abandon(reason != nullptr ? reason : "it did not say why"); });
}

void farheap_abandon_after_leave(farheap_job* job, const char* reason) {
  guarded([&] {
    given(job, "job").state.abandon_after_leave(reason != nullptr ? reason : "it did not say why");
  });
}

void farheap_close(farheap_job* job) {
  if (job != nullptr && !job->state.is_inherited()) delete job;
}

farheap_status farheap_check(farheap_job* job) {
  return guarded([&] { given(job, "job").state.check(); });
}

farheap_status farheap_check_peers(farheap_job* job, int* is_alone) {
  return guarded([&] {
    given(job, "job").state.check();
    if (given(is_alone, "is_alone") != 0) job->survivors.fail_as_alone("for a signal");
    job->state.check();
    *is_alone = job->survivors.is_alone() ? 1 : 0;
  });
}

int farheap_failed_rank(farheap_job* job) { return job != nullptr ? job->state.failed_rank() : -1; }

farheap_status farheap_on_failure(farheap_job* job, farheap_failure_handler handler, void* context) {
  return guarded([&] { given(job, "job").state.on_failure(handler, context); });
}

void farheap_exit(int status) { exit_now(status); }

farheap_team* farheap_world(farheap_job* job) { return job != nullptr ? &job->teams.world() : nullptr; }

int farheap_rank(const farheap_job* job) { return job != nullptr ? job->state.rank() : -1; }

int farheap_size(const farheap_job* job) { return job != nullptr ? job->state.size() : -1; }

int farheap_local_rank(const farheap_job* job) { return job != nullptr ? job->state.local_rank() : -1; }

farheap_status farheap_node_of(farheap_job* job, int rank, const char** name) {
  return guarded([&] {
    given(job, "job").checks.check_rank(rank);
    given(name, "name") = job->state.node_name(rank).c_str();
  });
}

farheap_status farheap_path_to(farheap_job* job, int rank, farheap_path* path) {
  return guarded([&] {
    given(job, "job").checks.check_rank(rank);
    given(path, "path") =
        farheap::impl::is_on_node(job->state.context(), rank) ? FARHEAP_DIRECT : FARHEAP_PROXIED;
  });
}

farheap_status farheap_allocate(farheap_job* job, farheap_memory memory, size_t bytes, size_t alignment,
                                void** pointer) {
  return guarded([&] {
    check_allocation(farheap_world(job), memory, pointer);
    Team& world = given(job, "job").teams.world();
    *pointer = world.allocate({memory, bytes, alignment});
  });
}

farheap_status farheap_adopt(farheap_job* job, void* own, size_t bytes, void** pointer) {
  return guarded([&] {
    check_allocation(farheap_world(job), FARHEAP_HOST, pointer);
    Team& world = given(job, "job").teams.world();
    const farheap_memory memory = farheap::cuda::is_device_memory(own) ? FARHEAP_GPU : FARHEAP_HOST;
    *pointer = world.allocate({.memory = memory, .bytes = bytes, .adopted = own});
  });
}

farheap_status farheap_release(farheap_job* job, void* pointer) {
  return guarded([&] { given(job, "job").allocator.release(pointer); });
}

farheap_status farheap_peer_pointer(farheap_job* job, const void* pointer, int rank, void** peer) {
  return guarded([&] { given(peer, "peer") = given(job, "job").allocator.peer_pointer(pointer, rank); });
}

farheap_status farheap_device_handle(farheap_job* job, uint32_t layout, farheap_device* device) {
  return guarded([&] {
    check_layout(layout);
    given(device, "device") = given(job, "job").device();
  });
}

farheap_status farheap_put(farheap_job* job, void* to, const void* from, size_t bytes, int rank) {
  return put(job, {to, from, bytes, rank, true}, {});
}

farheap_status farheap_put_nbi(farheap_job* job, void* to, const void* from, size_t bytes, int rank) {
  return put(job, {to, from, bytes, rank, false}, {});
}

farheap_status farheap_put_value(farheap_job* job, void* to, uint64_t value, size_t bytes, int rank) {
  return guarded([&] { given(job, "job").operations.put_value(to, value, bytes, rank); });
}

farheap_status farheap_get(farheap_job* job, void* to, const void* from, size_t bytes, int rank) {
  return get(job, {to, from, bytes, rank, true});
}

farheap_status farheap_get_nbi(farheap_job* job, void* to, const void* from, size_t bytes, int rank) {
  return get(job, {to, from, bytes, rank, false});
}

farheap_status farheap_put_signal(farheap_job* job, void* to, const void* from, size_t bytes,
                                  farheap_counter* counter, uint64_t amount, int rank) {
  return put(job, {to, from, bytes, rank, true}, farheap::impl::counting(counter, amount));
}

farheap_status farheap_put_signal_nbi(farheap_job* job, void* to, const void* from, size_t bytes,
                                      farheap_counter* counter, uint64_t amount, int rank) {
  return put(job, {to, from, bytes, rank, false}, farheap::impl::counting(counter, amount));
}

farheap_status farheap_read_counter(farheap_job* job, const farheap_counter* counter, uint64_t* value) {
  return guarded([&] { given(value, "value") = given(job, "job").waits.read(counter); });
}

farheap_status farheap_wait(farheap_job* job, const farheap_counter* counter, uint64_t at_least,
                            uint64_t timeout_ns) {
  return guarded([&] { given(job, "job").waits.wait(counter, at_least, timeout_ns); });
}

farheap_status farheap_fence(farheap_job* job) {
  return guarded([&] { given(job, "job").operations.fence(); });
}

farheap_status farheap_quiet(farheap_job* job) {
  return guarded([&] { given(job, "job").operations.quiet(); });
}

farheap_status farheap_barrier(farheap_job* job) {
  return guarded([&] { given(job, "job").teams.world().run({.pattern = FARHEAP_BARRIER}); });
}

farheap_status farheap_put_batch(farheap_job* job, const farheap_transfer* transfers, size_t count) {
  return guarded([&] {
    if (count > 0) given(transfers, "transfers");
    given(job, "job").operations.transfer_each(count, true, [&](std::uint64_t i) { return transfers[i]; });
  });
}

farheap_status farheap_put_strided(farheap_job* job, const farheap_strided* strided) {
  return guarded([&] { given(job, "job").operations.transfer_rows(given(strided, "strided"), true); });
}

farheap_status farheap_get_batch(farheap_job* job, const farheap_transfer* transfers, size_t count) {
  return guarded([&] {
    if (count > 0) given(transfers, "transfers");
    given(job, "job").operations.transfer_each(count, false, [&](std::uint64_t i) { return transfers[i]; });
  });
}

farheap_status farheap_get_strided(farheap_job* job, const farheap_strided* strided) {
  return guarded([&] { given(job, "job").operations.transfer_rows(given(strided, "strided"), false); });
}

farheap_status farheap_request_so_far(farheap_job* job, farheap_request* request) {
  return guarded([&] { given(request, "request") = given(job, "job").waits.request(); });
}

farheap_status farheap_request_wait(farheap_job* job, farheap_request request, uint64_t timeout_ns) {
  return guarded([&] { given(job, "job").waits.wait_for_request(request, timeout_ns); });
}

farheap_status farheap_request_descriptor(farheap_job* job, farheap_request request, int* descriptor) {
  return guarded([&] {
    given(descriptor, "descriptor") = -1;
    *descriptor = given(job, "job").waits.request_descriptor(request);
  });
}

farheap_status farheap_apply(farheap_job* job, const farheap_update* update, void* old, int rank) {
  return guarded([&] { given(job, "job").operations.apply(checked(update, false), rank, old, true); });
}

farheap_status farheap_apply_nbi(farheap_job* job, const farheap_update* update, void* old, int rank) {
  return guarded([&] { given(job, "job").operations.apply(checked(update, false), rank, old, false); });
}

farheap_status farheap_put_update(farheap_job* job, const farheap_transfer* transfer,
                                  const farheap_update* update) {
  return guarded([&] { given(job, "job").operations.put(checked(transfer), checked(update, true)); });
}

farheap_status farheap_put_update_nbi(farheap_job* job, const farheap_transfer* transfer,
                                      const farheap_update* update) {
  return guarded([&] { given(job, "job").operations.put(checked(transfer, false), checked(update, true)); });
}

farheap_status farheap_wait_words(farheap_job* job, const farheap_watch* watch, uint64_t timeout_ns,
                                  size_t* met) {
  std::optional<std::uint64_t> found;
  const farheap_status status =
      guarded([&] { found = given(job, "job").waits.wait(given(watch, "watch"), timeout_ns); });
  if (status != FARHEAP_OK) return status;
  if (!found) return report(FARHEAP_TIMED_OUT, "the words do not meet the condition");
  if (met != nullptr) *met = *found;
  return FARHEAP_OK;
}

farheap_status farheap_register(farheap_job* job, void* pointer, size_t bytes, farheap_remote* remote) {
  return guarded([&] {
    given(remote, "remote") = {};
    *remote = given(job, "job").registrations.register_memory(pointer, bytes);
  });
}

farheap_status farheap_register_new(farheap_job* job, size_t bytes, void** pointer, farheap_cuda_ipc* ipc,
                                    farheap_remote* remote) {
  return guarded([&] {
    given(remote, "remote") = {};
    *remote =
        given(job, "job").registrations.register_new(bytes, given(pointer, "pointer"), given(ipc, "ipc"));
  });
}

farheap_status farheap_deregister(farheap_job* job, const farheap_remote* remote) {
  return guarded([&] { given(job, "job").registrations.deregister(given(remote, "remote")); });
}

farheap_status farheap_put_remote(farheap_job* job, const farheap_remote* to, size_t offset, const void* from,
                                  size_t bytes, farheap_counter* counter, uint64_t amount, int blocking) {
  return guarded([&] {
    given(job, "job")
        .operations.put({nullptr, from, bytes, given(to, "to").rank, blocking != 0, to, offset},
                        optional_signal(counter, amount));
  });
}

farheap_status farheap_get_remote(farheap_job* job, void* to, const farheap_remote* from, size_t offset,
                                  size_t bytes, int blocking) {
  return guarded([&] {
    given(job, "job")
        .operations.get({to, nullptr, bytes, given(from, "from").rank, blocking != 0, from, offset});
  });
}
