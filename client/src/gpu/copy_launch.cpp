#include "client/src/gpu/copy_launch.hpp"

#include <algorithm>
#include <bit>

#include "common/units.hpp"

namespace farheap::client {
namespace {

constexpr std::uint64_t kWarpThreads = 32;
/// These fill the largest GPU several times, so that its multiprocessors finish together.
constexpr std::uint64_t kMostThreadsWithinGpu = 1U << 20U;
/// These saturate the link to a peer or to the host, and leave most of the GPU to the program.
constexpr std::uint64_t kMostThreadsOverLink = 1U << 15U;

/// Returns a power of two. A thread takes one word of a short copy, and one turn of loads of a long copy.
std::uint64_t threads_to_copy(std::uint64_t bytes) {
  const std::uint64_t for_words = std::min(bytes / sizeof(std::uint64_t), kWarpThreads);
  const std::uint64_t for_vectors = bytes / (std::uint64_t{16} * CopyCall::kLoadsInFlight);
  return std::bit_ceil(std::max(for_words, for_vectors));
}

cuda::Shape shape_with(std::uint64_t threads) {
  const std::uint64_t per_block =
      std::clamp<std::uint64_t>(std::bit_ceil(threads), kWarpThreads, CopyCall::kMostThreads);
  return {.blocks = static_cast<unsigned>(round_up(threads, per_block) / per_block),
          .threads = static_cast<unsigned>(per_block),
          .overlaps = true};
}

}  // namespace

CopyLaunch<CopyCall> plan_copy(const farheap_strided& rows, bool is_within_gpu) {
  const std::uint64_t most = is_within_gpu ? kMostThreadsWithinGpu : kMostThreadsOverLink;
  const std::uint64_t count = std::min<std::uint64_t>(rows.count, most);
  const std::uint64_t width = std::min(threads_to_copy(rows.first.bytes), most);
  return {{.rows = rows, .row_shift = static_cast<unsigned>(std::countr_zero(width))},
          shape_with(std::min(count * width, most))};
}

CopyLaunch<BatchCall> plan_batch(std::span<const farheap_transfer> copies) {
  const std::uint64_t longest = std::ranges::max(copies, {}, &farheap_transfer::bytes).bytes;
  CopyLaunch<BatchCall> launch{};
  launch.shape = shape_with(std::min(threads_to_copy(longest), kMostThreadsWithinGpu / copies.size()));
  launch.call.blocks_per_copy = launch.shape.blocks;
  launch.shape.blocks *= static_cast<unsigned>(copies.size());
  std::ranges::copy(copies, launch.call.copies);
  return launch;
}

}  // namespace farheap::client
