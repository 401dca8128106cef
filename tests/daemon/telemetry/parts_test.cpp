// The parts of the metrics by themselves, for what real daemons would take too long or a GPU to show.
#include <sys/socket.h>

#include <cmath>
#include <ctime>
#include <set>
#include <sstream>
#include <thread>

#include "daemon/statistics/statistics.hpp"
#include "daemon/telemetry/exposition.hpp"
#include "daemon/telemetry/metrics_server.hpp"
#include "tests/daemon/telemetry/watched_cluster.hpp"

namespace farheap::testing {
namespace {

using daemon::format_metrics;
using daemon::kMaxListed;
using daemon::MetricsSnapshot;
using daemon::Statistics;

TEST(Exposition, ListsOnlySoManyJobsPeersAndUsers) {
  MetricsSnapshot snapshot{.node = "here"};
  for (std::uint32_t i = 0; i < 1000; ++i) {
    snapshot.jobs.push_back({.name = cat("job ", i), .uid = i < 500 ? 0 : i, .serial = i});
    snapshot.peer_flows[cat("peer ", i)].sent_bytes = i;
    snapshot.peers_up[cat("peer ", i)] = i != 777;
    snapshot.usage.users[i].host_memory = i;
  }
  std::ranges::reverse(snapshot.jobs);
  const Scrape scrape(format_metrics(snapshot));
  for (const char* name : {"job_ranks", "peer_operations_total", "peer_up", "user_memory_bytes"})
    EXPECT_EQ(scrape.series(name).size(), kMaxListed) << name;
  EXPECT_EQ(scrape.sum("jobs"), 1000);
  EXPECT_EQ(scrape.series("job_ranks", {{"uid", "0"}}).size(), daemon::kMaxListedPerUser);
  EXPECT_EQ(scrape.series("job_ranks", {{"job_name", "job 0"}}).size(), 1) << "the oldest";
  EXPECT_EQ(scrape.sum("peer_bytes_total", {{"peer", "peer 999"}}), 999) << "the busiest";
  EXPECT_EQ(scrape.sum("peer_up", {{"peer", "peer 777"}}), 0) << "one that is down";
  EXPECT_EQ(scrape.sum("user_memory_bytes", {{"uid", "999"}}), 999) << "the largest";
}

TEST(Exposition, JobsOfOneNameNeverShareASeries) {
  const Scrape scrape(format_metrics({.node = "here",
                                      .jobs = {{.name = "a\n", .run = 1, .serial = 1},
                                               {.name = "a\n", .run = 2, .serial = 2},
                                               {.name = "a\\x0a", .run = 2, .serial = 3}}}));
  EXPECT_EQ(scrape.series("job_ranks", {{"job_name", "a\\x0a"}}).size(), 2);
}

TEST(Exposition, LatenciesFallInTheFirstBucketThatHoldsThem) {
  MetricsSnapshot snapshot{.node = "here"};
  for (const Duration latency : {Duration(10us), Duration(10001ns), Duration(1h)})
    snapshot.latencies[1].add(latency);
  const Scrape scrape(format_metrics(snapshot));
  std::map<double, double> counts;
  for (const Scrape::Labels& bucket : scrape.series("completion_latency_seconds_bucket", {{"size", "bulk"}}))
    counts[std::stod(bucket.at("le"))] = scrape.sum("completion_latency_seconds_bucket", bucket);
  for (const auto& [bound, count] : {std::pair(5e-6, 0), {10e-6, 1}, {25e-6, 2}, {10, 2}})
    EXPECT_EQ(counts.at(bound), count) << bound;
  EXPECT_EQ(counts.rbegin()->second, 3);
  EXPECT_DOUBLE_EQ(scrape.sum("completion_latency_seconds_sum"), 3600.000020001);
}

TEST(Exposition, MemoryIsByUserAndDeviceForAsLongAsItIsHeld) {
  const daemon::Quotas quotas({.gpu_memory = 1000}, {});
  const daemon::QuotaReservation first = quotas.reserve(7, {.gpu_memory = 100}, "GPU-a");
  daemon::QuotaReservation second = quotas.reserve(7, {.gpu_memory = 20}, "GPU-b");
  const daemon::QuotaReservation third = quotas.reserve(8, {.gpu_memory = 3}, "GPU-a");
  EXPECT_THROW(quotas.reserve(7, {.gpu_memory = 900}, "GPU-a"), Failure);
  const auto held = [&](const Scrape::Labels& labels) {
    return Scrape(format_metrics({.node = "here", .usage = quotas.usage()})).sum("user_memory_bytes", labels);
  };
  EXPECT_EQ(held({{"gpu", "GPU-a"}}), 103);
  EXPECT_EQ(held({{"uid", "7"}, {"memory", "gpu"}}), 120);
  second.reset();
  EXPECT_TRUE(std::isnan(held({{"gpu", "GPU-b"}})));
}

TEST(Exposition, TheManualListsEveryMetricAndTheRulesAndDashboardUseNoOther) {
  MetricsSnapshot snapshot{
      .node = "here", .certificate_expiry = MetricsSnapshot::Time(), .peers_up = {{"there", true}}};
  snapshot.peer_flows["there"] = {};
  snapshot.nics.resize(1);
  snapshot.jobs.resize(1);
  snapshot.usage = {.users = {{0, {}}}, .limits_for_each = {.gpu_memory = 1}};
  std::set<std::string> names{"farheap_completion_latency_seconds_bucket"};
  const std::string manual = read_file(FARHEAP_SOURCE "/docs/metrics.md");
  std::istringstream words(format_metrics(snapshot));
  for (std::string word; words >> word;) {
    if (word != "TYPE" || !(words >> word)) continue;
    names.insert(word);
    EXPECT_NE(manual.find(cat('`', word, '`')), std::string::npos) << word;
  }
  for (const char* file : {"/deploy/prometheus/rules.yml", "/deploy/grafana/farheap.json"}) {
    const std::string text = read_file(cat(FARHEAP_SOURCE, file));
    ASSERT_FALSE(text.empty());
    for (std::size_t at = 0; (at = text.find("farheap_", at)) != std::string::npos; ++at) {
      const std::string name = text.substr(at, text.find_first_of("{[()], \n", at) - at);
      EXPECT_TRUE(names.contains(name)) << file << " has " << name;
    }
  }
}

MetricsSnapshot snapshot_of(const Statistics& statistics) {
  MetricsSnapshot snapshot{.nics = {{}}};
  statistics.add_to(snapshot);
  return snapshot;
}

TEST(Statistics, APeersCountsLastWhileAJobHasItAndAWhileLonger) {
  Statistics statistics(true, 2, 1);
  daemon::JobLayout layout{.workers = {{"here", {Incarnation{1}, 0}},
                                       {"here", {Incarnation{1}, 1}},
                                       {"there", {Incarnation{2}, 0}}}};
  for (layout.own_index = 0; layout.own_index < 2; ++layout.own_index) {
    layout.stats = statistics.stats_for(layout);
    for (const std::size_t worker : {1, 2}) layout.stats.count(0, worker, {.sent_bytes = 10});
  }
  const Clock::time_point later = Clock::now() + 2 * Statistics::kRetention;
  statistics.tick({}, later);
  layout.stats = {};
  statistics.tick({}, later + Statistics::kRetention / 2);
  ASSERT_EQ(snapshot_of(statistics).peer_flows.size(), 1);
  EXPECT_EQ(snapshot_of(statistics).peer_flows.at("there").sent_bytes, 20);
  statistics.tick({}, later + 2 * Statistics::kRetention);
  EXPECT_TRUE(snapshot_of(statistics).peer_flows.empty());
  EXPECT_EQ(snapshot_of(statistics).nics[0].flow.sent_bytes, 40);
}

TEST(Statistics, APeerIsDownOnceItFailsACallOrLeavesTheRegistry) {
  Statistics statistics(true, 1, 1);
  Clock::time_point now = Clock::now();
  const auto state_if_listed_as = [&](std::uint64_t incarnation) -> std::optional<bool> {
    wire::Members members;
    if (incarnation != 0) {
      wire::Node& node = *members.add_nodes();
      node.set_name("there");
      node.set_address("there:1");
      node.set_incarnation(incarnation);
    }
    statistics.tick(members, now);
    const MetricsSnapshot snapshot = snapshot_of(statistics);
    return snapshot.peers_up.empty() ? std::nullopt : std::optional(snapshot.peers_up.at("there"));
  };
  EXPECT_EQ(state_if_listed_as(1), std::nullopt) << "it has never been called";
  statistics.on_peer_event({"there:1", Incarnation{1}}, now);
  EXPECT_EQ(state_if_listed_as(1), true);
  now += 2 * Statistics::kRetention;
  EXPECT_EQ(state_if_listed_as(1), true);
  statistics.on_peer_event({"there:1", {}}, now);
  EXPECT_EQ(state_if_listed_as(1), false) << "though the registry reaches it";
  EXPECT_EQ(state_if_listed_as(2), true) << "it has restarted";
  EXPECT_EQ(state_if_listed_as(0), false);
  EXPECT_EQ(state_if_listed_as(2), true);
  EXPECT_EQ(state_if_listed_as(0), false);
  now += 2 * Statistics::kRetention;
  EXPECT_EQ(state_if_listed_as(0), std::nullopt);
}

TEST(LatencySampler, TimesTheOperationThatItPickedAndFewOthers) {
  const daemon::JobStats stats{std::make_shared<daemon::WorkerStats>(0)};
  const auto timed = [&] {
    std::uint64_t count = 0;
    for (const daemon::Counter64& bucket : stats.worker->latencies[0].buckets) count += bucket;
    return count;
  };
  daemon::LatencySampler watch(stats, false);
  for (const std::uint64_t ticket : {0, 1}) watch.submit(ticket);
  watch.finish(1, 0);  // it passes the first
  watch.finish(0, 1);
  watch.retire(0);
  EXPECT_EQ(timed(), 0);
  watch.retire(1);
  EXPECT_EQ(timed(), 1);

  constexpr std::uint64_t kOperations = 256'000;
  for (std::uint64_t i = 2; i < kOperations; ++i) {
    watch.submit(i);
    watch.finish(i, i);
    watch.retire(i);
  }
  EXPECT_GE(timed(), kOperations / 256);
  EXPECT_LE(timed(), kOperations / 64);
}

/// Its loop runs only when the test says so.
struct ServerRig {
  ServerRig(const std::string& host, Duration timeout) : port(host + ":0"), address(port.address.text()) {
    server.emplace(loop, std::move(port), timeout, [this] {
      for (const std::clock_t start = std::clock(); (std::clock() - start) * 1us < snapshot_cost;) continue;
      return MetricsSnapshot{.node = cat(++snapshots)};
    });
  }

