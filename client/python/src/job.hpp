// The owners of a job's handles. Every object that needs the job holds a reference to it, so Python can drop
// the objects in any order.
#pragma once

#include <unistd.h>

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <vector>

#include "client/python/src/calls.hpp"

namespace farheap::python {

/// Addresses and streams cross into Python as integers.
using Address = std::uintptr_t;

/// Converts an address from Python back to a pointer.
template <class Pointee = void>
Pointee* pointer_to(Address address) {
  return reinterpret_cast<Pointee*>(address);  // NOLINT(performance-no-int-to-ptr)
}

/// Owns a `farheap_job`. Python sees it as `_core.Job`.
class Job {
 public:
  /// Joins the job, or raises.
  explicit Job(farheap_options options);
  /// Takes the job that `join` makes from `parent`, with the hooks that it is given. That job may be null.
  Job(Job& parent, const std::function<farheap_status(const farheap_hooks&, farheap_job**)>& join);
  Job(const Job&) = delete;
  Job& operator=(const Job&) = delete;
  /// Leaves the job if the rank has not left. If the process is exiting with a failure, it fails the job
  /// instead.
  ~Job();

  farheap_job* get() const { return handle_.get(); }
  int rank() const { return rank_; }
  /// Whether this process is a forked child of the one that joined.
  bool is_inherited() const { return process_ != getpid(); }
  /// Leaves the job. If the job has failed, it raises only if the program has not already been told.
  void leave();
  /// Leaves as the interpreter ends, and fails the job afterwards if the exit status is not 0. That takes a C
  /// exit handler, because Python does not show the status to its own handlers.
  void leave_at_exit();
  /// Fails the job on every rank.
  void abandon(const nb::bytes& reason);
  /// Returns the ranks that are still in the job.
  std::vector<int> survivors();
  /// Returns the job of the survivors, and each new rank's rank in this job.
  std::pair<std::unique_ptr<Job>, std::vector<int>> regroup();
  /// Returns the job that has taken in replacements, or null.
  std::unique_ptr<Job> admit();
  /// Returns a separate job of `ranks`.
  std::unique_ptr<Job> form_job(const std::vector<int>& ranks, std::uint64_t timeout_ns,
                                std::size_t max_heap);

  /// Makes `call` without the GIL, and returns true or raises its failure. With `may_time_out`, a timeout
  /// returns false instead.
  template <class Call>
  bool enter(Call call, bool may_time_out = false) {
    if (CallScope::is_active()) refuse_reentry();
    const farheap_status status = CallScope().run(call);
    if (status == FARHEAP_TIMED_OUT && may_time_out) return false;
    check(status);
    return true;
  }
  /// Raises unless `status` is success. It is for calls that never wait, which need not release the GIL.
  void check(farheap_status status) {
    if (status != FARHEAP_OK) raise(status, farheap_last_error());
  }

  /// Keeps `arrays` alive while the started call may use them, even if the program drops its request.
  void keep_until_done(std::shared_ptr<farheap_collective_request> request, nb::object arrays);
  /// Lets go of the arrays of the started calls that have ended.
  void forget_done_calls();

  /// Whether the bytes lie within one live allocation.
  bool is_symmetric(Address start, std::size_t bytes) const;

 private:
  friend class Allocation;

  void hold(farheap_job* joined);
  [[noreturn]] void raise(farheap_status status, const std::string& message);
  [[noreturn]] void refuse_reentry() const;

  std::atomic<bool> is_over_ = false;  // The rank has left, so other threads' waits must be interrupted.
  std::shared_ptr<farheap_job> handle_;
  int rank_ = -1;
  pid_t process_ = getpid();
  bool has_left_ = false;
  bool is_failure_known_ = false;
  std::vector<std::pair<std::shared_ptr<farheap_collective_request>, nb::object>> started_;
  std::map<Address, std::size_t> allocations_;  // The GIL guards these members.
};

/// Keeps a `Job` alive through its Python reference count.
class JobReference {
 public:
  explicit JobReference(Job& job) : job_(&job), object_(nb::find(job)) {}
  Job* operator->() const { return job_; }
  Job& operator*() const { return *job_; }

 private:
  Job* job_;
  nb::object object_;
};

/// Owns one symmetric allocation, and keeps its job alive.
class Allocation {
 public:
  /// Calls `allocate`, a collective call that stores the new address through its argument, and takes
  /// ownership.
  template <class Allocate>
  static std::unique_ptr<Allocation> make(Job& job, std::size_t bytes, Allocate allocate) {
    std::unique_ptr<Allocation> made(new Allocation(job));  // first, since Ctrl-C can follow a success
    job.enter([&] { return allocate(&made->start_); });
    job.allocations_[made->address()] = bytes;
    return made;
  }
  Allocation(const Allocation&) = delete;
  Allocation& operator=(const Allocation&) = delete;
  ~Allocation();

  Address address() const { return reinterpret_cast<Address>(start_); }

 private:
  explicit Allocation(Job& job) : job_(job) {}

  JobReference job_;
  void* start_ = nullptr;
};

/// Returns `rank` as an integer, or raises a clear error. The library checks that the rank is in the job.
int rank_of(nb::handle rank);

/// Defines `Job` and `Allocation` in the module, and returns `Job` for `bind_operations`.
nb::class_<Job> bind_job(nb::module_& module);
/// Adds the transfers, atomics and waits to `Job`.
void bind_operations(nb::class_<Job>& job);
/// Defines `Team` in the module.
void bind_teams(nb::module_& module);
/// Defines `Endpoint`, `Region` and `Operation` in the module.
void bind_endpoints(nb::module_& module);
/// Defines `Gpu` and `Event` in the module.
void bind_gpus(nb::module_& module);
/// Defines the functions that `farheap.bench` needs in the module.
void bind_baseline(nb::module_& module);

}  // namespace farheap::python
