// Versions and limits of the attach and peer protocols.
#pragma once

#include <cstddef>
#include <cstdint>

namespace farheap {

inline constexpr std::uint32_t kAttachVersion = 4;
inline constexpr std::uint32_t kPeerVersion = 6;

inline constexpr std::uint32_t kMaxRanks = 16384;
inline constexpr std::size_t kMaxNameBytes = 255;  // of a job, a node or a job's secret
inline constexpr std::size_t kMaxReasonBytes = 4096;
inline constexpr std::size_t kMaxReleasesPerRequest = 1024;
inline constexpr std::size_t kMaxRanksPerNode = 256;
inline constexpr std::size_t kMaxRegistrations = 16384;    // of one rank
inline constexpr std::size_t kMaxRegisteredPieces = 4096;  // of one registration

/// Heaps grow in multiples of this, which suits every GPU's page size.
inline constexpr std::uint64_t kChunkStep = std::uint64_t{2} << 20U;
/// A rank's own heaps start at a multiple of this, so an offset that is aligned makes an address that is.
inline constexpr std::uint64_t kMaxAlignment = std::uint64_t{1} << 30U;
inline constexpr std::size_t kMaxChunks = 1024;          // of one heap
inline constexpr std::size_t kMaxAllocations = 1 << 20;  // likewise
/// These limit the collective allocations that one rank is in at a time, and the ranks that their teams list
/// in all.
inline constexpr std::size_t kMaxOpenAllocations = 1024;
inline constexpr std::size_t kMaxOpenTeamEntries = 16 * std::size_t{kMaxRanks};
/// An allocation that finds too little memory is retried while released memory is on its way. It is refused
/// after this many attempts.
inline constexpr std::uint32_t kMostShortages = 18;
inline constexpr std::uint64_t kMaxHeapBytes = std::uint64_t{1} << 44U;
/// Every allocation takes a multiple of this, so that no two share a cache line.
inline constexpr std::uint64_t kAllocationGrain = 256;

}  // namespace farheap
