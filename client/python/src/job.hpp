// The owners of a job's handles. Whatever needs the job holds it, so Python can drop them in any order.
#pragma once

#include <unistd.h>

#include <cstdint>
#include <map>
#include <memory>
#include <vector>

#include "client/python/src/calls.hpp"

namespace farheap::python {

/// Addresses and streams cross into Python as integers.
using Address = std::uintptr_t;

template <class Pointee = void>
Pointee* pointer_to(Address address) {
  return reinterpret_cast<Pointee*>(address);  // NOLINT(performance-no-int-to-ptr)
}

class Job {
 public:
  explicit Job(farheap_options options);
  /// The job of the survivors of `failed`, whose ranks there go to `previous_ranks`.
  Job(Job& failed, std::vector<int>& previous_ranks);
  Job(const Job&) = delete;
  Job& operator=(const Job&) = delete;
  /// Leaves, if the rank has not. If the process is exiting with a failure, the job fails instead.
  ~Job();

  farheap_job* get() const { return handle_.get(); }
  int rank() const { return rank_; }
  bool is_inherited() const { return process_ != getpid(); }
  /// Raises a failure of the job only if the program does not know of it.
  void leave();
  /// Leaves as the interpreter ends, and fails the job after all if the exit status is not 0. Python shows
  /// that status to none of its own exit handlers.
  void leave_at_exit();
  void abandon(const nb::bytes& reason);
  std::vector<int> survivors();

  /// Makes `call` without the GIL. Returns false if it timed out and `may_time_out`, and else raises.
  template <class Call>
  bool enter(Call call, bool may_time_out = false) {
    if (CallScope::is_active()) refuse_reentry();
    const farheap_status status = CallScope().run(call);
    if (status == FARHEAP_TIMED_OUT && may_time_out) return false;
    check(status);
    return true;
  }
  /// For a call that never waits.
  void check(farheap_status status) {
    if (status != FARHEAP_OK) raise(status, farheap_last_error());
  }

  /// Whether the bytes lie within one live allocation.
  bool is_symmetric(Address start, std::size_t bytes) const;

 private:
  friend class Allocation;

  void hold(farheap_job* joined);
  [[noreturn]] void raise(farheap_status status, const std::string& message);
  [[noreturn]] void refuse_reentry() const;

  std::atomic<bool> is_over_ = false;  // it has left, so no thread's wait could end otherwise
  std::shared_ptr<farheap_job> handle_;
  int rank_ = -1;
  pid_t process_ = getpid();
  bool has_left_ = false;
  bool is_failure_known_ = false;
  std::map<Address, std::size_t> allocations_;  // the GIL guards all these
};

/// A reference to a `Job` that Python counts.
class JobReference {
 public:
  explicit JobReference(Job& job) : job_(&job), object_(nb::find(job)) {}
  Job* operator->() const { return job_; }
  Job& operator*() const { return *job_; }

 private:
  Job* job_;
  nb::object object_;
};

class Allocation {
 public:
  /// `allocate` is a collective call that stores the address.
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

/// Raises a clear `TypeError` unless `rank` is an integer. The library checks its range.
int rank_of(nb::handle rank);

nb::class_<Job> bind_job(nb::module_& module);
void bind_operations(nb::class_<Job>& job);
void bind_teams(nb::module_& module);
void bind_endpoints(nb::module_& module);
void bind_gpus(nb::module_& module);
void bind_baseline(nb::module_& module);

}  // namespace farheap::python
