// Daemons that serve metrics, and jobs that stop at marks so that the test can look at them.
#pragma once

#include "tests/daemon/telemetry/scraping.hpp"
#include "tests/harness/cluster.hpp"
#include "tests/harness/programs.hpp"

namespace farheap::testing {

/// Files by which processes tell each other how far they have come.
class Marks {
 public:
  void set(const std::string& name) const { files_.write(name, ""); }
  bool has(const std::string& name) const { return std::filesystem::exists(files_.path(name)); }
  void await(const std::string& name) const {
    EXPECT_TRUE(eventually([&] { return has(name); })) << name;
  }

 private:
  Scratch files_;
};

/// What the daemons of a `WatchedCluster` write to.
class NodeLogs {
 public:
  std::string log_path(int node) const { return files_.path(cat(node, ".log")); }

 protected:
  Cluster::Adapt logging();

 private:
  Scratch files_;
  std::vector<Descriptor> open_;
};

class WatchedCluster : public NodeLogs, public Cluster {
 public:
  explicit WatchedCluster(int nodes, const std::vector<std::string>& flags = {});

  const std::string& metrics_address(int node) const { return addresses_.at(node); }
  /// At the same address for its metrics.
  void revive(int node);

  Response get(int node, const std::string& target) const { return http_get(metrics_address(node), target); }
  /// Waits for a scrape that meets the condition, and fails the test if none does.
  Scrape scrape_when(int node, const std::function<bool(const Scrape&)>& condition) const;
  /// The condition is that the series sum to `value`.
  Scrape scrape_when(int node, const std::string& name, const Scrape::Labels& labels, double value) const;

 private:
  std::vector<std::string> addresses_;
};

}  // namespace farheap::testing
