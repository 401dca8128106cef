#include "tools/launch/daemon_status.hpp"

#include <pwd.h>

#include <algorithm>

#include "common/auto_started_daemons.hpp"
#include "common/environment.hpp"
#include "proto/daemon_connection.hpp"
#include "proto/wire_error.hpp"

namespace farheap::cli {
namespace {

DaemonConnection connect_to_daemon(const Descriptor& descriptor, const std::string& socket,
                                   const InterruptCheck& check_interrupt) try {
  return {descriptor, socket, check_interrupt};
} catch (const Failure& failure) {
  if (failure.code() == Code::unavailable) throw NoDaemon(failure);
  throw;
}

}  // namespace

void ask(const std::string& socket, const wire::Request& request,
         const std::function<void(const wire::Reply&)>& take, const InterruptCheck& check_interrupt) {
  const Descriptor descriptor = create_packet_socket();
  DaemonConnection connection = connect_to_daemon(descriptor, socket, check_interrupt);
  connection.send(request);
  for (;;) {
    const wire::Reply reply = connection.receive().reply;
    if (reply.has_done()) return;
    if (reply.has_refused()) throw to_failure(reply.refused());
    take(reply);
  }
}

wire::Reply ask_once(const std::string& socket, const wire::Request& request) {
  const Descriptor descriptor = create_packet_socket();
  DaemonConnection connection = connect_to_daemon(descriptor, socket, {});
  connection.send(request);
  return connection.receive().reply;
}

std::vector<std::string> find_daemons() {
  if (const auto persistent = find_persistent_daemon()) return {*persistent};
  const std::vector<std::string> auto_started = list_auto_started_daemons();
  return auto_started.empty() ? std::vector{system_socket_path()} : auto_started;
}

Status fetch_status(const std::string& socket, const InterruptCheck& check_interrupt) {
  wire::Request request;
  request.mutable_status();
  Status status;
  const auto take = [&](const wire::Reply& reply) {
    if (reply.has_daemon_status()) status.daemon = reply.daemon_status();
    if (reply.has_node_status()) status.nodes.push_back(reply.node_status());
    if (reply.has_job_status()) status.jobs.push_back(reply.job_status());
  };
  ask(socket, request, take, check_interrupt);
  return status;
}

wire::Topology fetch_topology(const std::string& socket, const InterruptCheck& check_interrupt) {
  wire::Request request;
  request.mutable_topology();
  wire::Topology topology;
  const auto take = [&](const wire::Reply& reply) { topology.MergeFrom(reply.topology()); };
  ask(socket, request, take, check_interrupt);
  return topology;
}

Explanation fetch_explanation(const std::string& socket, const std::string& job) {
  wire::Request request;
  request.set_explain(job.substr(0, kMaxNameBytes + 1));
  Explanation explanation;
  ask(socket, request, [&](const wire::Reply& reply) {
    if (reply.has_job_report()) explanation.job = reply.job_report();
    if (reply.has_rank_report()) explanation.ranks.push_back(reply.rank_report());
  });
  std::ranges::sort(explanation.ranks, {}, &wire::RankReport::rank);
  return explanation;
}

JobProgress fetch_progress(const std::string& socket, std::uint64_t serial) {
  wire::Request request;
  request.set_progress_query(serial);
  JobProgress progress;
  ask(socket, request, [&](const wire::Reply& reply) {
    if (reply.has_job_report()) progress.job = reply.job_report();
    if (reply.has_rank_progress()) progress.ranks.push_back(reply.rank_progress());
  });
  std::ranges::sort(progress.ranks, {}, &wire::RankProgress::rank);
  return progress;
}

std::vector<std::string> ping_nodes(const std::string& socket) {
  wire::Request request;
  request.mutable_ping_nodes();
  std::vector<std::string> absent;
  ask(socket, request, [&](const wire::Reply& reply) {
    absent.insert(absent.end(), reply.job_report().gaps().begin(), reply.job_report().gaps().end());
  });
  return absent;
}

std::string user_name(uid_t uid) {
  const passwd* user = getpwuid(uid);
  return user != nullptr ? user->pw_name : cat(uid);
}

}  // namespace farheap::cli
