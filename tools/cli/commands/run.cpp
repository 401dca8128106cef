#include "tools/cli/commands/run.hpp"

#include <sys/prctl.h>

#include <csignal>
#include <iostream>

#include "common/auto_started_daemons.hpp"
#include "common/environment.hpp"
#include "proto/daemon_connection.hpp"
#include "tools/cli/commands/descendants.hpp"
#include "tools/cli/commands/explain.hpp"
#include "tools/cli/commands/rank_supervisor.hpp"
#include "tools/launch/private_cluster.hpp"
#include "tools/terminal/terminal.hpp"

namespace farheap::cli {
namespace {

sigset_t block_signals() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGCHLD);
  for (const int number : {SIGINT, SIGTERM, SIGHUP}) {
    struct sigaction inherited {};
    sigaction(number, nullptr, &inherited);
    if (inherited.sa_handler != SIG_IGN) sigaddset(&signals, number);  // as under nohup
  }
  std::signal(SIGCHLD, SIG_DFL);  // if it were inherited as ignored, there would be no exit status to read
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  return signals;
}

/// A connection to a running daemon. It keeps an auto-started daemon from exiting while the ranks start.
struct RunningDaemon {
  explicit RunningDaemon(const std::string& path)
      : socket(path), connection(descriptor, path), node(printable(fetch_status(path).daemon.node())) {}

  std::string socket;
  Descriptor descriptor = create_packet_socket();
  DaemonConnection connection;
  std::string node;
};

/// Returns the running daemon that the ranks should use, or null if they need private daemons.
std::unique_ptr<RunningDaemon> find_running(const RunOptions& options) {
  if (options.nodes > 0 || !options.transport.empty()) return nullptr;
  std::optional<std::string> socket = find_persistent_daemon();
  if (!socket && is_private_directory(auto_started_directory())) socket = local_daemon_socket();
  try {
    return socket ? std::make_unique<RunningDaemon>(*socket) : nullptr;
  } catch (const Failure& failure) {
    if (failure.code() != Code::unavailable || variable("FARHEAP_SOCKET")) throw;
    return nullptr;
  }
}

void explain(const std::string& socket, const std::string& job) {
  try {
    const std::string text = explanation_as_text(fetch_explanation(socket, job));
    std::cerr << (takes_colour(STDERR_FILENO) ? text : without_colour(text));
  } catch (const Failure& failure) {
    print_run_error(failure.what());
  }
}

}  // namespace

int run(const RunOptions& options) {
  if (options.nodes > options.ranks) {
    throw Failure(Code::invalid_argument, "--nodes ", options.nodes,
                  " needs at least as many ranks, and -n is ", options.ranks);
  }
  const sigset_t signals = block_signals();
  const std::set<pid_t> inherited = children();
  prctl(PR_SET_CHILD_SUBREAPER, 1);

  const std::unique_ptr<RunningDaemon> running = find_running(options);
  std::optional<PrivateCluster> cluster;
  if (!running) {
    std::vector<std::string> daemon{sibling_program("farheapd")};
    if (!options.transport.empty()) daemon.push_back("--transport=" + options.transport);
    cluster.emplace(std::max(options.nodes, 1), daemon);
  }

  std::vector<RankEnvironment::Node> nodes;
  if (running) nodes.push_back({running->node, running->socket});
  for (int node = 0; cluster && node < cluster->size(); ++node)
    nodes.push_back({PrivateCluster::name(node), cluster->socket(node)});
  const RankEnvironment environment(options, nodes);

  int code = RankSupervisor(options, environment).run(signals);
  if (options.explains) explain(nodes.front().socket, environment.job_name());
  for (const std::string& problem : cluster ? cluster->stop() : std::vector<std::string>()) {
    print_run_error(problem);
    if (code == 0) code = 1;
  }
  kill_orphans(inherited);
  return code;
}

}  // namespace farheap::cli
