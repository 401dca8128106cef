// The mixture-of-experts and breadth-first search examples, launched as a user would.
#include <bit>

#include "tests/harness/cluster.hpp"
#include "tests/harness/programs.hpp"

namespace farheap::testing {
namespace {

using namespace std::string_literals;
using Arguments = std::vector<std::string>;

struct Placement {
  int ranks;
  int nodes;
  std::string memory = "host";
};

Outcome launch(const std::string& example, const Placement& placement, const Arguments& arguments) {
  Arguments command{"farheap", "run", "-n", cat(placement.ranks), "--nodes", cat(placement.nodes), "--"};
  command.insert(command.end(), {cli::sibling_program(example), "--memory", placement.memory});
  command.insert(command.end(), arguments.begin(), arguments.end());
  return run_program(command);
}

/// Returns what it printed.
std::string expect_checked(const std::string& example, const Placement& placement,
                           const Arguments& arguments) {
  const Outcome outcome = launch(example, placement, arguments);
  EXPECT_EQ(outcome.code, 0);
  EXPECT_EQ(outcome.err, "");
  expect_words(outcome.out, {placement.memory == "gpu" ? "GPU memory\n" : "host memory\n"});
  const std::size_t last_line = outcome.out.rfind('\n', outcome.out.size() - 2) + 1;
  EXPECT_TRUE(outcome.out.substr(last_line).starts_with("checked ")) << outcome.out;
  return outcome.out;
}

void expect_refusal(const Outcome& outcome, const Arguments& words) {
  EXPECT_EQ(outcome.code, 1);
  EXPECT_EQ(outcome.out.find("checked"), std::string::npos);
  expect_words(outcome.err, words);
}

std::string level_lines(const std::vector<int>& sizes) {
  std::string lines = "\n";
  for (std::size_t level = 0; level < sizes.size(); ++level)
    lines += cat("level ", level, ": ", sizes[level], "\n");
  return lines + "searched in";
}

std::ostream& operator<<(std::ostream& out, const Placement& placement) {
  return out << (placement.memory == "gpu" ? "Gpu" : "Host") << placement.ranks << "RanksOn"
             << placement.nodes << "Nodes";
}

class Examples : public ::testing::TestWithParam<Placement> {
 protected:
  void SetUp() override {
    if (GetParam().memory == "gpu" && !kHasKernels) GTEST_SKIP() << "built without the CUDA Toolkit";
  }
};

std::string label_placement(const ::testing::TestParamInfo<Placement>& test) {
  return label_parameter("Examples", ::testing::PrintToString(test.param),
                         test.param.memory == "gpu" ? Label::kernels : Label::none);
}

INSTANTIATE_TEST_SUITE_P(On, Examples,
                         ::testing::Values(Placement{1, 1}, Placement{4, 1}, Placement{4, 2}, Placement{3, 3},
                                           Placement{1, 1, "gpu"}, Placement{4, 1, "gpu"},
                                           Placement{4, 2, "gpu"}, Placement{3, 3, "gpu"}),
                         label_placement);

// The checksum comes from a separate serial model of the layer. Neither 3 nor 4 divides the experts.
TEST_P(Examples, MoeGivesTheSameBitsHoweverTheTokensAreSharedOut) {
  const Arguments arguments{"--tokens", cat(12 / GetParam().ranks), "--experts", "13", "--rounds", "3"};
  expect_words(expect_checked("farheap-moe", GetParam(), arguments),
               {"round 3 of 3: ", "checked 36 tokens bit for bit, checksum 20d157cf2572aeed\n"});
}

// A corner's distance from another is the number of bits in which they differ, so the levels are a row of
// Pascal's triangle, and several ranks race for nearly every vertex.
TEST_P(Examples, BfsFindsTheLevelsOfAHypercube) {
  constexpr unsigned kSource = 0b1011001;
  const auto id = [](unsigned corner) { return std::uint64_t{corner} * corner << 44U; };
  std::string edges = "1 2\n";  // out of reach
  std::string levels;
  for (unsigned corner = 0; corner < 1024; ++corner) {
    for (unsigned bit = 1; bit < 1024; bit *= 2) {
      if ((corner & bit) != 0) edges += cat(id(corner), " ", id(corner ^ bit), "\n");
    }
    levels += cat(id(corner), "\t", std::popcount(corner ^ kSource), "\n");
  }
  const Scratch scratch;
  const Arguments arguments{scratch.write("cube", edges), "--source", cat(id(kSource)), "--output",
                            scratch.path("levels")};
  expect_words(expect_checked("farheap-bfs", GetParam(), arguments),
               {"1026 vertices, 5121 edges", level_lines({1, 10, 45, 120, 210, 252, 210, 120, 45, 10, 1}),
                "1024 of 1026 vertices reached"});
  EXPECT_EQ(read_file(scratch.path("levels")), levels);
}

TEST(Moe, RunsWithRanksThatHaveNoExpert) {
  expect_checked("farheap-moe", {9, 2}, {"--tokens=1", "--experts=8", "--rounds=2"});
}

TEST(Moe, GrowsItsInboxesWhenALaterRoundIsHeavier) {
  expect_checked("farheap-moe", {4, 2}, {"--tokens=1", "--rounds=20"});
}

TEST(Moe, RefusesBadFlags) {
  expect_refusal(run_program({"farheap-moe", "--experts", "7"}), {"--experts takes a whole number from 8"});
  expect_refusal(run_program({"farheap-moe", "--tokens=0"}), {"--tokens takes a whole number from 1"});
  expect_refusal(run_program({"farheap-moe", "--memory", "disk"}), {"usage: farheap-moe"});
}

TEST(Bfs, TakesAVertexWithMoreNeighboursThanItClaimsAtOnce) {
  std::string edges = "9000 9001\n";
  for (int leaf = 1; leaf <= 9000; ++leaf) edges += cat("0 ", leaf, "\n");
  const Scratch scratch;
  expect_words(expect_checked("farheap-bfs", {3, 2}, {scratch.write("star", edges)}),
               {level_lines({1, 9000, 1})});
}

TEST(Bfs, TakesFewerVerticesThanRanks) {
  const Scratch scratch;
  expect_words(expect_checked("farheap-bfs", {4, 2}, {scratch.write("loop", "7 7")}),
               {"1 vertices, 0 edges, source 7", level_lines({1})});
}

TEST(Bfs, ReadsEdgeListsAsPeopleWriteThem) {
  const Scratch scratch;
  const std::string edges = scratch.write("edges",
                                          "\xef\xbb\xbf# Undirected graph; caf\xc3\xa9\r\n"
                                          "% FromNodeId\tToNodeId\n"
                                          "\n"
                                          " \t\r\n"
                                          "5\t10\r\n"
                                          "  10   5  \n"
                                          "5 5\n"
                                          "5,20\r"
                                          "10 , 18446744073709551615, -1.5e3\n"
                                          "20\t18446744073709551615\t+2\n"
                                          "\"20\",\"10\",\n"
                                          ",,\n"
                                          "  # indented\n"
                                          "18446744073709551615 0030");
  expect_words(expect_checked("farheap-bfs", {1, 1}, {edges, "--output", scratch.path("levels")}),
               {"5 vertices, 6 edges, source 5", level_lines({1, 2, 1, 1})});
  EXPECT_EQ(read_file(scratch.path("levels")), "5\t0\n10\t1\n20\t1\n30\t3\n18446744073709551615\t2\n");
}

TEST(Bfs, RefusesWhatIsNoEdgeListWithThePlaceTheCauseAndTheFix) {
  const std::vector<std::pair<std::string, Arguments>> cases{
      {"", {"has no edges; list one"}},
      {"# nothing\n\n", {"has no edges"}},
      {"0 1\r\n\r\n1 -2\r\n", {"line 3: '-2' is negative; number vertices from 0"}},
      {"source,target\n0,1\n", {"line 1: 'source' is not a vertex id", "start a heading with #"}},
      {"0 1.5\n", {"line 1: '1.5' is not a vertex id"}},
      {"0 \x1b[2J\xff\n", {R"(line 1: '\x1b[2J\xff' is not a vertex id)"}},
      {"0 18446744073709551616\n", {"does not fit in 64 bits; use ids up to 18446744073709551615"}},
      {"0 1\n2\n", {"line 2: '2' has 1 column; give two"}},
      {"0 1 2 3\n", {"line 1: '0 1 2 3' has 4 columns"}},
      {"0 1 heavy\n", {"line 1: 'heavy' is not a weight"}},
      {"0,,1\n", {"line 1: a vertex id is missing"}},
      {"0\t1\t5\n2\t\t5\n", {"line 2: a vertex id is missing"}},
      {"0,1\n#N/A,2\n", {"line 2: '#N/A' is not a vertex id"}},
      {"1,000 2\n", {"line 1: '1,000 2' has both commas and blanks"}},
      {"0;1\n", {"line 1: '0;1' has an unknown separator"}},
      {"\xff\xfe\x30\0 \0\x31\0"s, {"line 1: this is UTF-16", "as UTF-8"}},
      {"\0\x30\0 \0\x31"s, {"line 1: this is UTF-16"}},
      {"\x1f\x8b\x08\0"s, {"gzip", "gunzip"}},
      {"%%MatrixMarket matrix coordinate pattern general\n2 3 1\n1 2\n", {"line 1: this is a Matrix Market"}},
      {"0 1\n" + std::string(100000, '1'), {"line 2: it is longer than 4096 bytes"}}};
  const Scratch scratch;
  for (const auto& [contents, words] : cases) {
    SCOPED_TRACE(quote(contents));
    const Outcome outcome = launch("farheap-bfs", {1, 1}, {scratch.write("edges", contents)});
    expect_refusal(outcome, words);
    expect_words(outcome.err, {scratch.path("edges")});
  }
}

TEST(Bfs, RefusesBadArgumentsOnce) {
  const Scratch scratch;
  const std::string edges = scratch.write("edges", "3 4\n");
  const auto bfs = [](const Arguments& arguments) { return launch("farheap-bfs", {3, 1}, arguments); };
  const Outcome missing = bfs({scratch.path("no\nfile")});
  expect_refusal(missing, {"cannot read", R"(no\x0afile': No such file)"});
  EXPECT_EQ(missing.err.find("farheap-bfs:"), missing.err.rfind("farheap-bfs:")) << missing.err;
  expect_refusal(bfs({scratch.path(".")}), {"cannot read", "Is a directory"});
  expect_refusal(bfs({edges, "--source", "5"}),
                 {edges, "has no vertex 5; give --source one of its ids, such as 3"});
  expect_refusal(bfs({edges, "--output", scratch.path("no/levels")}), {"cannot write", "No such file"});
  expect_refusal(run_program({"farheap-bfs", edges, "--output", edges}), {"--output would overwrite"});
  expect_refusal(run_program({"farheap-bfs", edges, "--source", "-1"}), {"--source takes a whole number"});
  expect_refusal(run_program({"farheap-bfs"}), {"usage: farheap-bfs EDGE_LIST"});
}

}  // namespace
}  // namespace farheap::testing
