// What the node tells the command-line tool, and ranks that look for survivors.
#include <sys/resource.h>

#include <algorithm>

#include "daemon/app/node.hpp"

namespace farheap::daemon {

void Node::report_status(ClientId client, uid_t uid) {
  wire::Reply reply;
  wire::DaemonStatus& status = *reply.mutable_daemon_status();
  status.set_node(self_.name());
  status.set_release(FARHEAP_RELEASE);
  status.set_uptime_ns((Clock::now() - started_).count());
  status.set_listen(self_.address());
  status.set_registry(membership_.registry());
  if (peers_) peers_->describe_security(status);
  status.set_progress(std::string(name_of(settings_.progress)));
  status.set_registry_problem(membership_.problem());
  if (rlimit limit{}; getrlimit(RLIMIT_NOFILE, &limit) == 0) status.set_descriptor_limit(limit.rlim_cur);
  if (rlimit limit{}; getrlimit(RLIMIT_MEMLOCK, &limit) == 0) status.set_memlock_limit(limit.rlim_cur);
  network_.describe(status);
  for (const std::string& gpu : gpus_.describe()) status.add_gpus(gpu);
  clients_.send(client, reply);

  for (const wire::Node& node : membership_.members().nodes()) {
    reply.mutable_node_status()->set_name(node.name());
    reply.mutable_node_status()->set_address(node.address());
    clients_.send(client, reply);
  }
  for (const auto& [id, job] : jobs_) {
    if (!may_see(uid, job->uid())) continue;
    *reply.mutable_job_status() = job->status();
    clients_.send(client, reply);
  }
  clients_.answer_done(client);
}

/// A host of containers can have more interfaces than a packet has room for.
void Node::report_topology(ClientId client) {
  wire::Topology topology = network_.describe_topology();
  wire::Reply reply;
  for (const wire::Topology::Nic& nic : topology.nics()) {
    reply.clear_topology();
    *reply.mutable_topology()->add_nics() = nic;
    clients_.send(client, reply);
  }
  topology.clear_nics();
  *reply.mutable_topology() = std::move(topology);
  clients_.send(client, reply);
  clients_.answer_done(client);
}

void Node::explain(ClientId client, uid_t uid, const std::string& name) {
  std::vector<std::string> known;
  for (const auto& [id, job] : jobs_) {
    if (!may_see(uid, job->uid())) continue;
    if (job->name() == name) return inquire(client, job->outline(), JobHistory::Question::reports);
    known.push_back(job->name());
  }
  if (const JobRecord* ended = history_.find(uid, name))
    return inquire(client, *ended, JobHistory::Question::reports);

  std::ranges::copy(history_.names(uid), std::back_inserter(known));
  std::string list;
  for (std::size_t i = 0; i < std::min<std::size_t>(known.size(), 10); ++i)
    list += cat(i > 0 ? ", " : "", quote(known[i]));
  throw Failure(Code::invalid_argument, "node ", self_.name(), " has had no rank of a job ", quote(name),
                " of yours lately; ask on one of its nodes", list.empty() ? "" : ", or name one of ", list);
}

void Node::answer_inquiry(const std::string& asker, JobId id, std::uint64_t inquiry) {
  const auto job = jobs_.find(id);
  if (job == jobs_.end()) return history_.give_account(asker, inquiry, history_.find(id));
  const JobRecord record = job->second->record();
  history_.give_account(asker, inquiry, &record);
}

void Node::report_standings(ClientId client, uid_t uid, std::uint64_t serial) {
  for (const auto& [id, job] : jobs_) {
    if (job->serial() == serial && may_see(uid, job->uid()))
      return inquire(client, job->outline(), JobHistory::Question::progress);
  }
  throw Failure(Code::job_failed, "the job has ended");
}

void Node::query_survivors(ClientId client, uid_t uid, std::uint64_t token) {
  drop_ended_jobs();
  if (const auto job = find_job(uid, token))
    return inquire(client, job->outline(), JobHistory::Question::progress);
  const JobRecord& ended = recall_ended_job(uid, token);
  if (ended.nodes.empty() && peers_ && !membership_.knows_all_nodes()) {
    const std::string& problem = membership_.problem();
    throw Failure(Code::timed_out, "the new daemon of node ", self_.name(),
                  " does not know the cluster's nodes, so it cannot tell who has survived",
                  problem.empty() ? "" : ": ", problem, "; check with `farheap status`, and ask again");
  }
  inquire(client, ended, JobHistory::Question::progress);
}

/// Groups of survivors that cannot reach each other may each have formed a job. The registry lets one stand.
void Node::note_regrouping(ClientId client, uid_t uid, const wire::Regrouped& regrouped) {
  drop_ended_jobs();
  wire::Succession claim;
  claim.set_uid(uid);
  claim.set_failed(recall_ended_job(uid, regrouped.token()).tag);
  claim.set_successor(regrouped.successor());
  claim.set_age_ns(regrouped.age_ns());
  if (claim.successor() == 0) throw Failure(Code::invalid_argument, "a regrouping must name its new job");
  membership_.claim_succession(client, std::move(claim),
                               [this, client, uid, token = regrouped.token(), rank = Rank{regrouped.rank()}] {
                                 history_.note_regrouping(uid, token, rank);
                                 clients_.answer_done(client);
                               });
}

const JobRecord& Node::recall_ended_job(uid_t uid, std::uint64_t token) const {
  if (const JobRecord* ended = history_.find(uid, token)) return *ended;
  throw Failure(Code::unavailable, "the daemon of node ", self_.name(),
                " has restarted since the job failed, or has forgotten it; join a job of a new name");
}

/// A job that failed before this daemon knew its nodes could be on any.
void Node::inquire(ClientId client, JobRecord job, JobHistory::Question question) {
  if (job.nodes.empty()) {
    job.nodes.assign(membership_.members().nodes().begin(), membership_.members().nodes().end());
    if (std::ranges::count(job.nodes, self_.address(), &wire::Node::address) == 0) job.nodes.push_back(self_);
  }
  history_.inquire(client, job, question);
}

void Node::answer_survivor_query(const std::string& asker, const wire::SurvivorQuery& survivor_query) {
  drop_ended_jobs();
  std::map<Rank, wire::RankProgress> progress;
  if (const auto job = find_job(survivor_query.uid(), survivor_query.token())) {
    for (wire::RankProgress& entry : job->progress()) progress[Rank{entry.rank()}] = std::move(entry);
  } else if (const JobRecord* ended = history_.find(survivor_query.uid(), survivor_query.token())) {
    for (const Rank rank : ended->departed) progress[rank].set_has_left(true);
    for (const Rank rank : ended->regrouped) progress[rank].set_has_regrouped(true);
  }
  for (const auto& [client, binding] : bindings_) {
    if (binding.uid == survivor_query.uid() && binding.token == survivor_query.token())
      progress[binding.rank].set_is_connected(true);
  }
  wire::PeerMessage message;
  message.mutable_query_reply()->set_query_id(survivor_query.query_id());
  for (auto& [rank, entry] : progress) {
    entry.set_rank(index(rank));
    *message.mutable_query_reply()->add_progress() = std::move(entry);
  }
  send(asker, std::move(message));
}

}  // namespace farheap::daemon
