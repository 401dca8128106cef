#include "daemon/job/cluster_queries.hpp"

#include <algorithm>

namespace farheap::daemon {

void ClusterQueries::ask(ClientId client, JobRecord job, Question question) {
  // A job that failed before this daemon had its roster could be on any node.
  if (job.nodes.empty()) {
    const auto& members = node_.membership.members().nodes();
    job.nodes.assign(members.begin(), members.end());
    if (std::ranges::count(job.nodes, node_.self.address(), &wire::Node::address) == 0)
      job.nodes.push_back(node_.self);
  }

  const std::uint64_t id = ++last_id_;
  Query& query = queries_[id];
  query = {client, job.report, {}, Clock::now() + node_.reply_timeout()};
  query.report.set_age_ns((Clock::now() - job.since).count());
  wire::PeerMessage message = message_for(job.id);
  if (question == Question::reports) {
    message.set_report_query(id);
  } else {
    message.mutable_survivor_query()->set_query_id(id);
    message.mutable_survivor_query()->set_uid(job.report.uid());
    message.mutable_survivor_query()->set_token(job.token);
  }
  for (const wire::Node& node : job.nodes) {
    query.awaited[node.address()] = node.name();
    node_.message_sender.send(node.address(), message);
  }
}

void ClusterQueries::handle_reply(const std::string& sender, const wire::QueryReply& answer) {
  const auto found = queries_.find(answer.query_id());
  if (found == queries_.end() || !found->second.awaited.contains(sender)) return;
  Query& query = found->second;
  wire::Reply reply;
  for (const wire::RankReport& report : answer.ranks()) {
    *reply.mutable_rank_report() = report;
    node_.clients.send(query.client, reply);
  }
  for (const wire::RankProgress& progress : answer.progress()) {
    *reply.mutable_rank_progress() = progress;
    node_.clients.send(query.client, reply);
  }
  const bool is_ping = query.report.name().empty();
  const bool has_forgotten = !is_ping && answer.ranks().empty() && answer.progress().empty();
  stop_waiting(query, sender, has_forgotten ? "has restarted or forgotten the job" : "");
  finish_complete_queries();
}

void ClusterQueries::on_peer_event(const PeerEvent& event) {
  if (event.incarnation != Incarnation{}) return;
  for (auto& [id, query] : queries_) stop_waiting(query, event.address, event.cause);
  finish_complete_queries();
}

void ClusterQueries::tick() {
  const Clock::time_point now = Clock::now();
  for (auto& [id, query] : queries_) {
    while (now > query.deadline && !query.awaited.empty())
      stop_waiting(query, query.awaited.begin()->first, "has not answered");
  }
  finish_complete_queries();
}

void ClusterQueries::stop_waiting(Query& query, const std::string& address, const std::string& gap) {
  constexpr int kMostGaps = 32;  // The report must fit in a packet.
  const auto node = query.awaited.extract(address);
  if (node && !gap.empty() && query.report.gaps_size() < kMostGaps)
    query.report.add_gaps(cat("node ", node.mapped(), ' ', gap.substr(0, 1024)));
}

void ClusterQueries::finish_complete_queries() {
  for (const auto& [id, query] : queries_) {
    if (!query.awaited.empty()) continue;
    wire::Reply reply;
    *reply.mutable_job_report() = query.report;
    node_.clients.send(query.client, reply);
    node_.clients.answer_done(query.client);
  }
  std::erase_if(queries_, [](const auto& entry) { return entry.second.awaited.empty(); });
}

}  // namespace farheap::daemon
