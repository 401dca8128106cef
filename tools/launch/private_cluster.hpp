// Daemons on loopback for one run. Their sockets are abstract and their secret is in memory, so however the
// run ends it leaves no file.
#pragma once

#include <deque>
#include <string>
#include <vector>

#include "common/descriptor.hpp"
#include "tools/launch/process.hpp"

namespace farheap::cli {

class PrivateCluster {
 public:
  /// Changes how one node's daemon is started, its variable FARHEAP_SOCKET included.
  using Adapt = std::function<void(int node, Launch&)>;

  /// `daemon` is the program and any flags of the caller's. Returns when all are ready.
  PrivateCluster(int nodes, const std::vector<std::string>& daemon, const Adapt& adapt = {});
  ~PrivateCluster() { stop(); }

  /// Returns a line for each daemon that did not end well.
  std::vector<std::string> stop();

  int size() const { return nodes_; }
  /// Ranks go to nodes in blocks that differ in size by at most one.
  int node_of(int rank, int ranks) const { return static_cast<int>(std::int64_t{rank} * nodes_ / ranks); }
  static std::string name(int node) { return cat("node-", node); }
  const std::string& socket(int node) const { return launches_.at(node).variables.at("FARHEAP_SOCKET"); }
  Process& daemon(int node) { return *daemons_.at(node); }
  /// Starts the node's daemon again, at the same socket and address. The last must have ended.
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
