// A proxy thread. It drives a transport on each NIC, owns the rings of the ranks that it serves, and never
// blocks while it has work.
//
// A job that has been idle for a while is parked. It is left out of the worker's rounds until a doorbell or a
// frame wakes it, and so costs the other jobs nothing.
#pragma once

#include <map>
#include <memory>
#include <thread>

#include "daemon/base/mailbox.hpp"
#include "daemon/base/settings.hpp"
#include "daemon/proxy/proxy_job.hpp"

namespace farheap::daemon {

struct EndpointDoorbell;

/// Other threads may call the public functions. Those post their work to the worker's thread and return at
/// once, and the worker does that work in the order in which it was posted. Only `add_doorbell` and
/// `remove_doorbell` take effect at once.
class Worker {
 public:
  /// Both functions are called on the worker's thread.
  struct Listener {
    /// The job has failed, and the worker has dropped it.
    std::function<void(JobId, const Failure&)> on_failure;
    /// A link of the job has broken while the job had no command under way. The worker is holding the job.
    std::function<void(JobId, const std::string& reason)> on_link_broken;
  };

  /// Starts the thread. It runs on `cpus`, or anywhere if that is empty.
  Worker(const Settings& settings, BufferPool& pool, WorkerId self, std::size_t rails,
         std::vector<unsigned> cpus, Listener listener);
  /// Drops all jobs, waits until their GPUs have finished with their memory, and ends the thread.
  ~Worker();

  /// Installs a NIC, or records that it has gone up or down. Its transport must outlive the worker.
  void set_local_nic(Rail rail, LocalNic nic);
  /// Starts to serve those of `ranks` that the layout places on this worker. `ranks` is in ascending order.
  /// If `is_held` is set, the job takes no commands until `ProxyJob::set_held` releases it.
  void add_job(JobLayout layout, std::vector<RankDesc> ranks, bool is_held = false);
  /// Gives a rank of the job its memory and its rings, all between two rounds. It may be called again as the
  /// rank gets more. It does nothing if the job has ended.
  void install_rank(JobId id, Rank rank, RankResources resources);
  /// Watches the doorbell of an endpoint, whose rings have none of their own. Throws if it cannot be watched.
  void add_doorbell(std::shared_ptr<const EndpointDoorbell> doorbell);
  /// Stops watching the doorbell of an endpoint.
  void remove_doorbell(const EndpointDoorbell& doorbell);
  /// Runs `change` on the worker's thread, unless the job has ended.
  void change_job(JobId id, std::function<void(ProxyJob&)> change);
  /// Runs `change` on the worker's thread for every job that is not parked. Unless `doorbell` is null, the
  /// sessions that have rung it are woken first.
  void change_awake_jobs(std::shared_ptr<const EndpointDoorbell> doorbell,
                         std::function<void(ProxyJob&)> change);
  /// Drops the job. `when_quiesced` then runs on the worker's thread, once no GPU or NIC of this node is
  /// writing for the job.
  void remove_job(JobId id, Task when_quiesced = {});
  /// Runs `task` on the worker's thread, after the changes that have been asked for so far.
  void after_changes(Task task) { mailbox_.post(std::move(task)); }
  /// Counts the worker's rounds. The count grows several times within the heartbeat limit, unless the worker
  /// is stuck.
  std::uint64_t rounds() const { return rounds_.load(std::memory_order_relaxed); }

 private:
  struct ActiveJob {
    std::unique_ptr<ProxyJob> job;
    Clock::time_point parks_at;
  };

  /// A job that is over, but whose memory a GPU, a NIC or a peer may still be using.
  struct DrainingJob {
    JobId id;
    std::unique_ptr<ProxyJob> job;
    Clock::time_point rma_deadline;
    bool has_rndv_in_flight;
    std::vector<Task> when_quiesced = {};
  };

  void run(const std::vector<unsigned>& cpus);
  bool round(Clock::time_point now);
  bool run_job(JobId id, ActiveJob& active, Clock::time_point now);
  /// Returns the job, or null if it has ended.
  ProxyJob* wake(JobId id);
  /// Wakes the jobs whose doorbells have rung, and returns whether there were any.
  bool answer_doorbells();
  void answer(const EndpointDoorbell& doorbell);
  void note_work(JobId id, Clock::time_point now);
  void fail_users(const Link& broken);
  void sleep(Duration idle);
  template <class Action>
  void guard(JobId id, Action action);
  void drop(JobId id);
  /// Returns whether the job can be destroyed.
  bool try_finish_draining(DrainingJob& draining, Clock::time_point now) const;

  Progress progress_;
  Duration poll_period_;
  Duration longest_sleep_;
  Duration rndv_grace_;
  Listener listener_;
  Mailbox mailbox_;
  Descriptor doorbells_;  // an epoll set
  std::map<std::uint64_t, std::shared_ptr<const EndpointDoorbell>> endpoint_doorbells_;
  BufferPool& pool_;
  LinkTable link_table_;
  std::vector<Incoming> incoming_;
  std::vector<int> wakeups_;
  std::map<JobId, ActiveJob> active_;
  std::map<JobId, ActiveJob> parked_;
  Clock::time_point next_doorbell_poll_;
  std::vector<DrainingJob> draining_;  // a GPU or a peer may still use their memory
  // These have failed because a link broke, which can happen while another job is running.
  std::vector<std::pair<JobId, std::string>> failed_jobs_;
  JobId last_to_work_{};
  Clock::time_point last_worked_;
  Clock::time_point shared_until_;
  bool stopping_ = false;
  std::atomic<std::uint64_t> rounds_ = 0;
  std::thread thread_;
};

}  // namespace farheap::daemon
