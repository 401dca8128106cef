// `farheap ping` and `farheap bench`, between daemons that are private and daemons that stand.
#include <nlohmann/json.hpp>

#include "tests/harness/netns_cluster.hpp"
#include "tests/tools/cli/console.hpp"

namespace farheap::testing {
namespace {

void expect_full_matrix(const Outcome& outcome, int nodes) {
  ASSERT_EQ(outcome.code, 0) << outcome.err;
  const auto results = nlohmann::json::parse(outcome.out);
  EXPECT_EQ(results["nodes"].size(), nodes);
  std::set<std::pair<int, int>> pairs;
  for (const auto& pair : results["pairs"]) {
    pairs.emplace(pair["from"], pair["to"]);
    EXPECT_GT(pair["latency_us"].get<double>(), 0);
    EXPECT_GT(pair["gigabytes_per_second"].get<double>(), 0);
    EXPECT_EQ(pair["wrong_bytes"], 0);
  }
  EXPECT_EQ(pairs.size(), nodes * (nodes - 1));
}

TEST(Ping, MeasuresEveryPairOfPrivateNodes) {
  expect_full_matrix(run_program({"farheap", "ping", "--nodes=3", "--size=300001", "--count=1", "--json"}),
                     3);
  expect_full_matrix(
      run_program({"farheap", "ping", "--nodes=2", "--transport=ucx", "--size=1", "--count=1", "--json"}), 2);
}

GPU_TEST(Ping, MovesGpuMemory) {
  expect_full_matrix(run_program({"farheap", "ping", "--nodes=2", "--memory=gpu", "--json"}), 2);
}

/// Each pass has its own pattern, so ranks that disagree on the count find other bytes than they expect.
TEST(Ping, NoticesWrongBytesUnderALauncher) {
  const Outcome outcome =
      run_program({"farheap", "run", "-n", "2", "--nodes", "2", "--", "sh", "-c",
                   R"("$0" ping --size=4K --count=$((1 + FARHEAP_RANK)))", cli::sibling_program("farheap")});
  EXPECT_EQ(outcome.code, 1);
  expect_words(outcome.out, {"DAMAGED", "bytes from node-0 to node-1 arrived wrong"});
}

TEST(Ping, SaysWhatToRunOnTheOtherNodeAndMeetsItThere) {
  SKIP_WITHOUT_NAMESPACES();
  const NetnsCluster netns(3);
  const Cluster cluster(3, {}, "farheapd", netns.hosting());
  for (const int node : {0, 2}) await_all_members(cluster, node);
  Console first({"farheap", "ping", "node-0", "--size", "1 M", "--count=1"},
                {{"FARHEAP_SOCKET", cluster.socket(2)}});
  first.await("Waiting for node-0.");
  first.await("farheap ping '--size=1 M' --count=1 node-0 node-2\r\n");
  const Outcome second = run_program(
      {"farheap", "ping", "--size=1 M", "--count=1", "node-2", "--json", "--socket", cluster.socket(0)});
  expect_full_matrix(second, 2);
  first.await("All data arrived intact");
  EXPECT_EQ(first.finish().code, 0);
  for (const int node : {0, 2}) EXPECT_GE(netns.bytes_sent(node, 0) + netns.bytes_sent(node, 1), 2 * kMiB);
}

TEST(Ping, RefusesNodesThatCannotMeet) {
  const Cluster cluster(3);
  const Cluster alone(1);
  await_all_members(cluster, 0);
  const auto expect_refusal = [](const Cluster& on, std::vector<std::string> command, int code,
                                 const std::string& word) {
    command.insert(command.begin(), "farheap");
    const Outcome outcome =
        run_program(command, {{"FARHEAP_SOCKET", on.socket(0)}, {"FARHEAP_JOIN_TIMEOUT", "100ms"}});
    EXPECT_EQ(outcome.code, code);
    expect_words(outcome.err, {word});
  };
  expect_refusal(cluster, {"ping", "node-7"}, 2, "not in the cluster; name any of node-0, node-1, node-2");
  expect_refusal(cluster, {"ping", "node-1", "node-1"}, 2, "named twice");
  expect_refusal(cluster, {"ping", "node-0"}, 2, "is this node");
  expect_refusal(cluster, {"bench", "node-1", "node-2"}, 2, "this is node node-0");
  expect_refusal(cluster, {"ping"}, 1, "ranks 1-2 of 3 did not join");
  expect_refusal(alone, {"ping"}, 1, "without --listen");
}

std::size_t occurrences(const std::string& text, const std::string& part) {
  std::size_t count = 0;
  for (std::size_t at = 0; (at = text.find(part, at)) != std::string::npos; ++at) ++count;
  return count;
}

TEST(Bench, RunsBetweenTwoNamedNodesWithAProgressBarAndAPlot) {
  const Cluster cluster(2);
  for (const int node : {0, 1}) await_all_members(cluster, node);
  const Scratch scratch;
  Console first({"farheap", "bench", "--tests", "round-trip,host", "--memory=host", "--sizes=64K,1M",
                 "--time=0", "node-0", "--plot", scratch.path("speed.svg"), "--socket", cluster.socket(1)});
  first.await(
      "farheap bench --tests=round-trip,host --memory=host --sizes=64K,1M --time=0 node-1 node-0\r\n");
  const Outcome second = run_program({"farheap", "bench", "--tests=round-trip,host", "--memory=host",
                                      "--sizes=64K,1M", "--time=0", "node-1", "node-0"},
                                     {{"FARHEAP_SOCKET", cluster.socket(0)}});
  EXPECT_EQ(second.code, 0) << second.err;
  EXPECT_EQ(second.out, "");
  first.await("From node node-1 to node node-0.");
  first.await("[############............] 3/4  round-trip, 64 KiB, host memory, proxied");
  EXPECT_EQ(first.finish().code, 0);

  const std::string picture = read_file(scratch.path("speed.svg"));
  expect_words(picture, {"<svg xmlns=", "Host memory, proxied path", "<title>get, host, 1 MiB: ", "</svg>"});
  EXPECT_EQ(occurrences(picture, "<polyline"), 3 + 2) << "a round trip has no bandwidth";
  EXPECT_EQ(occurrences(picture, "<circle"), 2 * (3 + 2));
}

}  // namespace
}  // namespace farheap::testing
