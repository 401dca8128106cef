// Network namespaces that stand for the nodes of a cluster. Nothing in them can reach anything outside.
//
// Each node has the NICs nic0 and nic1, which lead to two switches with no route between them, and the bridge
// `control`, which leads to a third. Its addresses there are 10.77.SWITCH.NODE+1 and fd77:SWITCH::NODE+1.
#pragma once

#include <deque>

#include "tests/harness/programs.hpp"
#include "tools/launch/private_cluster.hpp"

namespace farheap::testing {

/// The namespaces and their links. The daemons are those of a `Cluster` that is given `hosting()`.
class NetnsCluster {
 public:
  enum class Family { ipv4, ipv6 };
  enum class Cut {
    cable,   ///< the NIC loses its carrier
    silent,  ///< the switch drops all that it gets, and no NIC notices
  };

  /// Whether namespaces can be made here, which takes root and iproute2.
  static bool is_possible();

  explicit NetnsCluster(int nodes, Family family = Family::ipv4);

  /// Puts each daemon of a `Cluster` into its namespace, listening on `control`. Ranks stay outside.
  cli::PrivateCluster::Adapt hosting() const;
  /// The node's address on `control`.
  std::string control_host(int node) const;
  /// The file of the node's namespace, for `nsenter --net=FILE`.
  std::string namespace_of(int node) const;
  /// Moves the calling process into the node's namespace.
  void move_to(int node) const;

  /// Breaks the link between one of the node's NICs and its switch.
  void cut(int node, int nic, Cut how) const;
  /// Undoes `cut`.
  void restore(int node, int nic) const;
  /// Runs lines for `ip` in the node's namespace.
  void configure(int node, const std::string& lines) const { configure(hosts_.at(node), lines); }
  /// Resets the TCP connections of the node's NICs. Returns false if the kernel cannot.
  bool reset_connections(int node) const;
  /// What the node's NIC has sent, as its kernel counts.
  std::uint64_t bytes_sent(int node, int nic) const;

 private:
  static std::vector<std::string> enter(const cli::Process& holder);
  void configure(const cli::Process& holder, const std::string& lines) const;
  void await_carriers(int node, const std::string& nics, int count) const;
  std::string host(int node, int network) const;

  Family family_;
  Scratch scratch_;
  // Processes that only hold a namespace each.
  std::deque<cli::Process> hosts_;
  cli::Process switches_;
};

/// Skips a test that needs a `NetnsCluster` on a machine that cannot make one.
#define SKIP_WITHOUT_NAMESPACES()                       \
  if (!::farheap::testing::NetnsCluster::is_possible()) \
  GTEST_SKIP() << "network namespaces take root and "   \
                  "iproute2"

}  // namespace farheap::testing
