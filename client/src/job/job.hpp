// A process's place in a job: what stands behind `farheap_job`. Its life cycle is in job.cpp, allocation in
// job_memory.cpp, the data path in job_operations.cpp, registration in job_regions.cpp, and what comes after
// a failure in job_survivors.cpp.
#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "client/src/base/keyed_mutex.hpp"
#include "client/src/collectives/team.hpp"
#include "client/src/connection/job_connection.hpp"
#include "client/src/memory/heaps.hpp"
#include "client/src/memory/releases.hpp"
#include "client/src/rma/host_caller.hpp"
#include "client/src/rma/notifier.hpp"
#include "farheap/impl/rma/operations.hpp"

namespace farheap::client {

struct AllocParams {
  farheap_memory memory;
  std::uint64_t bytes;
  std::uint64_t alignment = 0;
  std::optional<void*> adopted;  ///< the rank's own memory, to be used instead of new
  bool is_workspace = false;
  const Team* parent = nullptr;    ///< for a workspace, the team that is being split, if any is
  std::optional<Failure> refusal;  ///< every rank gets this in place of the memory
};

class Job {
 public:
  explicit Job(Identity identity);
  Job(const Job&) = delete;
  Job& operator=(const Job&) = delete;
  ~Job();

  void leave();
  void abandon(const std::string& reason);
  void abandon_after_leave(const std::string& reason);
  /// Fails the job because its timeout has passed. `activity` completes "while it ...", and `blame` names a
  /// rank that has not come, if one is known.
  void fail_as_expired(const std::string& activity, wire::Blame blame);
  /// Whether all other ranks have left and the GPU is idle, so that only this process's threads can signal.
  bool is_alone() const;
  /// Fails the job because of that. `goal` completes "while it waited ...".
  void fail_as_alone(const std::string& goal);
  /// -1 if no rank is known to be at fault.
  int failed_rank();
  void on_failure(farheap_failure_handler handler, void* context);
  /// Throws unless this process is in the job and the job is well.
  void check() {
    check_joined();
    if (impl::has_failed(context())) throw_unusable();
  }
  /// The first half of `check`, for a wait, which says itself what it waited for when the job failed.
  void check_joined() {
    if (is_inherited() || left_.load(std::memory_order_relaxed)) throw_unusable();
  }
  /// Whether this is a forked child's copy, of which nothing may be used or destroyed.
  bool is_inherited() const { return generation_ != process_generation(); }

  std::vector<int> survivors() const { return take_census().survivors; }
  /// Has `join` try to join the survivors' job until it does, and returns their ranks in this one. If this
  /// throws after `join` has returned a job, that job must be closed.
  std::vector<int> regroup(const std::function<const Job&(const Identity&)>& join);

  const Identity& identity() const { return identity_; }
  int rank() const { return identity_.rank; }
  int size() const { return identity_.size; }
  const std::string& node_of(int rank) const;
  bool is_on_node(int rank) const;

  farheap_team& world() { return *world_; }
  /// Collective over `ranks`, in whose order the team counts. `parent` is null unless they come from a split.
  farheap_team* make_team(std::vector<int> ranks, const Team* parent = nullptr);
  /// The same for a list that a user made.
  farheap_team* form_team(std::span<const int> ranks);
  /// Takes the place of a `form_team` that has a bad argument, so that the listed ranks do not wait.
  void refuse_team(std::span<const int> ranks, const std::string& reason);

  void* allocate(const Team& team, const AllocParams& wanted);
  /// Votes in place of an allocation that has a bad argument, so that the others get an error instead of
  /// waiting.
  void refuse_allocation(const Team& team, const std::string& reason);
  void release(const void* pointer);
  void* peer_pointer(const void* pointer, int rank) const;
  farheap_device device();

  /// Binds a GPU if need be.
  GpuContext& gpu();

  farheap_remote register_memory(void* pointer, std::uint64_t bytes);
  farheap_remote register_new(std::uint64_t bytes, void*& pointer, farheap_cuda_ipc& ipc);
  void deregister(const farheap_remote& remote);

  void put(const impl::Copy& copy, const impl::Atomic& signal);
  void put_value(void* to, std::uint64_t value, std::uint64_t bytes, int rank);
  void get(const impl::Copy& copy);
  void transfer_each(std::uint64_t count, bool puts,
                     const std::function<farheap_transfer(std::uint64_t)>& at);
  void apply(const impl::Atomic& atomic, int rank, void* old, bool blocking);
  /// Empty if a test fails, which programs do in a loop and so must not cost an exception.
  std::optional<std::uint64_t> wait(const farheap_watch& watch, std::uint64_t timeout_ns);
  impl::Ticket request();
  void wait_for_request(impl::Ticket request, std::uint64_t timeout_ns);
  int request_descriptor(impl::Ticket request);
  std::uint64_t read(const farheap_counter* counter);
  void wait(const farheap_counter* counter, std::uint64_t at_least, std::uint64_t timeout_ns);
  void fence();
  void quiet();

