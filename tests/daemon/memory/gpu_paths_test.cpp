// Paths and native atomics on nodes of several GPUs, from descriptions of them.
#include "daemon/memory/gpu_paths.hpp"

#include <gtest/gtest.h>

#include "daemon/memory/peer_check.hpp"
#include "tests/harness/endpoints.hpp"
#include "tests/harness/machines.hpp"
#include "tests/harness/programs.hpp"

namespace farheap::daemon {
namespace {

// GPUs 0 and 1 share an NVLink, 2 is a PCIe peer of both, and 3 is behind another root complex.
constexpr std::array<GpuLinks, 4> kNode{
    {{0, 0b0111, 0b0011}, {1, 0b0111, 0b0011}, {2, 0b0111, 0b0100}, {3, 0b1000, 0b1000}}};

TEST(GpuPaths, FollowPeerAccessAndNativeAtomics) {
  const auto kind = [](const GpuLinks& from, const GpuLinks& to) {
    const GpuPath path = choose_path(from, to);
    return !path.direct ? path.why_proxied : path.native_atomics ? "native" : "mapped";
  };
  EXPECT_EQ(kind(kNode[0], kNode[1]), "native");
  EXPECT_EQ(kind(kNode[3], kNode[3]), "native");
  EXPECT_EQ(kind(kNode[2], kNode[0]), "mapped");
  EXPECT_EQ(kind(kNode[0], kNode[3]), "GPU 0 has no peer access to GPU 3");
  EXPECT_EQ(kind({0, 0, 0b11}, kNode[0]), "the daemon's setting gpu_peers is none");
}

GPU_TEST(GpuPaths, ThePatternsOfALinksTestArriveThroughASecondMapping) {
  testing::in_process([] {
    const cuda::Gpu gpu(cuda::Gpu::current());
    TestMemory from(gpu);
    TestMemory to(gpu);
    EXPECT_EQ(PeerMapping(from, to).count_wrong_bytes(), 0);
  });
}

/// The driver allows every pair. GPUs 0, 1 and 2 share a switch, 3 and 4 are on one host bridge, and 5 is on
/// the other CPU. NVLink joins 0 to 1 and 5.
class PcieNode : public ::testing::Test {
 protected:
  PcieNode() {
    const std::string xml = testing::describe_machine(
        2, 1, 2, {{0, {"gpu", "gpu", "gpu"}, true}, {0, {"gpu", "gpu"}}, {1, {"gpu"}, true}});
    machine_ = topology::read_machine(root_.write("machine.xml", xml));
    for (const topology::Gpu& gpu : machine_.gpus) addresses_.push_back(gpu.at.bus_id);
    std::filesystem::create_directories(root_.path("proc"));
    root_.write("proc/cpuinfo", "processor\t: 0\nflags\t\t: fpu vme\n");
  }

  GpuLinks links(std::uint32_t gpu) const {
    constexpr std::array<std::uint64_t, 6> kNative{0b100011, 0b000011, 0b000100,
                                                   0b001000, 0b010000, 0b100001};
    return keep_trusted({gpu, 0b111111, kNative.at(gpu)}, load_settings(flags_, file_).gpu_peers, addresses_,
                        topology::discover_pci_tree(machine_, root_.path("")));
  }
  std::string why_proxied(std::uint32_t from, std::uint32_t to) const {
    return choose_path(links(from), links(to)).why_proxied;
  }

  testing::Scratch root_;
  topology::Machine machine_;
  std::vector<std::string> addresses_;
  std::map<std::string, std::string> flags_;
  std::string file_;
};

TEST_F(PcieNode, TheDefaultTrustsNvlinkAndOneSwitchButNoHostBridge) {
  EXPECT_EQ(links(0).maps, 0b100111);
  EXPECT_EQ(links(2).maps, 0b000111);
  EXPECT_EQ(links(3).maps, 0b001000);
  testing::expect_words(why_proxied(3, 4), {"GPU 3 reaches GPU 4", "host bridge", "gpu_peers to all"});
  testing::expect_words(why_proxied(5, 2), {"GPU 5 reaches GPU 2", "host bridge"});
}

TEST_F(PcieNode, AnIommuOnEitherSideLeavesOnlyNvlink) {
  std::filesystem::create_directories(root_.path("sys/bus/pci/devices/" + addresses_[0] + "/iommu_group"));
  EXPECT_EQ(links(0).maps, 0b100011);
  EXPECT_EQ(links(2).maps, 0b000110);
  testing::expect_words(why_proxied(2, 0), {"IOMMU"});
}

TEST_F(PcieNode, AVirtualMachineHasOnlyNvlink) {
  root_.write("proc/cpuinfo", "processor\t: 0\nflags\t\t: fpu vme hypervisor\n");
  EXPECT_EQ(links(0).maps, 0b100011);
  testing::expect_words(why_proxied(0, 2), {"virtual machine"});
}

TEST_F(PcieNode, AGpuThatIsNotDescribedHasOnlyNvlink) {
  machine_.gpus.erase(machine_.gpus.begin());
  EXPECT_EQ(links(0).maps, 0b100011);
  testing::expect_words(why_proxied(2, 0), {"cannot see"});
}

TEST_F(PcieNode, TheSettingChoosesALevelAndStillTakesTrueAndFalse) {
  const std::map<std::string, std::uint64_t> levels{
      {"none", 0}, {"nvlink", 0b100011}, {"switch", 0b100111}, {"all", 0b111111}, {"false", 0},
      {"0", 0},    {"true", 0b100111},   {"on", 0b100111}};
  for (const auto& [level, maps] : levels) {
    flags_["gpu_peers"] = level;
    EXPECT_EQ(links(0).maps, maps) << level;
  }
  flags_["gpu_peers"] = "nvlink";
  testing::expect_words(why_proxied(0, 2), {"PCIe switch", "gpu_peers is nvlink"});
  flags_.clear();
  file_ = root_.write("settings.toml", "version = 1\ngpu_peers = true\n");
  EXPECT_EQ(links(0).maps, 0b100111);
  file_ = root_.write("settings.toml", "version = 1\ngpu_peers = false\n");
  EXPECT_EQ(links(0).maps, 0);
  testing::expect_words(testing::run_program({"farheapd", "--check", "--gpu-peers=pcie"}).err,
                        {"--gpu-peers", "none, nvlink, switch, all"});
}

TEST(GpuPaths, AGpuHasNativeAtomicsWithAllOnlyIfItMapsEachNatively) {
  EXPECT_TRUE(has_native_atomics_with_all({0, 0b11, 0b11}, 2));
  EXPECT_FALSE(has_native_atomics_with_all({0, 0b11, 0b11}, 3));
  EXPECT_FALSE(has_native_atomics_with_all({0, 0b11, 0b01}, 2));
  EXPECT_FALSE(has_native_atomics_with_all({0, 0b01, 0b11}, 2));
}

}  // namespace
}  // namespace farheap::daemon