  /// Runs the loop until `target` is served.
  Response get_while_running(const std::string& target) {
    Response response;
    std::atomic<bool> is_done = false;
    const std::jthread client([&] {
      EXPECT_TRUE(eventually([&] { return (response = http_get(address, target)).status == 200; }));
      is_done = true;
    });
    loop.run(1ms, [&] { is_done ? loop.stop() : server->tick({true}); });
    return response;
  }

  daemon::EventLoop loop;
  daemon::HttpPort port;
  std::string address;
  int snapshots = 0;
  Duration snapshot_cost{};  ///< in CPU time
  std::optional<daemon::MetricsServer> server;
};

TEST(MetricsServer, ALoopThatHangsFailsEveryProbeUntilItGoesOn) {
  ServerRig rig("127.0.0.1", 100ms);
  for (int i = 0; i < 3; ++i) EXPECT_EQ(http_get(rig.address, "/metrics").status, 503);
  for (const char* target : {"/healthz", "/readyz"}) {
    const Response response = http_get(rig.address, target);
    EXPECT_EQ(response.status, 503);
    expect_words(response.body, {"the event loop has been silent"});
  }
  rig.get_while_running("/healthz");
  EXPECT_EQ(rig.snapshots, 1) << "the scrapes must not pile up";
  const Response scrape = rig.get_while_running("/metrics");
  expect_words(scrape.head, {"version=0.0.4"});
  EXPECT_TRUE(Scrape(scrape.body).series("build_info", {{"node", "1"}}).empty()) << "that snapshot is stale";
}

TEST(MetricsServer, ClientsThatNeverFinishMakeRoomForOthers) {
  ServerRig rig("127.0.0.1", 1h);
  std::vector<Descriptor> slow;
  for (unsigned i = 0; i < 5 * daemon::HttpServer::kMaxConnections; ++i) {
    const std::string_view start = "GET /metrics HTTP/1.1\r\nHost";
    send(slow.emplace_back(connect_to(rig.address)).get(), start.data(), start.size(), MSG_NOSIGNAL);
  }
  EXPECT_EQ(http_get(rig.address, "/healthz").status, 200);
  const auto is_closed = [](const Descriptor& client, int flags) {
    char byte = 0;
    return recv(client.get(), &byte, 1, flags) == 0 || errno != EAGAIN;
  };
  EXPECT_TRUE(is_closed(slow[slow.size() - daemon::HttpServer::kMaxConnections], 0));
  EXPECT_FALSE(is_closed(slow.back(), MSG_DONTWAIT)) << "it must not have taken a timeout";
}

TEST(MetricsServer, AFloodOfScrapesGetsLittleOfTheLoop) {
  ServerRig rig("127.0.0.1", 1h);
  rig.snapshot_cost = 10ms;
  const Clock::time_point start = Clock::now();
  for (int i = 0; i < 30; ++i) rig.get_while_running("/metrics");
  EXPECT_LE((rig.snapshots - 1) * rig.snapshot_cost * 15, Clock::now() - start) << rig.snapshots;
}

TEST(MetricsServer, OtherRequestsAreRefused) {
  const ServerRig rig(daemon::find_local_address("::1") ? "[::1]" : "127.0.0.1", 1h);
  EXPECT_EQ(http_get(rig.address, "/healthz?verbose").body, "ok\n");
  EXPECT_EQ(http_get(rig.address, "/readyz").body, "starting\n");
  EXPECT_EQ(send_request(rig.address, "HEAD /healthz HTTP/1.0\r\n\r\n").status, 200);
  EXPECT_EQ(send_request(rig.address, "POST /metrics HTTP/1.0\r\nContent-Length: 9999999\r\n\r\n").status,
            405);
  EXPECT_EQ(http_get(rig.address, "/").status, 404);
  EXPECT_NE(http_get(rig.address, "/healthz?" + std::string(100'000, 'a')).status, 200);
  EXPECT_EQ(http_get(rig.address, "/healthz").status, 200);
}

}  // namespace
}  // namespace farheap::testing
