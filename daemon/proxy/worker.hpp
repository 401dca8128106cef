// A proxy thread. It drives a transport on each NIC, owns the rings of the ranks that it serves, and never
// blocks while it has work. Other threads reach it only by posting to it.
//
// A job that has been idle for a while dozes: it is left out of the rounds, and so costs the others nothing.
#pragma once

#include <map>
#include <memory>
#include <thread>

#include "daemon/base/mailbox.hpp"
#include "daemon/base/settings.hpp"
#include "daemon/proxy/proxy_job.hpp"

namespace farheap::daemon {

struct EndpointDoorbell;

class Worker {
 public:
  /// Both are called on the worker's thread.
  struct Listener {
    /// The worker has dropped the job.
    std::function<void(JobId, const Failure&)> on_failure;
    /// A link of the job has broken while it had no command under way, and the worker is holding it.
    std::function<void(JobId, const std::string& reason)> on_link_broken;
  };

  /// It runs on `cpus`, unless that is empty.
  Worker(const Settings& settings, BufferPool& pool, WorkerId self, std::size_t rails,
         std::vector<unsigned> cpus, Listener listener);
  ~Worker();

  /// The transport outlives the worker.
  void set_local_nic(Rail rail, LocalNic nic);
  /// Starts to serve those of `ranks` that the layout places on this worker. They are in ascending order.
  /// With
  /// `is_held`, the job takes no commands until `ProxyJob::set_held` releases it.
  void add_job(JobLayout layout, std::vector<RankDesc> ranks, bool is_held = false);
  /// Gives a rank of the job its memory and its rings, all between two rounds. It may be called again as the
  /// rank gets more. It does nothing if the job has ended.
  void install_rank(JobId id, Rank rank, RankResources resources);
  /// For rings that have no doorbell of their own. Throws if it cannot be watched.
  void add_doorbell(std::shared_ptr<const EndpointDoorbell> doorbell);
  void remove_doorbell(const EndpointDoorbell& doorbell);
  /// Runs `change` on the worker's thread, unless the job has ended.
  void change_job(JobId id, std::function<void(ProxyJob&)> change);
  /// Runs `change` for every job that does not doze. The ties that have rung `doorbell`, unless that is null,
  /// wake first.
  void change_awake_jobs(std::shared_ptr<const EndpointDoorbell> doorbell,
                         std::function<void(ProxyJob&)> change);
  /// `when_quiesced` runs on the worker's thread, once neither a GPU nor a NIC of this node writes for the
  /// job.
  void remove_job(JobId id, Task when_quiesced = {});
  /// Runs `task` on the worker's thread, after the changes that have been asked for so far.
  void after_changes(Task task) { mailbox_.post(std::move(task)); }
  /// Grows several times within the heartbeat limit, unless the worker is stuck. Any thread may ask.
  std::uint64_t rounds() const { return rounds_.load(std::memory_order_relaxed); }

 private:
  struct ActiveJob {
    std::unique_ptr<ProxyJob> job;
    Clock::time_point parks_at;
  };

  /// A job that is over.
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
  /// Returns whether any had rung.
  bool answer_doorbells();
  void answer(const EndpointDoorbell& doorbell);
  void note_work(JobId id, Clock::time_point now);
  void fail_users(const Link& broken);
  void sleep(Duration idle);
  template <class Action>
  void guard(JobId id, Action action);
  void drop(JobId id);
  /// Returns whether they can go.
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
  std::vector<std::pair<JobId, std::string>>
      failed_jobs_;  // by a link that broke while another job had its turn
  JobId last_to_work_{};
  Clock::time_point last_worked_;
  Clock::time_point shared_until_;
  bool stopping_ = false;
  std::atomic<std::uint64_t> rounds_ = 0;
  std::thread thread_;
};

}  // namespace farheap::daemon
