#include "tests/daemon/telemetry/watched_cluster.hpp"

#include <fcntl.h>

namespace farheap::testing {

Cluster::Adapt NodeLogs::logging() {
  return [this](int node, cli::Launch& launch) {
    const int log = open(log_path(node).c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    launch.descriptors[STDERR_FILENO] = open_.emplace_back(log).get();
    launch.variables["FARHEAP_LOG"] = "info";
    launch.variables["FARHEAP_METRICS"] = "127.0.0.1:0";
  };
}

WatchedCluster::WatchedCluster(int nodes, const std::vector<std::string>& flags)
    : Cluster(nodes, flags, "farheapd", logging()) {
  for (int node = 0; node < nodes; ++node)
    addresses_.push_back(await_in_file(log_path(node), "metrics are at http://", "/"));
}

/// Scrape it before it ends: nobody else is given a port while connections linger on it.
void WatchedCluster::revive(int node) {
  Cluster::revive(
      node, [&](int, cli::Launch& launch) { launch.variables["FARHEAP_METRICS"] = metrics_address(node); });
}

Scrape WatchedCluster::scrape_when(int node, const std::function<bool(const Scrape&)>& condition) const {
  Scrape scrape("");
  EXPECT_TRUE(eventually([&] {
    const Response response = get(node, "/metrics");
    return response.status == 200 && condition(scrape = Scrape(response.body));
  })) << scrape.text()
      << read_file(log_path(node));
  return scrape;
}

Scrape WatchedCluster::scrape_when(int node, const std::string& name, const Scrape::Labels& labels,
                                   double value) const {
  SCOPED_TRACE(cat(name, " of ", Cluster::name(node), " should be ", std::to_string(value)));
  return scrape_when(node, [&](const Scrape& scrape) { return scrape.sum(name, labels) == value; });
}

}  // namespace farheap::testing
