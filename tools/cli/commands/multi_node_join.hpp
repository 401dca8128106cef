// Gives `ping` and `bench` one rank on each of several nodes. A daemon never starts programs, so the user
// starts the same command on each node. Those processes then join as the ranks of an ordinary job.
#pragma once

#include <functional>
#include <string>
#include <vector>

namespace farheap::cli {

/// The command that every node runs. Only processes with the same command, flags and nodes join each other.
struct MultiNodeJoin {
  std::string command;             ///< For example "ping".
  std::vector<std::string> flags;  ///< The flags that must be the same on all nodes.
  std::vector<std::string> nodes;  ///< This node may be left out. An empty list means the whole cluster.
  bool is_pair = false;            ///< There must be two nodes, and their order matters.
};

/// Whether a launcher or the user's variables have already given this process a rank.
bool is_launched();

/// Runs `part` in a child process whose environment makes it this node's rank, and returns its exit code. If
/// the other nodes have not joined within a second, it prints the command to run there.
int run_on_nodes(const MultiNodeJoin& request, const std::string& socket, const std::function<int()>& part);

}  // namespace farheap::cli
