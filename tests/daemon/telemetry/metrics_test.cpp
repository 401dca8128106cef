// What real daemons say at /metrics, /healthz and /readyz about real jobs.
#include "common/units.hpp"
#include "tests/daemon/telemetry/watched_cluster.hpp"

namespace farheap::testing {
namespace {

constexpr int kSmallPuts = 2000;
constexpr int kBulkPuts = 9;
constexpr std::size_t kBulkBytes = 3 * kMiB;
constexpr std::size_t kStagedBytes = 100'000;
constexpr std::size_t kGotBytes = kMiB + 24;
constexpr double kAllOperations = kSmallPuts + kBulkPuts + 2;
constexpr double kAllPutBytes = sizeof(std::uint64_t) * kSmallPuts + kBulkPuts * kBulkBytes + kStagedBytes;

void send_every_kind(const Job& job, char* heap, int target) {
  for (std::uint64_t i = 0; i < kSmallPuts; ++i)
    job.put(reinterpret_cast<std::uint64_t*>(heap), &i, 1, target);
  for (int i = 0; i < kBulkPuts; ++i) job.put(heap, heap, kBulkBytes, target);
  job.put(heap, std::vector<char>(kStagedBytes).data(), kStagedBytes, target);
  job.get(heap, heap, kGotBytes, target);
  job.quiet();
}

/// Two ranks that allocate, and then stay until the mark "leave". In between rank 0 sends every kind of
/// operation to rank 1, once the mark "send" is set.
std::deque<cli::Process> start_sender(const Cluster& cluster, const Marks& marks, Memory memory) {
  return cluster.start(2, [&](const Options& options) {
    Job job = join(options);
    const auto heap = job.allocate<char>(kBulkBytes, memory, 8);
    job.quiet();
    marks.set(cat("allocated ", job.rank()));
    marks.await("send");
    if (job.rank() == 0) send_every_kind(job, heap.data(), 1);
    marks.set(cat("sent ", job.rank()));
    marks.await("leave");
    job.leave();
  });
}

class Counts : public ::testing::TestWithParam<std::tuple<std::string, std::string>> {};

TEST_P(Counts, AreWhatTheJobSentAndOutlastItOnlyForTheNode) {
  const auto& [transport, bulk] = GetParam();
  const WatchedCluster cluster(2, {"--transport=" + transport, "--bulk=" + bulk});
  const Marks marks;
  auto ranks = start_sender(cluster, marks, Memory::host);
  for (const char* mark : {"allocated 0", "allocated 1"}) marks.await(mark);
  const Scrape before =
      cluster.scrape_when(0, "job_ranks", {{"job_name", "test"}, {"uid", cat(getuid())}}, 1);
  marks.set("send");
  marks.await("sent 0");
  const Scrape origin =
      cluster.scrape_when(0, "nic_operations_total", {}, before.sum("nic_operations_total") + kAllOperations);
  const auto growth = [&](const std::string& name, const Scrape::Labels& labels = {}) {
    return origin.sum(name, labels) - before.sum(name, labels);
  };

  for (const std::string scope : {"", "job_"}) {
    EXPECT_EQ(growth(scope + "operations_total"), kAllOperations);
    EXPECT_EQ(growth(scope + "data_bytes_total", {{"operation", "put"}}), kAllPutBytes);
    EXPECT_EQ(growth(scope + "data_bytes_total", {{"operation", "get"}}), kGotBytes);
    EXPECT_EQ(growth(scope + "gpu_bytes_total"), 0);
  }
  EXPECT_EQ(growth("peer_operations_total", {{"peer", "node-1"}}), kAllOperations);
  for (const auto& [direction, data] : {std::pair("sent", kAllPutBytes), {"received", kGotBytes}}) {
    const double bytes = growth("nic_bytes_total", {{"transport", transport}, {"direction", direction}});
    EXPECT_GT(bytes, data);
    EXPECT_LT(bytes, data + 256 * kAllOperations) << "more than headers";
    EXPECT_EQ(growth("peer_bytes_total", {{"peer", "node-1"}, {"direction", direction}}), bytes);
  }
  for (const auto& [here, there] : {std::pair("sent", "received"), {"received", "sent"}}) {
    cluster.scrape_when(1, "peer_bytes_total", {{"peer", "node-0"}, {"direction", there}},
                        origin.sum("nic_bytes_total", {{"direction", here}}));
  }
  EXPECT_GE(origin.sum("completion_latency_seconds_count", {{"size", "small"}}), 1);
  EXPECT_LT(origin.sum("completion_latency_seconds_count", {{"size", "small"}}), kSmallPuts / 10);
  EXPECT_GE(origin.sum("completion_latency_seconds_count", {{"size", "bulk"}}), 1);
  EXPECT_GT(origin.sum("completion_latency_seconds_sum"), 0);
  EXPECT_GE(origin.sum("job_heap_bytes", {{"memory", "host"}}), kBulkBytes);
  EXPECT_GT(origin.sum("user_memory_bytes", {{"uid", cat(getuid())}}), origin.sum("job_heap_bytes"));

  marks.set("leave");
  expect_success(ranks);
  const Scrape after = cluster.scrape_when(0, "host_memory_bytes", {}, 0);
  EXPECT_EQ(after.text().find("farheap_job_"), std::string::npos);
  EXPECT_TRUE(after.series("user_memory_bytes").empty());
  EXPECT_GE(after.sum("data_bytes_total"), kAllPutBytes + kGotBytes);
  EXPECT_EQ(after.sum("failed_jobs_total"), 0);
}

INSTANTIATE_TEST_SUITE_P(Over, Counts,
                         ::testing::Values(std::tuple("libfabric", "messages"),
                                           std::tuple("libfabric", "rma"), std::tuple("ucx", "messages")));

TEST(Metrics, TheDirectPathIsNotCounted) {
  const WatchedCluster cluster(1);
  cluster.run(2, [](Job& job) {
    const auto heap = job.allocate<char>(kBulkBytes, Memory::host, 8);
    if (job.rank() == 0) send_every_kind(job, heap.data(), 1);
  });
  const Scrape scrape = cluster.scrape_when(0, "jobs", {}, 0);
  EXPECT_EQ(scrape.sum("data_bytes_total"), 0);
  EXPECT_TRUE(scrape.series("nic_up").empty());
}

GPU_TEST(Metrics, GpuMemoryIsCountedByGpuAndAsStaged) {
  const WatchedCluster cluster(2, {"--bulk=messages"});
  const Marks marks;
  marks.set("send");
  auto ranks = start_sender(cluster, marks, Memory::gpu);
  const Scrape target = cluster.scrape_when(1, [](const Scrape& scrape) {
    return scrape.sum("job_gpu_bytes_total", {{"via", "staging"}}) >= kAllPutBytes + kGotBytes;
  });
  EXPECT_EQ(target.sum("gpu_bytes_total", {{"via", "gpudirect"}}), 0);
  EXPECT_GE(target.sum("user_memory_bytes", {{"memory", "gpu"}}), kBulkBytes);
  for (const Scrape::Labels& labels : target.series("user_memory_bytes", {{"memory", "gpu"}}))
    expect_words(labels.at("gpu"), {"GPU-"});
  marks.set("leave");
  expect_success(ranks);
}

TEST(Metrics, ATargetThatTakesNothingShowsAsAFullRingAndDeferredCommands) {
  WatchedCluster cluster(2, {"--heartbeat-limit=10min"});
  const Marks marks;
  auto ranks = cluster.start(2, [&](const Options& options) {
    Job job = join(options);
    const std::vector<char> own(32 * kMiB);
    const auto heap = job.allocate<char>(own.size(), Memory::host);
    job.barrier();
    marks.set(cat("allocated ", job.rank()));
    marks.await("send");
    if (job.rank() == 0) job.put(heap.data(), own.data(), own.size(), 1);
    job.barrier();
    marks.await("leave");
    job.leave();
  });
  for (const char* mark : {"allocated 0", "allocated 1"}) marks.await(mark);
  freeze(cluster.daemon(1).id());
  marks.set("send");
  cluster.scrape_when(0, [](const Scrape& scrape) {
    return scrape.sum("job_full_rings") == 1 && scrape.sum("job_ring_depth") >= 960 &&
           scrape.sum("job_deferred_commands_total") > 0;
  });
  cluster.daemon(1).signal(SIGCONT);
  cluster.scrape_when(0, [](const Scrape& scrape) {
    return scrape.sum("job_data_bytes_total") >= 32 * kMiB && scrape.sum("job_ring_depth") == 0 &&
           scrape.sum("job_full_rings") == 0;
  });
  marks.set("leave");
  expect_success(ranks);
}

TEST(Metrics, AFailureHasItsCauseWhereItWasNoticed) {
  WatchedCluster cluster(2, {"--user-pinned-memory=64MiB"});
  const auto run_until_failure = [&](const std::function<void(Job&)>& last_rank) {
    const Marks marks;
    auto ranks = cluster.start(2, [&](const Options& options) {
      Job job = join(options);
      job.rank() == 0 ? marks.set("joined") : marks.await("joined");
      if (job.rank() == 1) last_rank(job);
      EXPECT_TRUE(eventually([&] { return farheap_check(job.handle()) != FARHEAP_OK; }));
    });
    expect_success(ranks);
  };
  run_until_failure([](Job&) { _exit(0); });
  cluster.scrape_when(1, "failed_jobs_total", {{"cause", "rank_died"}}, 1);
  run_until_failure([](Job& job) { job.abandon("on purpose"); });
  cluster.scrape_when(1, "failed_jobs_total", {{"cause", "rank_error"}}, 1);
  cluster.scrape_when(0, "failed_jobs_total", {{"cause", "remote"}}, 2);

  cluster.run(1, [](Job& job) {
    expect_error(FARHEAP_EXHAUSTED, {"user_pinned_memory"}, [&] { job.allocate<char>(kGiB, Memory::host); });
  });
  const Scrape refused = cluster.scrape_when(0, "refused_requests_total", {{"cause", "exhausted"}}, 1);
  EXPECT_EQ(refused.sum("user_memory_limit_bytes"), 64 * kMiB);
  EXPECT_EQ(refused.sum("failed_jobs_total"), 2);

  cluster.scrape_when(0, "peer_up", {{"peer", "node-1"}}, 1);
  run_until_failure([&](Job&) { cluster.daemon(1).signal(SIGKILL); });
  cluster.end_daemon(1, SIGKILL);
  const Scrape bereft = cluster.scrape_when(0, "failed_jobs_total", {}, 3);
  EXPECT_EQ(bereft.sum("failed_jobs_total", {{"cause", "node_lost"}}) +
                bereft.sum("failed_jobs_total", {{"cause", "link_or_gpu"}}),
            1);
  cluster.scrape_when(0, "peer_up", {{"peer", "node-1"}}, 0);
  cluster.revive(1);
  cluster.scrape_when(0, "peer_up", {{"peer", "node-1"}}, 1);
}

TEST(Metrics, AJobIsPausedThroughARestartAndKeepsItsLabels) {
  WatchedCluster cluster(2, {"--restart-grace=10min"});
  const Marks marks;
  marks.set("send");
  auto ranks = start_sender(cluster, marks, Memory::host);
  for (const char* mark : {"sent 0", "sent 1"}) marks.await(mark);
  const auto series = cluster.scrape_when(1, "job_paused", {}, 0).series("job_paused");

  cluster.end_daemon(1);
  const Scrape waiting = cluster.scrape_when(0, "job_paused", {{"run", series.at(0).at("run")}}, 1);
  EXPECT_EQ(waiting.sum("jobs", {{"state", "paused"}}), 1);
  cluster.revive(1);
  EXPECT_EQ(cluster.scrape_when(1, "job_paused", {}, 0).series("job_paused"), series);
  marks.set("leave");
  expect_success(ranks);
}

TEST(Probes, ADaemonIsReadyWhileTheRegistryListsIt) {
  WatchedCluster cluster(2);
  const auto await_status = [&](int node, const std::string& target, int status, const std::string& word) {
    Response response;
    EXPECT_TRUE(eventually([&] {
      response = cluster.get(node, target);
      return response.status == status && response.body.find(word) != std::string::npos;
    })) << target
        << response.body;
  };
  for (const int node : {0, 1}) await_status(node, "/readyz", 200, "ok");
  cluster.scrape_when(1, "cluster_nodes", {}, 2);

  cluster.end_daemon(0);
  await_status(1, "/readyz", 503, "the registry at");
  await_status(1, "/healthz", 200, "ok");
  cluster.scrape_when(1, "registry_up", {}, 0);
  cluster.revive(0);
  await_status(1, "/readyz", 200, "ok");
  cluster.scrape_when(1, "registry_up", {}, 1);
}

TEST(Metrics, ACertificatesEndIsShown) {
  const Scratch scratch;
  ASSERT_EQ(run_program({"farheap", "certs", scratch.path("certs"), "--days=3", "a"}).code, 0);
  const WatchedCluster cluster(1, {"--listen=127.0.0.1:0", "--tls-dir=" + scratch.path("certs/a")});
  const Scrape scrape = cluster.scrape_when(0, "build_info", {}, 1);
  EXPECT_NEAR(scrape.sum("certificate_expiry_timestamp_seconds") - scrape.sum("start_time_seconds"),
              3 * 86400, 3600);
}

TEST(Metrics, AnAddressThatCannotBeHadIsNamedWithTheFix) {
  const WatchedCluster cluster(1);
  const Scratch scratch;
  const auto expect_refusal = [&](const std::string& address, int code,
                                  const std::vector<std::string>& words) {
    const Outcome outcome =
        run_program({"farheapd", "--socket", scratch.path("socket"), "--metrics", address});
    EXPECT_EQ(outcome.code, code);
    expect_words(outcome.err, words);
  };
  expect_refusal(cluster.metrics_address(0), 1, {cluster.metrics_address(0), "in use", "choose another"});
  expect_refusal("9480", 2, {"--metrics: '9480' is not HOST:PORT"});
}

}  // namespace
}  // namespace farheap::testing
