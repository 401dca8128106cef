// Chooses the algorithm for a call. The choice depends only on what all ranks know, so they make the same
// one.
#pragma once

#include "farheap/impl/collectives/call.hpp"

namespace farheap::impl {

enum class Algorithm {
  one_shot,      ///< Each rank sends its data to the others along with its header.
  tree,          ///< The data goes up and down a tree along with the headers.
  two_shot,      ///< Ranks load and store each other's buffers, between two rounds.
  hierarchical,  ///< A pipelined reduce-scatter or all-gather, or both, within groups and then between them.
  pairwise,      ///< A pipelined exchange between each two ranks.
  chain,         ///< A pipelined broadcast from group to group.
};

/// What the team's ranks can do in one call.
struct Abilities {
  /// The most that a rank can send to each rank along with its header, in a round through host memory.
  std::uint64_t round_bytes = 0;
  /// The most `TaggedWord`s that it can send to all ranks together, in a round through GPU memory.
  unsigned gpu_round_words = 0;
  bool are_symmetric = false;  ///< Whether every rank has announced `Traits::kSymmetric`.
};

/// On one node, a one-shot call through host memory sends at most this much from each rank.
inline constexpr std::uint64_t kLocalOneShotBytes = 64 << 10;
/// Between nodes, a one-shot call that could do with fewer bytes sends at most this much from each group.
inline constexpr std::uint64_t kRemoteOneShotBytes = 1 << 20;

/// Returns the size of the vector that the tree carries, which holds the blocks of all ranks.
FARHEAP_ANYWHERE std::uint64_t tree_bytes(const Call& call) {
  return call.scatters() ? call.source_bytes() : call.destination_bytes();
}

FARHEAP_ANYWHERE bool suits_one_shot(const Call& call) {
  const Topology& team = call.team;
  if (team.nodes == 1) return call.bytes() * team.size <= kLocalOneShotBytes;
  if (call.is(FARHEAP_ALL_TO_ALL, FARHEAP_GATHER, FARHEAP_SCATTER)) return true;
  const int senders = call.is(FARHEAP_BROADCAST) ? 1 : team.largest_group;
  return call.bytes() * senders * (team.size - team.smallest_group) <= kRemoteOneShotBytes;
}

/// The hierarchical algorithm needs a step for every `kMaxFanOut` groups, so the tree's limit grows with
/// them.
FARHEAP_ANYWHERE bool suits_tree(const Call& call) {
  const std::uint64_t limit = call.team.groups > 128 ? 128 * std::uint64_t(call.team.groups) : 16 << 10;
  return !call.is(FARHEAP_ALL_TO_ALL) && tree_bytes(call) <= limit;
}

/// All algorithms that `abilities` can choose between combine operands in the same order.
FARHEAP_ANYWHERE Algorithm select_algorithm(const Call& call, Abilities abilities) {
  const bool is_flat = call.team.is_flat();
  if (call.is_uneven()) return Algorithm::pairwise;
  if (!call.moves_data() || call.bytes() == 0) return is_flat ? Algorithm::one_shot : Algorithm::tree;
  if ((call.bytes() + 7) / 8 * call.team.size <= abilities.gpu_round_words) return Algorithm::one_shot;
  if (is_flat && call.bytes() <= abilities.round_bytes && suits_one_shot(call)) return Algorithm::one_shot;
  if (!is_flat && suits_tree(call)) return Algorithm::tree;
  if (abilities.are_symmetric) return Algorithm::two_shot;
  if (call.is(FARHEAP_BROADCAST)) return Algorithm::chain;
  return call.reduces() || call.is(FARHEAP_ALL_GATHER) ? Algorithm::hierarchical : Algorithm::pairwise;
}

}  // namespace farheap::impl
