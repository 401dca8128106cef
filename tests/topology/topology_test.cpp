// Which NIC each GPU gets, on machines that hwloc describes.
#include <random>

#include "tests/harness/machines.hpp"
#include "tests/harness/traffic.hpp"
#include "topology/pairing.hpp"

namespace farheap::testing {
namespace {

using NicLists = std::vector<std::vector<std::string>>;

class Topo : public ::testing::Test {
 protected:
  void describe(int packages, int numa_nodes_each, const std::vector<Slot>& slots) {
    file_ = scratch_.write("machine.xml", describe_machine(packages, numa_nodes_each, 2, slots));
  }

  /// Two pairs of GPUs, each pair between two HCAs' NUMA nodes of its package, and so equally near to both.
  void describe_four_gpus_and_hcas(const std::string& first_hca = "mlx5_0") {
    describe(2, 4,
             {{0, {first_hca}},
              {1, {"gpu", "gpu"}},
              {2, {"mlx5_1"}},
              {4, {"mlx5_2", "eth0"}},
              {5, {"gpu", "gpu"}},
              {7, {"mlx5_3"}}});
  }

  /// By GPU.
  NicLists nics(std::vector<std::string> flags = {}) {
    flags.insert(flags.begin(), {"topo", file_});
    shown_ = ask(flags);
    NicLists found;
    for (const Json& gpu : shown_["gpus"]) found.push_back(gpu["nics"]);
    return found;
  }

  void expect_refusal(std::vector<std::string> flags, const std::vector<std::string>& words) const {
    flags.insert(flags.begin(), {"farheap", "topo", "--xml", file_});
    const Outcome outcome = run_program(flags);
    EXPECT_EQ(outcome.code, 2);
    expect_words(outcome.err, words);
  }

