// Describes the daemon and its jobs to the command-line tool and to the metrics. It changes nothing.
#pragma once

#include <cstdint>
#include <string>

#include "daemon/app/node_messaging.hpp"
#include "daemon/job/cluster_queries.hpp"
#include "daemon/job/job_table.hpp"

namespace farheap::daemon {

/// Each function that takes a client ends that client's request, at once or when other nodes have answered.
/// A user learns only of the jobs that `may_see` allows.
class AdminService {
 public:
  /// Everything that is passed by reference outlives the service. `started` is when the daemon started.
  AdminService(const NodeContext& node, const NodeMessaging& messaging, const JobTable& table,
               const JobHistory& history, ClusterQueries& queries, Clock::time_point started);

  /// Sends the daemon's status, the cluster's nodes and the jobs on this node.
  void report_status(ClientId client, uid_t uid) const;
  /// Sends the node's NUMA nodes, GPUs and NICs.
  void report_topology(ClientId client) const;
  /// Sends a report for each rank of the running or ended job of this name. Throws if there is none.
  void explain(ClientId client, uid_t uid, const std::string& name);
  /// Sends how far each rank of the job with this serial number has come. Throws if the job has ended.
  void report_progress(ClientId client, uid_t uid, std::uint64_t serial);
  /// Gives another daemon's `explain` the reports of this node's ranks, or none if the job is unknown.
  void answer_report_query(const std::string& sender, JobId id, std::uint64_t query_id) const;

  /// Returns the current value of every metric.
  MetricsSnapshot snapshot() const;

 private:
  const NodeContext& node_;
  const NodeMessaging& messaging_;
  const JobTable& table_;
  const JobHistory& history_;
  ClusterQueries& queries_;
  Clock::time_point started_;
};

}  // namespace farheap::daemon
