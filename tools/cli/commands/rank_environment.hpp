// The variables that `farheap run` gives each rank: farheap's own, and those that PyTorch expects of
// torchrun.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "common/descriptor.hpp"
#include "tools/cli/commands/run.hpp"

namespace farheap::cli {

class RankEnvironment {
 public:
  struct Node {
    std::string name;
    std::string socket;
  };

  /// Each node gets a block of the ranks. `options` must outlive it.
  RankEnvironment(const RunOptions& options, std::vector<Node> nodes);

  const std::string& job_name() const { return job_name_; }
  const Node& node_of(int rank) const { return nodes_.at(index_of_node(rank)); }
  /// An empty value unsets the variable.
  std::map<std::string, std::string> variables_of(int rank) const;

 private:
  int index_of_node(int rank) const;
  int first_rank_of(int node) const;
  std::string reserve_port();

  const RunOptions& options_;
  std::vector<Node> nodes_;
  std::string job_name_;
  Descriptor port_holder_;
  std::map<std::string, std::string> common_;
};

}  // namespace farheap::cli
