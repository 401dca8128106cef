// Asks all nodes of a job about their ranks on behalf of a client, and passes their answers on to the client.
#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "daemon/context/node_context.hpp"
#include "daemon/job/job_history.hpp"

namespace farheap::daemon {

class ClusterQueries {
 public:
  /// Whether the nodes are asked for a `RankReport` or for a `RankProgress` of each rank.
  enum class Question { reports, progress };

  /// `node` outlives this object.
  explicit ClusterQueries(const NodeContext& node) : node_(node) {}

  /// Asks the job's nodes, or all nodes of the cluster if the record lists none. The client's request ends
  /// with a `JobReport`, which names each node that did not answer in time.
  void ask(ClientId client, JobRecord job, Question question);
  /// Asks all nodes of the cluster only whether they answer.
  void ping_nodes(ClientId client) { ask(client, {}, Question::reports); }

  /// Passes one node's answer on to the client. It ignores an answer that is late or repeated.
  void handle_reply(const std::string& sender, const wire::QueryReply& answer);
  /// Stops waiting for a node whose daemon cannot be reached.
  void on_peer_event(const PeerEvent& event);
  /// Ends the queries whose time is up.
  void tick();

 private:
  struct Query {
    ClientId client;
    wire::JobReport report;
    std::map<std::string, std::string> awaited;  // the names of the nodes that have not answered, by address
    Clock::time_point deadline;
  };

  /// `gap` says why the node's ranks are missing from the report. It is empty if they are not.
  static void stop_waiting(Query& query, const std::string& address, const std::string& gap);
  void finish_complete_queries();

  const NodeContext& node_;
  std::map<std::uint64_t, Query> queries_;
  std::uint64_t last_id_ = 0;
};

}  // namespace farheap::daemon
