#include "tools/cli/commands/run.hpp"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <csignal>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <iterator>
#include <list>
#include <set>

#include "common/auto_started_daemons.hpp"
#include "common/cuda/mps.hpp"
#include "common/environment.hpp"
#include "common/launcher_env.hpp"
#include "common/random.hpp"
#include "proto/daemon_connection.hpp"
#include "tools/cli/commands/explain.hpp"
#include "tools/launch/private_cluster.hpp"
#include "tools/terminal/terminal.hpp"

namespace farheap::cli {
namespace {

using namespace std::chrono_literals;

/// After one rank fails, the others get this long to exit before SIGTERM, and as long again before SIGKILL.
constexpr Duration kGrace = 3s;

struct RankProcess {
  RankProcess(std::string its_label, const Launch& launch) : label(std::move(its_label)), process(launch) {}

  std::string label;
  Process process;
};

void print_error(const std::string& line) { std::cerr << "farheap run: " + line + '\n'; }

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

/// Reports the ranks that have failed, and forgets all that have ended. Returns the first failure's code, or
/// 0.
int reap(std::list<RankProcess>& ranks, bool ranks_report) {
  int code = 0;
  ranks.remove_if([&](RankProcess& rank) {
    const auto exit = rank.process.wait();
    if (exit && exit->code != 0) {
      const bool is_known = ranks_report && (exit->signal == 0 || exit->signal == SIGINT);
      if (!is_known) print_error(cat(rank.label, ' ', exit->describe()));
      if (code == 0 || exit->signal != 0)
        code = exit->code;  // of those that end together, a killed one is the cause
    }
    return exit.has_value();
  });
  return code;
}

/// 0 if the process has ended or has no parent.
pid_t parent_of(pid_t process) {
  std::ifstream status(cat("/proc/", process, "/status"));
  for (std::string line; std::getline(status, line);) {
    if (line.starts_with("PPid:")) return std::stoi(line.substr(5));
  }
  return 0;
}

/// SIGKILL lets no process stop its own kernels, and under MPS those would fault every other client. This
/// stops the kernels of `processes` and of their descendants.
void stop_mps_clients(const std::set<pid_t>& processes) {
  if (processes.empty()) return;
  for (const pid_t client : cuda::list_mps_clients()) {
    pid_t ancestor = client;
    while (ancestor != 0 && !processes.contains(ancestor)) ancestor = parent_of(ancestor);
    if (ancestor != 0) cuda::terminate_mps_client(client);
  }
}

void signal_ranks(const std::list<RankProcess>& ranks, int number) {
  if (number == SIGKILL) {
    std::set<pid_t> processes;
    for (const RankProcess& rank : ranks) processes.insert(rank.process.id());
    stop_mps_clients(processes);
  }
  for (const RankProcess& rank : ranks) rank.process.signal(number);
}

int supervise(std::list<RankProcess>& ranks, const sigset_t& signals, bool ranks_report) {
  int code = 0;
  int next_signal = SIGTERM;
  Clock::time_point escalation = Clock::time_point::max();
  while (!ranks.empty()) {
    const timespec period{.tv_sec = 0, .tv_nsec = Duration(100ms).count()};
    const int caught = sigtimedwait(&signals, nullptr, &period);
    if (caught > 0 && caught != SIGCHLD) {
      if (code == 0) code = 128 + caught;
      escalation = Clock::now();
    }
    if (const int failure = reap(ranks, ranks_report); failure != 0 && code == 0) {
      code = failure;
      escalation = Clock::now() + kGrace;
    }
    if (Clock::now() >= escalation) {
      signal_ranks(ranks, next_signal);
      next_signal = SIGKILL;
      escalation = Clock::now() + kGrace;
    }
  }
  return code;
}

void explain(const std::string& socket, const std::string& job) {
  try {
    const std::string text = explanation_as_text(fetch_explanation(socket, job));
    std::cerr << (takes_colour(STDERR_FILENO) ? text : without_colour(text));
  } catch (const Failure& failure) {
    print_error(failure.what());
  }
}

std::set<pid_t> children() {
  std::ifstream list(cat("/proc/self/task/", getpid(), "/children"));
  return {std::istream_iterator<pid_t>(list), {}};
}

/// Kills the processes that the ranks have left behind, which have become this process's children. `spared`
/// has the children that this process had before it started any rank.
void kill_orphans(const std::set<pid_t>& spared) {
  std::set<pid_t> orphans = children();
  std::erase_if(orphans, [&](pid_t child) { return spared.contains(child); });
  stop_mps_clients(orphans);
  bool found = true;
  while (found) {  // Killing a process makes its children ours.
    found = false;
    for (const pid_t child : children()) {
      if (spared.contains(child) || kill(child, SIGKILL) != 0) continue;
      waitpid(child, nullptr, 0);
      found = true;
    }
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

  const std::string program = std::filesystem::path(options.command.front()).filename();
  const std::string name =
      options.name.empty() ? cat(program.substr(0, 64), '-', hex(random_id()).substr(2, 8)) : options.name;
  const auto no_input = Descriptor::checked(open("/dev/null", O_RDONLY | O_CLOEXEC), "open /dev/null");
  std::list<RankProcess> ranks;
  for (int rank = 0; rank < options.ranks; ++rank) {
    const int node = cluster ? cluster->node_of(rank, options.ranks) : 0;
    Launch launch{
        .command = options.command,
        .variables = {{"FARHEAP_SOCKET", cluster ? cluster->socket(node) : running->socket},
                      {"FARHEAP_JOB", name},
                      {"FARHEAP_UNIQUE_ID", ""},
                      {client::kRunVariable,
                       client::launcher_env() + (options.name.empty() && !options.explains ? name : "")},
                      {"FARHEAP_RANK", cat(rank)},
                      {"FARHEAP_RANKS", cat(options.ranks)}}};
    if (rank > 0) launch.descriptors[STDIN_FILENO] = no_input.get();
    ranks.emplace_back(
        cat("rank ", rank, " (node ", running ? running->node : PrivateCluster::name(node), ')'), launch);
  }

  int code = supervise(ranks, signals, options.ranks_report);
  if (options.explains) explain(cluster ? cluster->socket(0) : running->socket, name);
  for (const std::string& problem : cluster ? cluster->stop() : std::vector<std::string>()) {
    print_error(problem);
    if (code == 0) code = 1;
  }
  kill_orphans(inherited);
  return code;
}

}  // namespace farheap::cli
