#include "client/python/src/job.hpp"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/unique_ptr.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <cstdlib>
#include <future>

#include "common/text.hpp"

namespace farheap::python {
namespace {

using namespace nb::literals;

/// Leaving waits for the GPU inside the driver, where no hook can reach. So another thread does it, and an
/// interruption fails the job, which ends the kernels that wait.
farheap_status leave_interruptibly(farheap_job* job, const farheap_hooks& hooks, std::string& error) {
  std::future<farheap_status> leaving = std::async(std::launch::async, [&] {
    const farheap_status status = farheap_leave(job);
    error = farheap_last_error();
    return status;
  });
  while (leaving.wait_for(std::chrono::milliseconds(50)) != std::future_status::ready) {
    if (hooks.is_interrupted(hooks.context) != 0) farheap_abandon(job, "it was interrupted");
  }
  return leaving.get();
}

/// `held` is a `std::shared_ptr<farheap_job>`. It is never released, so the job stays open to the very end.
void abandon_on_bad_exit(int status, void* held) {
  if (status == 0) return;
  farheap_job* job = static_cast<std::shared_ptr<farheap_job>*>(held)->get();
  farheap_abandon_after_leave(job, cat("it exited with status ", status).c_str());
}

void end_process(const char* reason, void* /*context*/) {
  const std::string line =
      cat("farheap: ending this process, whose GPU would go on with missing data: ", reason, '\n');
  [[maybe_unused]] const ssize_t written = write(STDERR_FILENO, line.data(), line.size());
  farheap_exit(EXIT_FAILURE);
}

}  // namespace

void Job::hold(farheap_job* joined) {
  handle_.reset(joined, farheap_close);
  rank_ = farheap_rank(joined);
}

Job::Job(farheap_options options) {
  options.hooks = interpreter_hooks(is_over_);
  const farheap_status status = CallScope().run([&] {
    farheap_job* joined = nullptr;
    const farheap_status result = farheap_join(&options, &joined);
    hold(joined);
    return result;
  });
  if (status != FARHEAP_OK) raise_error(status, farheap_last_error(), options.size > 0 ? options.rank : -1);
}

Job::Job(Job& parent, const std::function<farheap_status(const farheap_hooks&, farheap_job**)>& join) {
  const farheap_hooks hooks = interpreter_hooks(is_over_);
  parent.enter([&] {
    farheap_job* joined = nullptr;
    const farheap_status result = join(hooks, &joined);
    hold(joined);
    return result;
  });
  has_left_ = get() == nullptr;
}

Job::~Job() {
  if (Py_IsInitialized() == 0) return;  // `atexit` has left all that it could
  const nb::error_scope unwinding;
  try {
    if (has_left_) return;
    // With no frame left on the main thread, a `SystemExit` has ended the function that held the job.
    if (PyEval_GetFrame() == nullptr && gettid() == process_) {
      leave_at_exit();
      return;
    }
    const nb::object failure = nb::module_::import_("farheap._exiting").attr("failure_of_target")();
    if (!failure.is_none()) abandon(nb::borrow<nb::bytes>(failure));
    leave();
  } catch (nb::python_error& error) {
    error.discard_as_unraisable("a farheap job that was left by the garbage collector");
  } catch (const std::exception& unexpected) {
    farheap_abandon(get(), unexpected.what());
  }
}

void Job::leave() {
  if (is_inherited() || std::exchange(has_left_, true)) return;
  std::string error;
  const farheap_status status =
      CallScope().run([&] { return leave_interruptibly(get(), interpreter_hooks(is_over_), error); });
  is_over_ = true;
  if (status != FARHEAP_OK && !(status == FARHEAP_JOB_FAILED && is_failure_known_)) raise(status, error);
}

void Job::leave_at_exit() {
  if (is_inherited() || has_left_) return;
  leave();
  on_exit(abandon_on_bad_exit, new std::shared_ptr<farheap_job>(handle_));
}

void Job::abandon(const nb::bytes& reason) {
  is_failure_known_ = true;
  farheap_abandon(get(), reason.c_str());
}

std::vector<int> Job::survivors() {
  std::vector<int> ranks(farheap_size(get()));
  int count = 0;
  enter([&] { return farheap_survivors(get(), ranks.data(), &count); });
  ranks.resize(count);
  return ranks;
}

std::pair<std::unique_ptr<Job>, std::vector<int>> Job::regroup() {
  std::vector<int> previous_ranks(farheap_size(get()));
  auto next = std::make_unique<Job>(*this, [&](const farheap_hooks& hooks, farheap_job** joined) {
    return farheap_regroup(get(), &hooks, previous_ranks.data(), joined);
  });
  is_failure_known_ = true;
  previous_ranks.resize(farheap_size(next->get()));
  return {std::move(next), std::move(previous_ranks)};
}

std::unique_ptr<Job> Job::admit() {
  auto next = std::make_unique<Job>(*this, [&](const farheap_hooks& hooks, farheap_job** joined) {
    return farheap_admit(get(), &hooks, joined);
  });
  if (next->get() == nullptr) return nullptr;
  has_left_ = true;
  is_over_ = true;
  return next;
}

std::unique_ptr<Job> Job::form_job(const std::vector<int>& ranks, std::uint64_t timeout_ns,
                                   std::size_t max_heap) {
  return std::make_unique<Job>(*this, [&](const farheap_hooks& hooks, farheap_job** joined) {
    const farheap_options options{
        .struct_size = sizeof options, .timeout_ns = timeout_ns, .hooks = hooks, .max_heap = max_heap};
    return farheap_form_job(get(), ranks.data(), static_cast<int>(ranks.size()), &options, joined);
  });
}

void Job::keep_until_done(std::shared_ptr<farheap_collective_request> request, nb::object arrays) {
  forget_done_calls();
  started_.emplace_back(std::move(request), std::move(arrays));
}

/// Dropping an array can run any Python code, so that happens only once the list is in order again.
void Job::forget_done_calls() {
  const auto is_running = [](const auto& call) {
    return farheap_collective_wait(call.first.get(), 0) == FARHEAP_TIMED_OUT;
  };
  const auto first_done = std::partition(started_.begin(), started_.end(), is_running);
  const decltype(started_) done(std::make_move_iterator(first_done), std::make_move_iterator(started_.end()));
  started_.erase(first_done, started_.end());
}

bool Job::is_symmetric(Address start, std::size_t bytes) const {
  const auto after = allocations_.upper_bound(start);
  if (after == allocations_.begin()) return false;
  const auto [first, length] = *std::prev(after);
  return start - first + bytes <= length;
}

void Job::raise(farheap_status status, const std::string& message) {
  if (status == FARHEAP_INTERRUPTED && is_over_)
    raise_error(FARHEAP_INVALID_ARGUMENT,
                cat("rank ", farheap_rank(get()), " has left its job while this thread waited"),
                farheap_rank(get()));
  is_failure_known_ |= status == FARHEAP_JOB_FAILED;
  const int failed_rank = status == FARHEAP_JOB_FAILED ? farheap_failed_rank(get()) : -1;
  try {
    raise_error(status, message, farheap_rank(get()));
  } catch (const nb::python_error& error) {
    if (failed_rank >= 0) nb::setattr(error.value(), "failed_rank", nb::int_(failed_rank));
    throw;
  }
}

void Job::refuse_reentry() const { raise_error(FARHEAP_INVALID_ARGUMENT, kReentry, farheap_rank(get())); }

Allocation::~Allocation() {
  job_->allocations_.erase(address());
  farheap_release(job_->get(), start_);
}

int rank_of(nb::handle rank) {
  if (int number = 0; nb::try_cast(rank, number)) return number;
  const std::string given = nb::repr(rank).c_str();
  if (PyIndex_Check(rank.ptr()) != 0) throw nb::value_error(cat("there is no rank ", given).c_str());
  throw nb::type_error(cat("a rank is an integer, and this is ", given).c_str());
}

nb::class_<Job> bind_job(nb::module_& module) {
  nb::class_<Allocation>(module, "Allocation").def_prop_ro("address", &Allocation::address);

  nb::class_<Job> job(module, "Job", nb::is_weak_referenceable());
  job.def(
      "__init__",
      [](Job* self, const Text& socket, const Text& name, const Text& secret, int rank, int size,
         std::uint64_t join_timeout_ns, std::uint64_t timeout_ns, const Text& unique_id, std::size_t machines,
         std::size_t max_heap, bool is_replacement) {
        new (self) Job({.struct_size = sizeof(farheap_options),
                        .socket = text_or_null(socket),
                        .name = text_or_null(name),
                        .secret = text_or_null(secret),
                        .rank = rank,
                        .size = size,
                        .join_timeout_ns = join_timeout_ns,
                        .timeout_ns = timeout_ns,
                        .unique_id = text_or_null(unique_id),
                        .machines = machines,
                        .max_heap = max_heap,
                        .is_replacement = is_replacement ? 1U : 0U});
      },
      "socket"_a.none(), "name"_a.none(), "secret"_a.none(), "rank"_a, "size"_a, "join_timeout_ns"_a,
      "timeout_ns"_a, "unique_id"_a.none(), "machines"_a, "max_heap"_a, "is_replacement"_a);
  job.def_prop_ro("handle", [](Job& self) { return reinterpret_cast<Address>(self.get()); });
  job.def_prop_ro("rank", [](Job& self) { return farheap_rank(self.get()); });
  job.def_prop_ro("is_inherited", &Job::is_inherited);
  job.def("leave", &Job::leave);
  job.def("leave_at_exit", &Job::leave_at_exit);
  job.def("abandon", &Job::abandon);
  job.def("survivors", &Job::survivors);
  job.def("regroup", &Job::regroup);
  job.def("admit", &Job::admit);
  job.def("form_job", &Job::form_job);
  job.def_prop_ro("local_rank", [](Job& self) { return farheap_local_rank(self.get()); });
  job.def_prop_ro("is_replacement", [](Job& self) { return farheap_is_replacement(self.get()) != 0; });
  job.def("exit_on_failure", [](Job& self, bool exits) {
    self.enter([&] { return farheap_on_failure(self.get(), exits ? end_process : nullptr, nullptr); });
  });
  job.def("check", [](Job& self) { self.enter([&] { return farheap_check(self.get()); }); });
  job.def("is_symmetric", &Job::is_symmetric);

  job.def(
      "node_of",
      [](Job& self, nb::handle rank) {
        const char* name = nullptr;
        self.check(farheap_node_of(self.get(), rank_of(rank), &name));
        return name;
      },
      "rank"_a.none());
  job.def(
      "is_direct",
      [](Job& self, nb::handle rank) {
        farheap_path path{};
        self.check(farheap_path_to(self.get(), rank_of(rank), &path));
        return path == FARHEAP_DIRECT;
      },
      "rank"_a.none());
  job.def(
      "peer_address",
      [](Job& self, Address address, nb::handle rank) {
        void* peer = nullptr;
        self.check(farheap_peer_pointer(self.get(), pointer_to(address), rank_of(rank), &peer));
        return reinterpret_cast<Address>(peer);
      },
      "address"_a, "rank"_a.none());
  job.def("adopt", [](Job& self, Address own, std::size_t bytes) {
    return Allocation::make(
        self, bytes, [&](void** start) { return farheap_adopt(self.get(), pointer_to(own), bytes, start); });
  });
  job.def("device", [](Job& self) {
    farheap_device device{};
    self.enter([&] { return farheap_device_handle(self.get(), FARHEAP_LAYOUT, &device); });
    return nb::bytes(&device, sizeof device);
  });
  return job;
}

}  // namespace farheap::python
