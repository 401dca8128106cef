// What all parts of a `LocalJob` share: the job's roster, this node's ranks, and the workers that serve them.
// Only the event loop uses it.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "daemon/base/running_clock.hpp"
#include "daemon/context/node_context.hpp"
#include "daemon/job/state/rank_state.hpp"

namespace farheap::daemon {

/// Ends the job on every node. The parts of a job call it when they find that the job cannot continue.
using FailJob = std::function<void(const std::string& reason, Cause cause, const wire::Blame& blame)>;

class JobState {
 public:
  /// The job has no ranks here yet, and no worker knows of it.
  JobState(const NodeContext& node, JobId id, wire::Roster roster, bool spans_nodes);
  JobState(const JobState&) = delete;
  JobState& operator=(const JobState&) = delete;

  const NodeContext& node() const { return node_; }
  /// The id changes with each roster.
  JobId id() const { return id_; }
  const wire::Roster& roster() const { return roster_; }
  /// False from a restart of this daemon until the job's next roster. Meanwhile `roster` does not say where
  /// the ranks are.
  bool has_roster() const { return !roster_.workers().empty(); }
  /// Whether the job had several nodes when this daemon first learnt of it.
  bool spans_nodes() const { return spans_nodes_; }
  uid_t uid() const { return roster_.uid(); }
  const std::string& name() const { return roster_.name(); }
  /// The secret that identifies the job across restarts.
  std::uint64_t token() const { return roster_.token(); }
  /// The number of ranks on all nodes.
  int size() const { return roster_.ranks_size(); }
  /// Numbers the jobs of this daemon. Unlike the id, it never changes.
  std::uint64_t serial() const { return serial_; }
  /// When this daemon first learnt of the job, on each of the two clocks.
  Clock::time_point started() const { return started_; }
  RunningClock::TimePoint running_since() const { return running_since_; }
  /// Call it only while no worker has the job.
  void replace_roster(JobId id, wire::Roster roster);

  /// The ranks of this node. None is ever removed, so references to them stay valid.
  std::map<Rank, RankState>& ranks() { return ranks_; }
  const std::map<Rank, RankState>& ranks() const { return ranks_; }
  RankState& at(Rank rank) { return ranks_.at(rank); }
  /// Adds a rank that has neither rings nor memory yet.
  RankState& add_rank(Rank rank, ClientId client, const RankPlacement& placement);
  /// Whether any rank of this node has not left.
  bool has_present_rank() const;
  /// Names the rank and this node, for a message.
  std::string describe(Rank rank) const;

  /// Adds the job to each worker of this node that the roster lists. A held job takes no commands.
  void add_to_workers(bool is_held);
  /// The workers drop the job, with everything that was installed for its ranks.
  void remove_from_workers();
  bool uses(const Worker& worker) const;
  Worker& worker_of(Rank rank) const { return *node_.workers[ranks_.at(rank).placement.worker]; }
  /// Runs `change` on each of the job's workers, without waiting for them.
  void post_to_workers(const std::function<void(ProxyJob&)>& change);
  /// Runs `work` on each of the job's workers. Once each has called the `done` task that it was given, `then`
  /// runs on the event loop. It never runs if a worker has dropped the job.
  void on_every_worker(const std::function<void(ProxyJob&, const Task& done)>& work, Task then);

  /// Sends the message to the daemon that coordinates the job.
  void send_to_coordinator(wire::PeerMessage message) const;
  /// Sends the message to every node of the roster, including this one.
  void send_to_nodes(const wire::PeerMessage& message) const;
  /// Sends the reply to the ranks of this node that have not left.
  void send_to_ranks(const wire::Reply& reply) const;
  /// Ends the rank's open request with success.
  void answer_done(Rank rank, Attachment attachment = {}) const;
  /// Ends the rank's open request with an error.
  void refuse(Rank rank, const Failure& failure) const;

  bool is_over() const { return is_over_; }
  /// Why the job has failed. Both are empty unless it has.
  const std::string& failure() const { return failure_; }
  std::optional<Cause> cause() const { return cause_; }
  /// These only record that the job is over, and tell nobody.
  void set_finished() { is_over_ = true; }
  void set_failed(const std::string& reason, Cause cause);

  /// `owner` is the object that holds this state and all parts of the job. Set it before wrapping a callback.
  void set_owner(std::weak_ptr<const void> owner) { owner_ = std::move(owner); }
  /// Wraps a callback so that it does nothing once the job is over or destroyed. The owner stays alive while
  /// the callback runs, so the callback may refer to any part of the job.
  template <class Callback>
  auto unless_over(Callback callback) const {
    return [this, owner = owner_, callback](auto&&... arguments) {
      const std::shared_ptr<const void> alive = owner.lock();
      if (alive && !is_over_) callback(std::forward<decltype(arguments)>(arguments)...);
    };
  }
  /// Like `unless_over`, but the task also does nothing once the job has another roster.
  Task with_this_roster(Task task) const;

 private:
  void add_to_worker(JobLayout layout, bool is_held);

  static inline std::uint64_t last_serial_ = 0;

  const NodeContext& node_;
  std::weak_ptr<const void> owner_;
  JobId id_;
  wire::Roster roster_;
  bool spans_nodes_;
  std::uint64_t serial_ = ++last_serial_;
  std::map<Rank, RankState> ranks_;
  std::vector<Worker*> workers_;
  Clock::time_point started_ = Clock::now();
  RunningClock::TimePoint running_since_ = RunningClock::now();
  bool is_over_ = false;
  std::string failure_;
  std::optional<Cause> cause_;
};

}  // namespace farheap::daemon
