// The collectives' choices and schedules for teams that are too large to run here. No memory is touched.
#include <gtest/gtest.h>

#include <bit>
#include <numeric>

#include "client/src/collectives/team.hpp"
#include "farheap/impl/collectives/departure.hpp"

namespace farheap::testing {
namespace {

using impl::Algorithm;

constexpr std::array kTeamSizes{16, 24, 64, 136, 512, 2048, 8192};
constexpr int kRanksOfNode = 8;
constexpr impl::ScratchSizes kScratch{16 * kMiB};

client::TeamLayout layout_of(int ranks, int ranks_of_node = kRanksOfNode) {
  std::vector<std::uint32_t> nodes(ranks);
  for (int rank = 0; rank < ranks; ++rank) nodes[rank] = rank / ranks_of_node;
  return client::TeamLayout(nodes);
}

farheap_collective call_of(farheap_pattern pattern, std::size_t bytes) {
  return {.pattern = pattern, .count = bytes, .element_bytes = 1};
}

Algorithm selected(int ranks, int ranks_of_node, farheap_pattern pattern, std::size_t bytes,
                   bool are_symmetric = false) {
  const client::TeamLayout layout = layout_of(ranks, ranks_of_node);
  const impl::Topology team = layout.topology(0);
  const farheap_collective call = call_of(pattern, bytes);
  return impl::select_algorithm(
      {team, call}, {impl::RoundSlots::of(team).slot_bytes(kScratch.host_round_bytes()), 0, are_symmetric});
}

TEST(CollectiveSelection, FollowsTheSizeTheLayoutAndTheBuffers) {
  EXPECT_EQ(selected(8, 8, FARHEAP_ALL_REDUCE, 8 * kKiB, true), Algorithm::one_shot);
  EXPECT_EQ(selected(8, 8, FARHEAP_ALL_REDUCE, 9 * kKiB, true), Algorithm::two_shot);
  EXPECT_EQ(selected(8, 8, FARHEAP_ALL_REDUCE, 9 * kKiB), Algorithm::hierarchical);
  EXPECT_EQ(selected(2, 1, FARHEAP_ALL_REDUCE, 100 * kKiB), Algorithm::one_shot);
  EXPECT_EQ(selected(8, 4, FARHEAP_BROADCAST, 100 * kKiB), Algorithm::one_shot);
  EXPECT_EQ(selected(8, 4, FARHEAP_ALL_REDUCE, 100 * kKiB), Algorithm::hierarchical);
  EXPECT_EQ(selected(16, 8, FARHEAP_ALL_GATHER, kMiB), Algorithm::hierarchical);
  EXPECT_EQ(selected(16, 8, FARHEAP_BROADCAST, kMiB), Algorithm::chain);
  EXPECT_EQ(selected(16, 8, FARHEAP_GATHER, kMiB), Algorithm::pairwise);
  EXPECT_EQ(selected(64, 8, FARHEAP_ALL_TO_ALL, 8), Algorithm::pairwise);
  EXPECT_EQ(selected(2, 2, FARHEAP_ALL_GATHER_UNEVEN, 8), Algorithm::pairwise);
}

/// Returns the bytes that one rank sends to other nodes in an all-reduce, and checks the size of its pieces.
std::uint64_t bytes_sent(const impl::Topology& topology, std::uint64_t bytes) {
  static std::vector<unsigned char> scratch(kScratch.gpu());
  impl::TeamTable team{topology};
  team.memory = {.gpu_scratch = scratch.data(), .sizes = kScratch};
  const farheap_collective call = call_of(FARHEAP_ALL_REDUCE, bytes);
  const unsigned traits = impl::Traits::kGpuScratch | impl::Traits::of_channels(8);
  std::uint64_t sent = 0;
  for (unsigned index = 0; index < impl::find_channel(team, call, Algorithm::hierarchical, traits, 0).count;
       ++index) {
    const impl::Channel channel = impl::find_channel(team, call, Algorithm::hierarchical, traits, index);
    const impl::HierarchicalSchedule schedule = impl::schedule_for({team, call}, channel);
    EXPECT_GE(schedule.piece_bytes, 32 * kKiB);
    EXPECT_LE(channel.memory + channel.bytes, scratch.data() + scratch.size());
    for (const bool reduces : {true, false}) {
      const impl::RailRoutes routes{schedule, reduces};
      for (unsigned step = 0; step < schedule.steps(); ++step) {
        for (int number = 0; number < routes.fan_out(); ++number) sent += routes.to(step, number).bytes;
      }
    }
  }
  return sent;
}

// Each node must send all but its own share of the data twice, and each of its ranks has a NIC.
TEST(CollectiveSchedule, ALongAllReducePutsNearlyTheLeastPossibleBytesOnEachNic) {
  constexpr std::uint64_t kBytes = 250'000'004;
  for (const int ranks : kTeamSizes) {
    EXPECT_EQ(selected(ranks, kRanksOfNode, FARHEAP_ALL_REDUCE, kBytes), Algorithm::hierarchical);
    const client::TeamLayout layout = layout_of(ranks);
    const int nodes = ranks / kRanksOfNode;
    const double least = 2.0 * kBytes * (nodes - 1) / nodes / kRanksOfNode;
    for (const int index : {0, 1, kRanksOfNode, ranks / 2 + 3, ranks - 1})
      EXPECT_NEAR(static_cast<double>(bytes_sent(layout.topology(index), kBytes)), least, least / 10)
          << "rank " << index << " of " << ranks;
  }
}

TEST(CollectiveSchedule, AShortCallTakesALogarithmicNumberOfSteps) {
  for (const int ranks : kTeamSizes) {
    for (const int ranks_of_node : {1, kRanksOfNode, 72}) {
      SCOPED_TRACE(cat(ranks, " ranks, ", ranks_of_node, " on each node"));
      const client::TeamLayout layout = layout_of(ranks, ranks_of_node);
      const bool is_flat = layout.topology(0).is_flat();
      for (const farheap_pattern pattern :
           {FARHEAP_BARRIER, FARHEAP_BROADCAST, FARHEAP_ALL_REDUCE, FARHEAP_REDUCE})
        EXPECT_EQ(selected(ranks, ranks_of_node, pattern, 1024),
                  is_flat ? Algorithm::one_shot : Algorithm::tree);
      EXPECT_GE(impl::RoundSlots::of(layout.topology(0)).slot_bytes(kScratch.host_round_bytes()), 1024U);
      if (is_flat) continue;

      // A leader comes before its children, and ranks are in the order of their positions here.
      std::vector<unsigned> depth(ranks);
      std::size_t children = 0;
      for (int index = 0; index < ranks; ++index) {
        impl::for_each_round_partner(layout.topology(index),
                                     [&](int other, int their_slot, int /*own_slot*/) {
                                       if (their_slot != impl::TreeSchedule::kDownwardSlot) return;
                                       EXPECT_GT(other, index);
                                       EXPECT_EQ(std::exchange(depth.at(other), depth[index] + 1), 0U);
                                       ++children;
                                     });
      }
      EXPECT_EQ(children, ranks - 1);
      EXPECT_LE(2 * std::ranges::max(depth), std::bit_width(static_cast<unsigned>(ranks)));
    }
  }
}

TEST(CollectiveSchedule, ATeamThatOnlyRunsBarriersTakesUnder64KiBOfEachRanksHeaps) {
  EXPECT_LT(client::Team::workspace_bytes(8192), 64 * kKiB);
  EXPECT_LT(client::Team::workspace_bytes(impl::kMaxFanOut) + sizeof(impl::GpuWorkspace), 64 * kKiB);
}

TEST(Float8, EveryNumberSurvivesAndEveryMidpointRoundsToEven) {
  for (const auto& [type, largest] :
       {std::pair(FARHEAP_FLOAT8_E4M3FN, 448.0F), std::pair(FARHEAP_FLOAT8_E4M3FNUZ, 240.0F),
        std::pair(FARHEAP_FLOAT8_E5M2, 57344.0F), std::pair(FARHEAP_FLOAT8_E5M2FNUZ, 57344.0F)}) {
    const impl::Float8Format format = impl::Float8Format::of(type);
    const auto value_of = [&](unsigned bits) { return format.widen({static_cast<std::uint8_t>(bits)}); };
    EXPECT_EQ(value_of(format.largest), largest);
    EXPECT_EQ(format.narrow(1e30F).bits, format.largest);
    for (unsigned bits = 1; bits <= format.largest; ++bits) {
      EXPECT_EQ(format.narrow(-value_of(bits)).bits, bits | 0x80U);
      EXPECT_EQ(format.narrow((value_of(bits - 1) + value_of(bits)) / 2).bits, bits / 2 * 2);
    }
  }
}

}  // namespace
}  // namespace farheap::testing
