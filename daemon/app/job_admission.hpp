// Turns clients into ranks, by a join or by a reattach, and remembers which rank of which job each client is.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "daemon/app/idle_timer.hpp"
#include "daemon/app/job_shutdown.hpp"
#include "daemon/job/job_table.hpp"

namespace farheap::daemon {

class JobAdmission {
 public:
  /// Everything that is passed by reference outlives this object.
  JobAdmission(const NodeContext& node, Membership& membership, JobTable& table, const JobHistory& history,
               const JobShutdown& shutdown, IdleTimer& idle_timer);

  /// Places the rank on a worker, and asks the registry to add it to its job. The client gets its answer once
  /// the job has formed. Throws if the client may not join.
  void join(ClientId client, uid_t uid, const wire::Join& request);
  /// Makes this node's part of a job that has formed, and binds its clients to it.
  void on_job_formed(JobId id, const wire::Roster& roster);
  /// Binds a rank of the previous daemon to its job, and recreates the job if the rank is its first. Throws
  /// if the job has ended or is not waiting for the rank.
  void reattach(ClientId client, uid_t uid, const wire::Reattach& request);
  /// Tells a paused job's node that this node's ranks of the job will not reattach, once that is certain.
  /// Until then it does not answer.
  void answer_reattach_query(const std::string& sender, const wire::PeerMessage& message);
  /// Call it on every tick. The time that ranks have to reattach starts with the first call.
  void tick();

  /// Passes a rank's request to its job. Throws if the client is in no running job.
  void forward(ClientId client, const wire::Request& request, ReceivedFd& received_fd);
  /// The client's connection has closed. This withdraws its join, if it is waiting for its job to form.
  void withdraw_join(ClientId client);
  /// The client's connection has closed. This fails its job, unless the rank has left the job.
  void unbind(ClientId client);

  /// Whether the client is, or has been, a rank of a job.
  bool is_rank(ClientId client) const { return bindings_.contains(client); }
  /// Whether any client is waiting for its job to form.
  bool has_pending_joins() const { return !placements_.empty(); }
  /// Returns the ranks of that job that are connected to this daemon, even if the job has failed.
  std::vector<Rank> connected_ranks(uid_t uid, std::uint64_t token) const;

 private:
  /// It lasts as long as its client's connection, and so outlasts a job that fails.
  struct ClientBinding {
    std::weak_ptr<LocalJob> job;
    Rank rank;
    uid_t uid;
    std::uint64_t token;
  };

  void check_may_join(ClientId client, const wire::Join& request) const;

  const NodeContext& node_;
  Membership& membership_;
  JobTable& table_;
  const JobHistory& history_;
  const JobShutdown& shutdown_;
  IdleTimer& idle_timer_;
  std::optional<RunningClock::TimePoint> serving_since_;
  std::map<ClientId, RankPlacement> placements_;  // of the clients whose jobs have not formed yet
  std::map<ClientId, ClientBinding> bindings_;
};

}  // namespace farheap::daemon
