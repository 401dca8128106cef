// The symmetric memory of a team. Every team has a workspace in the host heap, through which any call can be
// made. The other parts only make calls faster. Kernels compile this in, so a change to it needs a new
// `FARHEAP_LAYOUT`.
#pragma once

#include "farheap/impl/collectives/signature.hpp"

namespace farheap::impl {

/// The most ranks that a rank exchanges with in one step. It is also the largest group.
inline constexpr int kMaxFanOut = 16;
/// A tree has a level for the ranks of a group, and four more for up to 65,536 groups.
inline constexpr int kMaxTreeLevels = 5;
/// The most steps of a FIFO that are under way at once.
inline constexpr int kMaxDepth = 4;

/// The flags of one channel, which are zero between calls. A credit word for each rank follows them.
struct ChannelFlags {
  static constexpr int kFifos = 4;

  /// For each slot of each FIFO, the number of the last step whose data has arrived there.
  std::uint32_t arrivals[kFifos][kMaxDepth * kMaxFanOut];

  FARHEAP_ANYWHERE static std::uint64_t bytes_for(int ranks) {
    return (sizeof(ChannelFlags) + sizeof(std::uint32_t) * std::uint64_t(ranks) + 63) / 64 * 64;
  }
  /// For each rank, the number of the last step for which it has room.
  FARHEAP_ANYWHERE std::uint32_t* credits() { return reinterpret_cast<std::uint32_t*>(this + 1); }
};

/// The signature of the ranks from one index of the team up to that of the next run.
struct SignatureRun {
  std::uint64_t first;
  Signature signature;
};

/// The workspace in the host heap. The flags of its one channel follow it.
struct Workspace {
  static constexpr int kHeaderSlots = kMaxTreeLevels * kMaxFanOut + 1;
  static constexpr std::uint64_t kRoundBytes = 9 << 10;
  static constexpr std::uint64_t kFifoBytes = 19 << 10;
  static constexpr std::uint64_t kMostRuns = kFifoBytes / sizeof(SignatureRun);

  /// It is one more than `rounds` while the rank waits for the others. The daemon reads it to find stalls.
  std::uint64_t entered;
  std::uint64_t rounds;    ///< How many rounds through host memory the rank has completed.
  std::uint64_t finished;  ///< The ticket of the last call that the library has finished.
  std::uint64_t status;    ///< The `Status` of the last call that a kernel made for a host thread.
  std::uint64_t runs;      ///< After a mismatch, how many `SignatureRun`s lie in `fifos`.
  Signature signature;     ///< After a mismatch, this rank's own.
  std::uint64_t unused[7];
  alignas(128) Header headers[2][kHeaderSlots];
  alignas(128) unsigned char round_data[kRoundBytes];
  unsigned char fifos[kFifoBytes];

  FARHEAP_ANYWHERE static std::uint64_t bytes_for(int ranks) {
    return sizeof(Workspace) + ChannelFlags::bytes_for(ranks);
  }
  FARHEAP_ANYWHERE SignatureRun* signature_runs() { return reinterpret_cast<SignatureRun*>(fifos); }
};

/// Eight bytes of a message between GPUs. Each half carries the tag of its round, so a reader that sees both
/// tags has the data, and neither side needs a fence.
struct alignas(16) TaggedWord {
  std::uint32_t low;
  std::uint32_t low_tag;
  std::uint32_t high;
  std::uint32_t high_tag;
};

/// The workspace in the GPU heap, for a team of up to `kMaxFanOut` ranks on one node.
struct GpuWorkspace {
  static constexpr unsigned kWords = 1536;

  std::uint32_t rounds;  ///< How many rounds through GPU memory the rank has completed.
  alignas(128) TaggedWord headers[2][kMaxFanOut][2];
  TaggedWord words[kWords];
};

/// The sizes of a team's scratch. Each starts with room for the data of rounds, which the flags of
/// `Traits::kMostChannels` channels and then the FIFOs follow.
struct ScratchSizes {
  std::uint32_t host;

  FARHEAP_ANYWHERE std::uint32_t gpu() const { return 4 * host; }
  FARHEAP_ANYWHERE std::uint32_t host_round_bytes() const { return host / 4; }
  FARHEAP_ANYWHERE std::uint32_t gpu_round_bytes() const { return host / 2; }
};

}  // namespace farheap::impl
