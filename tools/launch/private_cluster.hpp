// Starts private daemons on loopback for one run.
#pragma once

#include <deque>
#include <string>
#include <vector>

#include "common/descriptor.hpp"
#include "tools/launch/process.hpp"

namespace farheap::cli {

/// A cluster of daemons that are children of this process. Their sockets are abstract and their secret is in
/// memory, so they leave no file behind however the run ends.
class PrivateCluster {
 public:
  /// Changes how one node's daemon is started. It may also change the variable FARHEAP_SOCKET.
  using Adapt = std::function<void(int node, Launch&)>;

  /// Starts the daemons, and returns when all are ready. `daemon` is the program and any flags for it.
  PrivateCluster(int nodes, const std::vector<std::string>& daemon, const Adapt& adapt = {});
  ~PrivateCluster() { stop(); }

  /// Stops the daemons. Returns a message for each one that did not exit with status 0.
  std::vector<std::string> stop();

  int size() const { return nodes_; }
  /// Returns the node of `rank`. Each node gets a block of ranks, and the sizes differ by at most one.
  static int node_of(int rank, int ranks, int nodes) {
    return static_cast<int>(std::int64_t{rank} * nodes / ranks);
  }
  int node_of(int rank, int ranks) const { return node_of(rank, ranks, nodes_); }
  static std::string name(int node) { return cat("node-", node); }
  const std::string& socket(int node) const { return launches_.at(node).variables.at("FARHEAP_SOCKET"); }
  Process& daemon(int node) { return *daemons_.at(node); }
  /// Starts the node's daemon again, at the same socket and address. The previous one must have ended.
  void revive(int node, const Adapt& adapt = {});

 private:
  Launch launch_for(int node, const std::vector<std::string>& daemon, const std::string& registry) const;
  void await_ready(int node);

  int nodes_;
  std::string socket_prefix_;
  Descriptor secret_;
  // The daemons' keepers watch a pipe, and so end with the run even if a daemon was killed.
  Descriptor pipe_reader_;
  Descriptor pipe_writer_;
  std::vector<Launch> launches_;
  std::deque<std::optional<Process>> daemons_;
};

}  // namespace farheap::cli
