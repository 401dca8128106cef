// How `ping` and `bench` come to have a rank on each of several nodes. No daemon starts a program for anyone,
// so the user starts the same command on each, and these find each other as the ranks of an ordinary job.
#pragma once

#include <functional>
#include <string>
#include <vector>

namespace farheap::cli {

struct MultiNodeJoin {
  std::string command;             ///< such as "ping"
  std::vector<std::string> flags;  ///< those that must be the same on all nodes
  std::vector<std::string> nodes;  ///< with or without this one; none stands for the whole cluster
  bool is_pair = false;            ///< it takes two nodes, and it matters which is first
};

/// Whether a launcher or the user has already given this process a place in a job.
bool is_launched();

/// Runs `part` in a process whose variables make it this node's rank, and returns its exit code. If the other
/// nodes keep it waiting, it says what to run there.
int run_on_nodes(const MultiNodeJoin& request, const std::string& socket, const std::function<int()>& part);

}  // namespace farheap::cli