  // What teams and streams are built on.
  const impl::JobContext& context() const { return heaps_->context(); }
  /// These throw unless the arguments are good. `remote` is the side of `copy` that is at its rank.
  void check_copy(const impl::Copy& copy, const void* remote, const char* role) const;
  void check_each(std::uint64_t count, bool puts, const std::function<farheap_transfer(std::uint64_t)>& at);
  void check_atomic(const impl::Atomic& atomic, int rank) const;
  void check_counter(const farheap_counter* counter) const;
  void check_watch(const farheap_watch& watch) const;

 private:
  friend class Team;

  struct Census {
    std::vector<int> survivors;
    std::vector<std::uint32_t> regrouped;
    int left = 0;  ///< how many ranks have
  };

  Census take_census() const;
  /// Throws unless `next` is this job's one successor.
  void claim_succession(const Job& next) const;

  HostCaller caller(bool local_on_gpu = false) const {
    return {doorbell_.get(), heaps_->gpu(), local_on_gpu};
  }

  wire::Placement join();
  /// `allocation` is as for `JobConnection::receive`. The job's timeout counts from `since`.
  Received receive(const std::string& activity, std::uint64_t allocation = 0,
                   Clock::time_point since = Clock::now(), const wire::Blame& on_expiry = {});
  void log(const std::string& line, farheap_log_level level = FARHEAP_LOG_INFO) const;
  void log(const std::string& line, const wire::Placement& placement) const;
  void note_ucx_devices() const;
  void drop_handler();
  void give_up(const std::string& reason, const wire::Blame& blame);
  std::string with_details(std::string reason);
  [[noreturn]] void throw_unusable();
  /// `activity` completes "while rank 0 ...", and may be empty.
  [[noreturn]] void throw_failure(const std::string& activity);
  /// Throws why a wait that can be tried again has ended early. `goal` completes "rank 0 waited ...".
  [[noreturn]] void throw_unmet(impl::WaitResult result, std::uint64_t timeout_ns, const std::string& goal);

  wire::Allocate describe_allocation(const Team& team, const AllocParams& wanted) const;
  wire::Reply await_outcome(std::uint64_t allocation, const std::string& activity);
  /// For the thread that watches the daemon.
  void report_releases_if_idle();

  /// A wait for a signal or on words. One with no timeout fails the job once nothing is left that could end
  /// it. `describe_goal` completes "rank 0 waited ...".
  template <class Ready, class DescribeGoal>
  impl::WaitResult await_signal(std::uint64_t timeout_ns, Ready ready, DescribeGoal describe_goal);

  // These need `control_mutex_`.
  void bind_gpu();
  void dissolve_team(const wire::Extent& workspace);
  void vote(wire::Allocate allocate, const Team& team, const AllocParams& wanted);
  void report_settled_releases();
  void report_releases(const std::vector<wire::Extent>& allocations, bool precedes_allocate);
  void* take_allocation(const wire::Extent& extent, const Team& team, const AllocParams& wanted);
  void apply_heap_changes();
  void change_heaps(const Received& change);
  void offer(const Descriptor& memory, std::uint64_t bytes);
  Descriptor share_whole(const AllocParams& wanted);
  farheap_remote enlist(const wire::Request& request, std::string* cuda_ipc = nullptr);

  void check_rank(int rank) const;
  void check_members(std::span<const int> ranks) const;
  impl::Address check_mapped(const void* pointer, std::uint64_t bytes, const char* role) const;
  /// Does nothing outside the checking mode.
  void check_live(const void* pointer, std::uint64_t bytes, const char* role, int rank) const;
  impl::Address check_symmetric(const void* pointer, std::uint64_t bytes, const char* role) const;
  /// The same for `rank`'s twin too.
  impl::Address check_remote(const void* pointer, std::uint64_t bytes, const char* role, int rank) const;
  void check_reaches(impl::Address address, std::uint64_t bytes, int rank) const;
  void check_request(impl::Ticket request) const;
  HostCaller caller_for(const void* local, std::uint64_t bytes);
  /// A GPU copy that fails may leave tickets unpublished, which would stall the ring, so it fails the job.
  template <class Transfer>
  bool attempt(Transfer transfer) {
    try {
      return transfer();
    } catch (const Failure& failure) {
      abandon(failure.what());
      return false;
    }
  }
  std::uint64_t count(const farheap_counter* counter) const;
  bool complete_kernel_commands() const;

  Identity identity_;
  std::uint64_t generation_ = process_generation();
  std::vector<std::string> node_names_;
  std::vector<std::uint32_t> node_of_;  // by rank
  std::uint64_t pass_ = 0;
  Clock::time_point started_ = Clock::now();
  Mapping ring_;
  Descriptor doorbell_;
  std::unique_ptr<Heaps> heaps_;
  Releases releases_;
  std::atomic<bool> left_ = false;
  // For changes of the heaps, and for all requests but votes. It is never held while another rank is awaited.
  std::mutex control_mutex_;
  KeyedMutex allocating_;  // by `Allocate.id`
  std::atomic<std::uint64_t> allocations_ = 0;
  std::mutex teams_mutex_;
  std::map<const void*, std::unique_ptr<farheap_team>> teams_;  // by workspace, until its release is reported
  farheap_team* world_ = nullptr;
  std::map<std::uint32_t, std::unique_ptr<cuda::OpenedMemory>> regions_;  // null for the caller's own memory
  Notifier notifier_;
  JobConnection link_;
};

}  // namespace farheap::client