  Scratch scratch_;
  std::string file_;
  Json shown_;
};

TEST_F(Topo, FourGpusOverEightNumaNodesShareTheTwoOfFourHcasThatAreNearest) {
  describe(2, 4,
           {{0, {"mlx5_0"}},
            {1, {"gpu", "gpu"}},
            {2, {"mlx5_1"}},
            {3, {"gpu", "gpu"}},
            {4, {"mlx5_2"}},
            {6, {"mlx5_3"}}});
  EXPECT_EQ(
      nics(),
      (NicLists{{"mlx5_0", "mlx5_1"}, {"mlx5_1", "mlx5_0"}, {"mlx5_0", "mlx5_1"}, {"mlx5_1", "mlx5_0"}}));
  EXPECT_EQ(shown_["numa_nodes"].size(), 8);
  EXPECT_EQ(shown_["gpus"][2]["numa"], 3);
  expect_words(run_program({"farheap", "topo", file_}).out,
               {"0000:14:00.0  3     mlx5_0, mlx5_1  same CPU package; 2 tie", "used, by GPU 0, 1, 2, 3",
                "used, for host memory", "7     1        14-15"});
}

TEST_F(Topo, TwoGpusDoNotCrowdOneOfTwoEqualHcas) {
  describe_four_gpus_and_hcas();
  EXPECT_EQ(
      nics(),
      (NicLists{{"mlx5_0", "mlx5_1"}, {"mlx5_1", "mlx5_0"}, {"mlx5_2", "mlx5_3"}, {"mlx5_3", "mlx5_2"}}));
  EXPECT_EQ(shown_["nics"][0]["skipped"], "verbs is used, not tcp");
}

TEST_F(Topo, EightGpusTakeTheEfaDeviceOnTheirSwitch) {
  describe(2, 1,
           {{0, {"gpu", "gpu", "efa_0"}, true},
            {0, {"gpu", "efa_1", "gpu"}, true},
            {0, {"ens32"}},
            {1, {"efa_2", "gpu", "gpu"}, true},
            {1, {"gpu", "gpu", "efa_3"}, true}});
  EXPECT_EQ(
      nics(),
      (NicLists{{"efa_0"}, {"efa_0"}, {"efa_1"}, {"efa_1"}, {"efa_2"}, {"efa_2"}, {"efa_3"}, {"efa_3"}}));
  EXPECT_EQ(shown_["gpus"][0]["reason"], "same PCIe switch");
  EXPECT_EQ(shown_["nics"][0]["kind"], "efa");
}

TEST_F(Topo, OrTakeTurnsIfTheHypervisorHidesTheSwitches) {
  describe(2, 1,
           {{0, {"gpu", "gpu", "gpu", "gpu", "efa_0", "efa_1"}},
            {1, {"gpu", "gpu", "gpu", "gpu", "efa_2", "efa_3"}}});
  const NicLists found = nics();
  ASSERT_EQ(found.size(), 8);
  for (int gpu = 0; gpu < 8; ++gpu) {
    const int first = gpu / 4 * 2;
    EXPECT_EQ(found[gpu],
              (NicLists::value_type{cat("efa_", first + gpu % 2), cat("efa_", first + 1 - gpu % 2)}));
  }
}

TEST_F(Topo, ALinkThatIsDownIsSkippedAndNamed) {
  describe_four_gpus_and_hcas("!mlx5_0");
  EXPECT_EQ(nics()[0], NicLists::value_type{"mlx5_1"});
  expect_words(shown_["gpus"][0]["reason"], {"mlx5_0 is down"});
  EXPECT_EQ(nics({"--gpu-nics", "0=mlx5_0"})[0], NicLists::value_type{"mlx5_1"});

  describe(1, 1, {{0, {"gpu", "!mlx5_0", "eth0"}}});
  EXPECT_EQ(nics(), NicLists{{"eth0"}});
}

TEST_F(Topo, SettingsOverride) {
  describe_four_gpus_and_hcas();
  EXPECT_EQ(nics({"--interface", "mlx5_0:1, mlx5_3"}),
            (NicLists{{"mlx5_0"}, {"mlx5_0"}, {"mlx5_3"}, {"mlx5_3"}}));
  const NicLists chosen = nics({"--gpu-nics", "0=mlx5_3+mlx5_0,0000:16:00.0=mlx5_2"});
  EXPECT_EQ(chosen, (NicLists{{"mlx5_3", "mlx5_0"}, {"mlx5_1", "mlx5_0"}, {"mlx5_2"}, {"mlx5_2", "mlx5_3"}}));
  EXPECT_EQ(shown_["gpus"][0]["reason"], "set by gpu_nics");
}

TEST_F(Topo, AMistakeListsWhatIsKnown) {
  describe_four_gpus_and_hcas();
  expect_refusal({"--interface", "mlx5_9"}, {"'mlx5_9'", "eth0, mlx5_0, mlx5_1, mlx5_2, mlx5_3"});
  expect_refusal({"--interface", "mlx5_0,eth0"}, {"of one kind"});
  expect_refusal({"--gpu-nics", "0=mlx_0"}, {"gpu_nics", "'mlx_0'", "are mlx5_0, mlx5_1"});
  expect_refusal({"--gpu-nics", "4=mlx5_0"}, {"no GPU '4'", "3 (0000:17:00.0)"});
  expect_refusal({"--gpu-nics", "mlx5_0"}, {"not GPU=NIC"});
  expect_refusal({"--gpu-nics", "0=mlx5_0,0=mlx5_1"}, {"stands twice"});
  scratch_.write("machine.xml", "<topology");
  expect_refusal({}, {"machine.xml", "lstopo"});
}

TEST(Selection, PrefersTheFastestRdmaAndThenTheFastestEthernet) {
  using topology::Nic;
  const topology::Machine machine{
      .nics = {
          {.name = "docker0",
           .medium = Medium::tcp,
           .is_up = true,
           .megabits = 400000,
           .unfit = "it is a bridge"},
          {.name = "eno1", .medium = Medium::tcp, .is_up = true, .megabits = 1000},
          {.name = "ens1", .medium = Medium::tcp, .is_up = true, .megabits = 100000},
          {.name = "mlx5_0", .medium = Medium::verbs, .is_up = true, .megabits = 400000, .is_roce = true},
          {.name = "mlx5_1", .medium = Medium::verbs, .is_up = true, .megabits = 400000},
          {.name = "mlx5_2", .medium = Medium::verbs, .is_up = true, .megabits = 100000}}};
  const auto selections = topology::select_nics(machine, "", "docker0");
  ASSERT_EQ(selections.size(), 2);
  for (const auto& selection : selections) ASSERT_EQ(selection.nics.size(), 1);
  EXPECT_EQ(selections[0].nics[0].name, "mlx5_1");
  EXPECT_EQ(selections[1].nics[0].name, "ens1");
  EXPECT_EQ(selections[1].skipped.at("eno1"), "it is slower than ens1");
  EXPECT_EQ(topology::select_nics({.nics = {machine.nics[0]}}, "", "docker0").at(0).nics.at(0).name,
            "docker0");
}

TEST(Pairing, OnRandomMachinesEachGpuStaysOnItsNumaNodeAndLoadsAreEven) {
  std::minstd_rand random(5);
  for (int round = 0; round < 200; ++round) {
    std::vector<topology::Gpu> gpus(1 + random() % 16);
    std::vector<topology::Nic> nics(2 + random() % 31);
    for (topology::Gpu& gpu : gpus) gpu.at.numa = static_cast<int>(random() % 2);
    for (std::size_t i = 0; i < nics.size(); ++i)
      nics[i] = {.at = {.numa = static_cast<int>(i % 2)}, .is_up = i < 2 || random() % 4 != 0};

    std::vector<int> firsts(nics.size());
    const auto choices = topology::pair_gpus(gpus, nics, "");
    for (std::size_t gpu = 0; gpu < gpus.size(); ++gpu) {
      ++firsts[choices[gpu].nics.at(0)];
      EXPECT_LE(choices[gpu].nics.size(), topology::kMostStripes);
      for (const std::size_t nic : choices[gpu].nics)
        EXPECT_TRUE(nics[nic].is_up && nics[nic].at.numa == gpus[gpu].at.numa);
    }
    for (std::size_t a = 0; a < nics.size(); ++a) {
      for (std::size_t b = a % 2; b < nics.size() && nics[a].is_up; b += 2)
        EXPECT_LE(firsts[b], firsts[a] + 1) << round;
    }
  }
}

}  // namespace
}  // namespace farheap::testing
