// Paths and atomic agents on nodes of several GPUs, from descriptions of them.
#include "daemon/topology/gpu_paths.hpp"

#include <gtest/gtest.h>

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
  EXPECT_EQ(kind({0, 0, 0b11}, kNode[0]), "the daemon's setting gpu_peers is false");
}

TEST(GpuPaths, TheGpusAreTheAgentOnlyIfEveryPairIsNative) {
  EXPECT_EQ(choose_agent({{0, kNode[3]}}), AtomicAgent::gpus);
  EXPECT_EQ(choose_agent({{0, kNode[0]}, {0, kNode[0]}, {0, kNode[1]}}), AtomicAgent::gpus);
  EXPECT_EQ(choose_agent({{0, kNode[0]}, {0, kNode[1]}, {0, kNode[2]}}), AtomicAgent::daemon);
  EXPECT_EQ(choose_agent({{0, kNode[0]}, {1, kNode[0]}}), AtomicAgent::daemon);
  EXPECT_EQ(choose_agent({{0, kNode[0]}, {0, {1, 0b11, 0b10}}}), AtomicAgent::daemon)
      << "native one way only";
}

}  // namespace
}  // namespace farheap::daemon
