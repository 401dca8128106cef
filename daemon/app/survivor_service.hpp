// Tells the ranks of a failed job which of them have survived, and records which new job replaces it.
#pragma once

#include <cstdint>
#include <string>

#include "daemon/app/job_admission.hpp"
#include "daemon/job/cluster_queries.hpp"

namespace farheap::daemon {

class SurvivorService {
 public:
  /// Everything that is passed by reference outlives the service.
  SurvivorService(const NodeContext& node, Membership& membership, JobTable& table, JobHistory& history,
                  ClusterQueries& queries, const JobAdmission& admission);

  /// Asks the nodes of the job with this token about their ranks, and passes the answers on to the client.
  /// Throws if this daemon does not know the job, or cannot know yet which nodes to ask.
  void query(ClientId client, uid_t uid, std::uint64_t token);
  /// Tells another daemon which of this node's ranks are connected, have left or have regrouped.
  void answer_query(const std::string& sender, const wire::SurvivorQuery& request);
  /// Has the registry record the job that the rank has joined as the successor of its failed job. The client
  /// is refused if another successor is on record. Throws if this daemon does not remember the failed job.
  void claim_succession(ClientId client, uid_t uid, const wire::Regrouped& regrouped);

 private:
  /// Throws if this daemon does not remember the job.
  const JobRecord& ended_job(uid_t uid, std::uint64_t token) const;

  const NodeContext& node_;
  Membership& membership_;
  JobTable& table_;
  JobHistory& history_;
  ClusterQueries& queries_;
  const JobAdmission& admission_;
};

}  // namespace farheap::daemon
