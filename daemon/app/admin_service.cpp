#include "daemon/app/admin_service.hpp"

#include <sys/resource.h>

#include <algorithm>
#include <iterator>
#include <utility>
#include <vector>

#include "daemon/context/visibility.hpp"
#include "daemon/job/job_reports.hpp"

namespace farheap::daemon {

AdminService::AdminService(const NodeContext& node, const NodeMessaging& messaging, const JobTable& table,
                           const JobHistory& history, ClusterQueries& queries, Clock::time_point started)
    : node_(node),
      messaging_(messaging),
      table_(table),
      history_(history),
      queries_(queries),
      started_(started) {}

void AdminService::report_status(ClientId client, uid_t uid) const {
  wire::Reply reply;
  wire::DaemonStatus& status = *reply.mutable_daemon_status();
  status.set_node(node_.self.name());
  status.set_release(FARHEAP_RELEASE);
  status.set_uptime_ns((Clock::now() - started_).count());
  status.set_listen(node_.self.address());
  status.set_registry(node_.membership.registry());
  messaging_.describe_security(status);
  status.set_progress(std::string(name_of(node_.settings.progress)));
  status.set_registry_problem(node_.membership.problem());
  if (rlimit limit{}; getrlimit(RLIMIT_NOFILE, &limit) == 0) status.set_descriptor_limit(limit.rlim_cur);
  if (rlimit limit{}; getrlimit(RLIMIT_MEMLOCK, &limit) == 0) status.set_memlock_limit(limit.rlim_cur);
  node_.network.describe(status);
  for (const std::string& gpu : node_.gpus.describe()) status.add_gpus(gpu);
  node_.clients.send(client, reply);

  for (const wire::Node& node : node_.membership.members().nodes()) {
    reply.mutable_node_status()->set_name(node.name());
    reply.mutable_node_status()->set_address(node.address());
    node_.clients.send(client, reply);
  }
  for (const auto& [id, job] : table_.jobs()) {
    if (!may_see(uid, job->state().uid())) continue;
    *reply.mutable_job_status() = job_status(job->state(), job->pause().reason());
    node_.clients.send(client, reply);
  }
  node_.clients.answer_done(client);
}

/// Each NIC goes in a reply of its own, because a host of containers can have more interfaces than a packet
/// has room for.
void AdminService::report_topology(ClientId client) const {
  wire::Topology topology = node_.network.describe_topology();
  wire::Reply reply;
  for (const wire::Topology::Nic& nic : topology.nics()) {
    reply.clear_topology();
    *reply.mutable_topology()->add_nics() = nic;
    node_.clients.send(client, reply);
  }
  topology.clear_nics();
  *reply.mutable_topology() = std::move(topology);
  node_.clients.send(client, reply);
  node_.clients.answer_done(client);
}

void AdminService::explain(ClientId client, uid_t uid, const std::string& name) {
  std::vector<std::string> known;
  for (const auto& [id, job] : table_.jobs()) {
    const JobState& state = job->state();
    if (!may_see(uid, state.uid())) continue;
    if (state.name() == name)
      return queries_.ask(client, job_outline(state), ClusterQueries::Question::reports);
    known.push_back(state.name());
  }
  if (const JobRecord* ended = history_.find(uid, name))
    return queries_.ask(client, *ended, ClusterQueries::Question::reports);

  std::ranges::copy(history_.names(uid), std::back_inserter(known));
  std::string list;
  for (std::size_t i = 0; i < std::min<std::size_t>(known.size(), 10); ++i)
    list += cat(i > 0 ? ", " : "", quote(known[i]));
  throw Failure(Code::invalid_argument, "node ", node_.self.name(), " has had no rank of a job ", quote(name),
                " of yours lately; ask on one of its nodes", list.empty() ? "" : ", or name one of ", list);
}

void AdminService::report_progress(ClientId client, uid_t uid, std::uint64_t serial) {
  for (const auto& [id, job] : table_.jobs()) {
    const JobState& state = job->state();
    if (state.serial() == serial && may_see(uid, state.uid()))
      return queries_.ask(client, job_outline(state), ClusterQueries::Question::progress);
  }
  throw Failure(Code::job_failed, "the job has ended");
}

void AdminService::answer_report_query(const std::string& sender, JobId id, std::uint64_t query_id) const {
  std::vector<wire::RankReport> reports;
  if (const auto job = table_.jobs().find(id); job != table_.jobs().end()) {
    reports = job_record(job->second->state()).ranks;
  } else if (const JobRecord* ended = history_.find(id)) {
    reports = ended->ranks;
  }
  wire::PeerMessage message;
  message.mutable_query_reply()->set_query_id(query_id);
  message.mutable_query_reply()->mutable_ranks()->Add(reports.begin(), reports.end());
  node_.message_sender.send(sender, std::move(message));
}

/// A job's counts pass to the statistics when the job is dropped, so the node's counts never go down.
MetricsSnapshot AdminService::snapshot() const {
  wire::DaemonStatus status;
  node_.network.describe(status);
  messaging_.describe_security(status);
  MetricsSnapshot metrics{
      .node = node_.self.name(),
      .transport = status.transport().substr(0, status.transport().find(' ')),
      .is_listed = node_.membership.is_listed(),
      .cluster_nodes = static_cast<std::uint64_t>(node_.membership.members().nodes_size()),
      .refusals = node_.clients.refusals(),
      .usage = node_.quotas.usage()};
  if (status.certificate_expiry() != 0)
    metrics.certificate_expiry = std::chrono::system_clock::from_time_t(status.certificate_expiry());
  metrics.rejected_frames = node_.network.rejected_frames();
  for (const topology::Nic& nic : node_.network.nics()) metrics.nics.push_back({nic.name, nic.is_up});
  for (const auto& [id, job] : table_.jobs()) {
    const bool is_paused = !job->pause().state().is_running();
    JobSnapshot part = job_snapshot(job->state(), is_paused);
    metrics.work += part.work;
    if (!job->state().is_over()) metrics.jobs.push_back(std::move(part));
  }
  node_.statistics.add_to(metrics);
  return metrics;
}

}  // namespace farheap::daemon
