// `farheap explain`, and the line that a rank logs.
#include <deque>

#include "common/environment.hpp"
#include "proto/daemon_connection.hpp"
#include "tests/harness/bytes.hpp"
#include "tests/harness/machines.hpp"
#include "tests/harness/traffic.hpp"

namespace farheap::testing {
namespace {

TEST(Explain, CountsWhatEachRankHasMovedWhileItRunsAndAfterwards) {
  const Cluster cluster(2, {"--bulk=rma", "--transport=ucx"});
  const auto expect_counts = [](const Json& job, int leave_notices) {
    ASSERT_EQ(job["ranks"].size(), 3);
    const Json& peers = job["ranks"][0]["peers"];
    ASSERT_EQ(peers.size(), 2);
    EXPECT_EQ(peers[0]["path"], "direct");
    EXPECT_EQ(peers[0]["operations"], 0);
    EXPECT_EQ(peers[1], Json({{"rank", 2},
                              {"path", "proxied"},
                              {"why_gpu_is_proxied", nullptr},
                              {"operations", 3 + leave_notices},
                              {"put_bytes", kMiB + 10000 + sizeof(std::uint64_t) * leave_notices},
                              {"got_bytes", 70000},
                              {"staged_bytes", 10000},
                              {"rma_bytes", kMiB + 70000}}));
    EXPECT_GT(sent_by(job["ranks"][0])["lo"], kMiB + 10000);
    EXPECT_EQ(job["ranks"][2]["node"], "node-1");
    EXPECT_EQ(job["ranks"][2]["host_bulk"], "RMA");
    EXPECT_GE(job["ranks"][2]["host_heap_bytes"], kMiB);
  };
  cluster.run(3, [&](Job& job) {
    const auto heap = job.allocate<Byte>(kMiB, Memory::host);
    if (job.rank() == 0) {
      for (const int peer : {1, 2}) job.put(heap.data(), heap.data(), kMiB, peer);
      job.put(heap.data(), Bytes(10000).data(), 10000, 2);
      job.get(heap.data(), heap.data(), 70000, 2);
      job.quiet();
      const Json running = explain(cluster, 1);
      EXPECT_EQ(running["state"], "running");
      expect_counts(running, 0);
    }
  });
  EXPECT_TRUE(eventually([&] { return explain(cluster)["state"] == "finished"; }));
  expect_counts(explain(cluster), 1);  // a rank that leaves puts a word to those that could wait for it
}

TEST(Explain, NamesTheCauseOfAFailureAndTheNodeThatCannotBeAsked) {
  Cluster cluster(2, {"--heartbeat-limit=2s"});
  auto ranks = cluster.start(2, [](const Options& options) { join(options).abandon("\x1b[2Jno luck"); });
  for (cli::Process& rank : ranks) rank.wait(kTestTimeout);
  cluster.kill_daemon(1);
  const Outcome outcome = run_program({"farheap", "explain", "test", "--socket", cluster.socket(0)});
  expect_words(outcome.out,
               {"failed", "gave up: \\x1b[2Jno luck", "missing: node node-1", "rank 0 on node node-0"});

  const Outcome unknown = run_program({"farheap", "explain", "tset", "--socket", cluster.socket(0)});
  EXPECT_EQ(unknown.code, 2);
  expect_words(unknown.err, {"'tset'", "one of 'test'"});
}

/// The rank is a bare connection, so that it can claim a GPU on a machine that has none.
TEST(Explain, WarnsOfARankThatIsPinnedFarFromItsGpu) {
  const Scratch scratch;
  const Cluster cluster(
      1, {"--topology-file",
          scratch.write("machine.xml", describe_machine(2, 1, 4, {{0, {"gpu"}}, {1, {"gpu"}}}))});
  std::deque<Descriptor> sockets;
  std::deque<DaemonConnection> ranks;
  for (const int rank : {0, 1}) {
    wire::Request request;
    wire::Join& join = *request.mutable_join();
    join.set_name("test");
    join.set_rank(rank);
    join.set_size(2);
    join.set_timeout_ns(Duration(kTestTimeout).count());
    join.mutable_affinity_hints()->set_gpu(cat("0000:1", rank, ":00.0"));
    join.mutable_affinity_hints()->set_cpus("\x03");
    ranks.emplace_back(sockets.emplace_back(create_packet_socket()), cluster.socket(0)).send(request);
  }
  wire::Reply reply;
  while (!reply.has_joined()) reply = ranks[1].receive().reply;
  expect_words(reply.placement().warning(), {"pinned to CPUs 0-1, far from its GPU", "pin it to CPUs 4-7"});

  const Json job = explain(cluster);
  EXPECT_EQ(job["ranks"][0]["warning"], nullptr);
  EXPECT_EQ(job["ranks"][1]["warning"], reply.placement().warning());
}

TEST(Explain, FollowsARunAndEachRankLogsItsLine) {
  const Outcome outcome =
      run_program({"farheap", "run", "-n", "2", "--nodes", "2", "--explain", "--",
                   cli::sibling_program("farheap-jacobi"), "--size", "64", "--iters", "2"},
                  {{"FARHEAP_LOG", "info"}});
  EXPECT_EQ(outcome.code, 0);
  expect_words(outcome.err, {"farheap: rank 1 ", "NIC lo (", "rank 1 on node node-1\n", "PEER", "proxied"});
}

/// With FARHEAP_TEST_GPUDIRECT set, the system's UCX or that of FARHEAP_UCX_LIBRARY must register GPU memory.
GPU_TEST(Explain, SaysWhetherGpuMemoryIsStagedAndWhy) {
  const auto after_a_put = [](const std::vector<std::string>& flags) {
    const Cluster cluster(2, flags);
    cluster.run(2, [](Job& job) {
      const auto heap = job.allocate<Byte>(8 * kMiB, Memory::gpu);
      write_plainly(heap.data(), noise(4 * kMiB, job.rank()));
      if (job.rank() == 0) job.put(heap.data() + 4 * kMiB, heap.data(), 4 * kMiB, 1);
      job.barrier();
      if (job.rank() == 1) expect_bytes(heap.data() + 4 * kMiB, noise(4 * kMiB, 0), "the put");
    });
    return explain(cluster)["ranks"];
  };
  for (const Json& rank : after_a_put({"--transport=ucx", "--bulk=rma", "--gpudirect=false"})) {
    EXPECT_EQ(rank["gpu_bulk"], "staged: the setting gpudirect is false");
    EXPECT_EQ(rank["gpu_staged_bytes"], 4 * kMiB);
    expect_words(rank["gpu"], {"0000:", "GPU-"});
  }
  for (const Json& rank : after_a_put({"--transport=ucx", "--bulk=rma"})) {
    const bool is_direct = rank["gpu_bulk"].get<std::string>().starts_with("GPUDirect");
    EXPECT_TRUE(is_direct || !variable("FARHEAP_TEST_GPUDIRECT")) << rank["gpu_bulk"];
    EXPECT_EQ(rank[is_direct ? "gpudirect_bytes" : "gpu_staged_bytes"], 4 * kMiB);
  }
}

}  // namespace
}  // namespace farheap::testing
