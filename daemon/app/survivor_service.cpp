#include "daemon/app/survivor_service.hpp"

#include <map>
#include <utility>

#include "daemon/job/job_reports.hpp"

namespace farheap::daemon {

SurvivorService::SurvivorService(const NodeContext& node, Membership& membership, JobTable& table,
                                 JobHistory& history, ClusterQueries& queries, const JobAdmission& admission)
    : node_(node),
      membership_(membership),
      table_(table),
      history_(history),
      queries_(queries),
      admission_(admission) {}

void SurvivorService::query(ClientId client, uid_t uid, std::uint64_t token) {
  table_.drop_ended();
  if (const auto job = table_.find(uid, token))
    return queries_.ask(client, job_outline(job->state()), ClusterQueries::Question::progress);
  const JobRecord& ended = ended_job(uid, token);
  const bool has_peers = !node_.settings.listen.empty();
  if (ended.nodes.empty() && has_peers && !membership_.knows_all_nodes()) {
    const std::string& problem = membership_.problem();
    throw Failure(Code::timed_out, "the new daemon of node ", node_.self.name(),
                  " does not know the cluster's nodes, so it cannot tell who has survived",
                  problem.empty() ? "" : ": ", problem, "; check with `farheap status`, and ask again");
  }
  queries_.ask(client, ended, ClusterQueries::Question::progress);
}

void SurvivorService::answer_query(const std::string& sender, const wire::SurvivorQuery& request) {
  table_.drop_ended();
  std::map<Rank, wire::RankProgress> progress;
  if (const auto job = table_.find(request.uid(), request.token())) {
    for (const wire::RankProgress& entry : job_progress(job->state())) progress[Rank{entry.rank()}] = entry;
  } else if (const JobRecord* ended = history_.find(request.uid(), request.token())) {
    for (const Rank rank : ended->departed) progress[rank].set_has_left(true);
    for (const Rank rank : ended->regrouped) progress[rank].set_has_regrouped(true);
  }
  for (const Rank rank : admission_.connected_ranks(request.uid(), request.token()))
    progress[rank].set_is_connected(true);

  wire::PeerMessage message;
  message.mutable_query_reply()->set_query_id(request.query_id());
  for (auto& [rank, entry] : progress) {
    entry.set_rank(index(rank));
    *message.mutable_query_reply()->add_progress() = std::move(entry);
  }
  node_.message_sender.send(sender, std::move(message));
}

/// Groups of survivors that cannot reach each other may each have formed a job. The registry accepts one.
void SurvivorService::claim_succession(ClientId client, uid_t uid, const wire::Regrouped& regrouped) {
  table_.drop_ended();
  wire::Succession claim;
  claim.set_uid(uid);
  claim.set_failed(ended_job(uid, regrouped.token()).tag);
  claim.set_successor(regrouped.successor());
  claim.set_age_ns(regrouped.age_ns());
  if (claim.successor() == 0) throw Failure(Code::invalid_argument, "a regrouping must name its new job");
  const auto on_granted = [this, client, uid, token = regrouped.token(), rank = Rank{regrouped.rank()}] {
    history_.note_regrouping(uid, token, rank);
    node_.clients.answer_done(client);
  };
  membership_.claim_succession(client, std::move(claim), on_granted);
}

const JobRecord& SurvivorService::ended_job(uid_t uid, std::uint64_t token) const {
  if (const JobRecord* ended = history_.find(uid, token)) return *ended;
  throw Failure(Code::unavailable, "the daemon of node ", node_.self.name(),
                " has restarted since the job failed, or has forgotten it; join a job of a new name");
}

}  // namespace farheap::daemon
