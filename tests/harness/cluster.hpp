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
#include "tests/harness/reserved_port.hpp"
#include "tools/launch/private_cluster.hpp"

namespace farheap::testing {

using namespace std::chrono_literals;

/// How long a test waits for anything before it calls it a hang.
inline constexpr auto kTestTimeout = 120s;

class Cluster : public cli::PrivateCluster {
 public:
  explicit Cluster(int nodes, const std::vector<std::string>& flags = {},
                   const std::string& daemon = "farheapd", const Adapt& adapt = {});
  /// Expects every daemon that was not killed on purpose to stop cleanly.
  ~Cluster();

  Options options(int rank, int ranks) const;
  /// Starts a process for each rank. Its exit code says whether its assertions held.
  std::deque<cli::Process> start(int ranks, const std::function<void(const Options&)>& body) const;
  /// Has each rank join, run `body` and leave, and expects all to succeed.
  void run(int ranks, const std::function<void(Job&)>& body) const;
  void kill_daemon(int node);
  /// Returns once the daemon has ended, which it must do cleanly unless the signal is SIGKILL.
  void end_daemon(int node, int signal = SIGTERM);
  void revive(int node, const Adapt& adapt = {});
  void restart_daemon(int node, int signal = SIGTERM);

 private:
  Cluster(std::deque<ReservedPort>&& ports, int nodes, const std::vector<std::string>& command,
          const Adapt& adapt);

  std::deque<ReservedPort> ports_;  // or another test could take that of a daemon which is away
  std::set<int> killed_;
};

/// The body of a child process, whose exit code says whether the assertions in `body` held.
std::function<int()> checked(std::function<void()> body);
void expect_success(cli::Process& process);
void expect_success(std::deque<cli::Process>& processes);

/// Polls until `condition` holds, and returns false if it never does.
bool eventually(const std::function<bool()>& condition);

/// Sends SIGSTOP, and returns once every thread has stopped. On a busy machine they can run on for a while.
void freeze(pid_t process);

/// Expects `action` to throw an `Error` with this status whose message holds all of `words`.
void expect_error(farheap_status status, const std::vector<std::string>& words,
                  const std::function<void()>& action);
void expect_words(const std::string& text, const std::vector<std::string>& words);

/// With FARHEAP_TESTS_NEED_GPU set, a missing GPU fails the test that asks.
bool has_gpu();

#ifdef FARHEAP_KERNELS
inline constexpr bool kHasKernels = true;
#else
inline constexpr bool kHasKernels = false;
#endif

#define SKIP_WITHOUT_GPU() \
  if (!::farheap::testing::has_gpu()) GTEST_SKIP() << "there is no GPU"

/// How two ranks are connected: on one node, over a transport, over that with RMA for bulk, or over one that
/// reorders and pushes back. `unmapped` is one node whose ranks may not map each other's GPU memory.
///
/// The real transports cross two links between network namespaces where those can be made, and else loopback.
/// FARHEAP_TEST_INTERFACE gives them other NICs.
enum class Link { direct, ucx, ucx_rma, libfabric, libfabric_rma, chaos, unmapped };

struct Fabric {
  Link link;
  Memory memory;
};

std::vector<Fabric> every_fabric();
std::ostream& operator<<(std::ostream& out, const Fabric& fabric);

/// The suite that runs on every path, transport and kind of memory.
class FabricTest : public ::testing::TestWithParam<Fabric> {
 protected:
  void SetUp() override;
  /// The first rank and the last are connected as the parameter says.
  static void run(int ranks, const std::function<void(Job&)>& body) { run(ranks, 2, body); }
  /// `nodes` counts unless the link is within one node.
  static void run(int ranks, int nodes, const std::function<void(Job&)>& body);
  /// Gives `use` a cluster that is connected so, and whose daemons have `flags` too.
  static void with_cluster(int nodes, std::vector<std::string> flags,
                           const std::function<void(Cluster&)>& use);
  static bool spans_nodes() { return GetParam().link != Link::direct && GetParam().link != Link::unmapped; }
  static Memory memory() { return GetParam().memory; }
};

#define ON_EVERY_FABRIC(Suite)                                                                 \
  INSTANTIATE_TEST_SUITE_P(On, Suite, ::testing::ValuesIn(::farheap::testing::every_fabric()), \
                           ::testing::PrintToStringParamName())

}  // namespace farheap::testing
