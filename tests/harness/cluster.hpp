// Real daemons, and ranks in processes of their own, for tests. The test process itself never touches CUDA.
#pragma once

#include <gtest/gtest.h>

#include <csignal>
#include <deque>
#include <functional>
#include <set>
#include <string>
#include <vector>

#include "farheap/farheap.hpp"
#include "tests/harness/labels.hpp"
#include "tests/harness/reserved_port.hpp"
#include "tools/launch/private_cluster.hpp"

namespace farheap::testing {

using namespace std::chrono_literals;

/// How long a test waits for anything before it calls it a hang.
inline constexpr auto kTestTimeout = 120s;

/// Daemons on loopback that belong to one test and end with it.
class Cluster : public cli::PrivateCluster {
 public:
  /// Returns when every daemon is ready. `daemon` names a program that was built beside the tests.
  explicit Cluster(int nodes, const std::vector<std::string>& flags = {},
                   const std::string& daemon = "farheapd", const Adapt& adapt = {});
  /// Expects every daemon that was not killed on purpose to stop cleanly.
  ~Cluster();

  /// What a rank needs to join the job "test". Ranks go to the nodes in blocks.
  Options options(int rank, int ranks) const;
  /// Starts a process for each rank. Its exit code says whether its assertions held.
  std::deque<cli::Process> start(int ranks, const std::function<void(const Options&)>& body) const;
  /// Has each rank join, run `body` and leave, and expects all to succeed.
  void run(int ranks, const std::function<void(Job&)>& body) const;
  /// Sends SIGKILL, and does not wait for the daemon to end.
  void kill_daemon(int node);
  /// Returns once the daemon has ended, which it must do cleanly unless the signal is SIGKILL.
  void end_daemon(int node, int signal = SIGTERM);
  /// Starts a daemon that has ended again, at the same socket and address, and waits until it is ready.
  void revive(int node, const Adapt& adapt = {});
  /// Calls `end_daemon` and then `revive`.
  void restart_daemon(int node, int signal = SIGTERM);

 private:
  Cluster(std::deque<ReservedPort>&& ports, int nodes, const std::vector<std::string>& command,
          const Adapt& adapt);

  std::deque<ReservedPort> ports_;  // or another test could take that of a daemon which is away
  std::set<int> killed_;
};

/// Joins, runs `body` and leaves. If an assertion has failed, it fails the job so that no other rank hangs.
void run_rank(const Options& options, const std::function<void(Job&)>& body);

/// Makes `body` the body of a child process, whose exit code says whether the assertions held.
std::function<int()> checked(std::function<void()> body);
/// Waits for the processes, and expects each to exit with status 0.
void expect_success(cli::Process& process);
void expect_success(std::deque<cli::Process>& processes);

/// Polls until `condition` holds. Returns false if it does not within `kTestTimeout`.
bool eventually(const std::function<bool()>& condition, Duration period = 2ms);

/// Sends SIGSTOP, and returns once every thread has stopped. On a busy machine they can run on for a while.
void freeze(pid_t process);

/// Expects `action` to throw an `Error` with this status whose message holds all of `words`.
void expect_error(farheap_status status, const std::vector<std::string>& words,
                  const std::function<void()>& action);
/// Expects `text` to contain all of `words`.
void expect_words(const std::string& text, const std::vector<std::string>& words);

}  // namespace farheap::testing
