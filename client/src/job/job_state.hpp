// A rank's life cycle in a job: it joins, may bind a GPU, and then leaves or sees the job fail.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <functional>
#include <mutex>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "client/src/connection/job_connection.hpp"
#include "client/src/memory/heaps.hpp"
#include "client/src/rma/host_caller.hpp"

namespace farheap::client {

/// Owns what the rank gets by joining: the connection to its daemon, its ring and its heaps. It turns a
/// failure of the job into an error message. Any thread may use it.
class JobState {
 public:
  /// Joins the job, and returns when every rank has joined.
  explicit JobState(Identity identity);
  JobState(const JobState&) = delete;
  JobState& operator=(const JobState&) = delete;

  /// Logs where the rank has joined.
  void log_join() const;
  /// Waits for the rank's GPU work, and throws if the job has failed meanwhile. No kernel may follow.
  void finish_gpu_work();
  /// Tells the daemon that the rank has left. The caller holds `control_mutex`, and has completed the rank's
  /// operations.
  void leave();
  /// Fails the job unless the rank has left, waits for its kernels, and stops the connection's thread. No
  /// callback runs afterwards.
  void close();

  /// Throws unless this process is in the job and the job has not failed.
  void check() {
    check_joined();
    if (impl::has_failed(context())) throw_unusable();
  }
  /// Throws unless this process is in the job. A wait uses this instead of `check`, so that its own error can
  /// say what it waited for when the job failed.
  void check_joined() {
    if (is_inherited() || left_.load(std::memory_order_relaxed)) throw_unusable();
  }
  /// Whether this object is a forked child's copy, of which nothing may be used or destroyed.
  bool is_inherited() const { return generation_ != process_generation(); }
  bool has_left() const { return left_; }
  bool spans_nodes() const { return node_names_.size() > 1; }

  /// Fails the job on every rank, and blames this rank. It does nothing once the rank has left.
  void abandon(const std::string& reason);
  /// The same, with a choice of whom to blame.
  void abandon(const std::string& reason, const wire::Blame& blame);
  /// Like `abandon`, but it also works once the rank has left.
  void abandon_after_leave(const std::string& reason);
  /// Fails the job because its timeout has passed. `activity` completes "while it ...", and `blame` names a
  /// rank that has not arrived, if one is known.
  void fail_as_expired(const std::string& activity, wire::Blame blame);
  /// Runs `transfer`, and fails the job if that throws. A GPU copy that fails may leave tickets unpublished,
  /// which would stall the ring.
  template <class Transfer>
  bool attempt(Transfer transfer) {
    try {
      return transfer();
    } catch (const Failure& failure) {
      abandon(failure.what());
      return false;
    }
  }

  /// Returns the rank that is at fault for the job's failure, or -1 if none is known to be.
  int failed_rank();
  /// Replaces the program's failure handler. A null `handler` removes it.
  void on_failure(farheap_failure_handler handler, void* user_data);
  /// `describe` returns text to append to the reason for a failure. Set it before other threads use the job.
  void set_failure_details(std::function<std::string()> describe) { describe_details_ = std::move(describe); }
  /// Throws why `check` has failed.
  [[noreturn]] void throw_unusable();
  /// Throws why the job has failed. `activity` completes "while rank 0 ...", and may be empty.
  [[noreturn]] void throw_failure(const std::string& activity);

  /// Waits for the daemon's next reply. `allocation` is as for `JobConnection::receive`. The job's timeout
  /// counts from `since`. If it passes, the job fails, because the reply could still come.
  Received receive(const std::string& activity, std::uint64_t allocation = 0,
                   Clock::time_point since = Clock::now(), const wire::Blame& on_expiry = {});
  JobConnection& connection() { return connection_; }
  /// Protects changes of the heaps, and every exchange with the daemon except the wait for an allocation. A
  /// thread never holds it while it waits for another rank.
  std::mutex& control_mutex() { return control_mutex_; }

  /// Returns the rank's GPU. If the rank has none, it first binds the calling thread's current GPU.
  GpuContext& gpu();
  /// Does the same for a caller that will run kernels on it.
  GpuContext& gpu_for_kernels();
  /// Binds the calling thread's current GPU unless the rank has one. The caller holds `control_mutex`.
  void bind_gpu();
  /// Whether the rank has no GPU, or one that is known to have finished all its work.
  bool is_gpu_idle() const;

  Heaps& heaps() { return *heaps_; }
  const Heaps& heaps() const { return *heaps_; }
  /// The context for operations of host threads.
  const impl::JobContext& context() const { return heaps_->context(); }
  /// The calling thread as the caller of an operation.
  HostCaller caller(bool local_on_gpu = false) const {
    return {doorbell_.get(), heaps_->gpu(), local_on_gpu};
  }

  const Identity& identity() const { return identity_; }
  int rank() const { return identity_.rank; }
  int size() const { return identity_.size; }
  /// How many of the ranks before this one are on its node.
  int local_rank() const {
    return static_cast<int>(std::count(node_of_.begin(), node_of_.begin() + rank(), node_of_[rank()]));
  }
  /// The nodes are numbered in the order in which the daemon listed them. `rank` must be in the job.
  std::uint32_t node_index(int rank) const { return node_of_[rank]; }
  const std::string& node_name(int rank) const { return node_names_[node_of_[rank]]; }
  /// The secret by which the job's ranks can ask about it, even after it has failed.
  std::uint64_t token() const { return token_; }
  /// The time since the rank began to join.
  Duration age() const { return Clock::now() - started_; }

  /// Logs a line that completes "rank 0 ...".
  void log(const std::string& line, farheap_log_level level = FARHEAP_LOG_INFO) const;

 private:
  void join();
  void log(const std::string& line, const wire::Placement& placement) const;
  void warn_about_ucx_devices() const;
  void drop_handler();
  std::string with_details(std::string reason);

  Identity identity_;
  std::uint64_t generation_ = process_generation();
  std::vector<std::string> node_names_;
  std::vector<std::uint32_t> node_of_;  // by rank
  std::uint64_t token_ = 0;
  wire::Placement placement_;
  Clock::time_point started_ = Clock::now();
  Mapping ring_;
  Descriptor doorbell_;
  std::atomic<bool> left_ = false;
  std::function<std::string()> describe_details_;
  std::optional<Heaps> heaps_;  // is held by value, so that an operation follows no pointer to reach it
  std::mutex control_mutex_;
  JobConnection connection_;
};

}  // namespace farheap::client
