#include "client/src/collectives/stream_collective.hpp"

#include <algorithm>
#include <bit>

#include "client/src/collectives/collective_checks.hpp"

namespace farheap::client {
namespace {

/// What a block has in flight.
constexpr std::uint64_t kBytesOfBlock = 32 * kKiB;
/// In a two-shot call, each thread then loads one vector from each rank, and so waits for memory only once.
constexpr std::uint64_t kBytesOfTwoShotBlock = std::uint64_t{16} * kBlockThreads;
/// A one-shot or two-shot call needs no channels, so it can have more blocks. These leave most of the GPU
/// free while they wait.
constexpr unsigned kMostBlocks = 64;
/// From this size on, a two-shot call gains more from the whole GPU than a second launch costs.
constexpr std::uint64_t kShortestForWholeGpu = 32 * kMiB;
/// Up to this many words for each thread, a one-shot call beats a two-shot call or a pipeline.
constexpr unsigned kWordsBeforeTwoShot = 4;
constexpr unsigned kWordsBeforePipeline = 16;
/// The network keeps no more channels busy than this.
constexpr unsigned kMostRemoteChannels = 8;
/// Each further channel to another node needs this much data. Short pieces cost the daemons more than they
/// gain.
constexpr std::uint64_t kBytesOfRemoteChannel = kMiB;

}  // namespace

StreamCollective::StreamCollective(Job& job, TeamTables& tables, const farheap_collective& arguments,
                                   const impl::Signature& signature)
    : gpu_(job.state.gpu_for_kernels()),
      call_{.team = tables.kernel_copy(),
            .context = gpu_.kernel_context().copy,
            .arguments = arguments,
            .offer = {signature, CollectiveChecks(job, tables.host(), arguments).digest_of_places(true), 1,
                      impl::Fences::acquire},
            .state = LaunchState::of(tables.uploaded())} {}

/// Whether the call will end with its first round, if the other ranks are like this one.
bool StreamCollective::is_short_through_host() const {
  const std::uint64_t round_bytes =
      has_gpu_workspace() ? 0 : impl::host_round_bytes(call_.team, call_.team.memory.ready);
  const impl::Algorithm algorithm = impl::select_algorithm(call(), {round_bytes});
  return algorithm == impl::Algorithm::one_shot || algorithm == impl::Algorithm::tree;
}

/// Each thread gets two words, which it moves at once.
cuda::Shape StreamCollective::shape_of_short_call(unsigned most_blocks) const {
  const std::uint64_t words =
      call().moves_data() ? (call().bytes() + 7) / 8 * std::min(call_.team.size, impl::kMaxFanOut) : 0;
  const std::uint64_t threads = std::max<std::uint64_t>(round_up(words / 2, 32), 32);
  if (threads <= CollectiveCall::kMostThreads || most_blocks == 1)
    return {.blocks = 1,
            .threads = static_cast<unsigned>(std::min<std::uint64_t>(threads, CollectiveCall::kMostThreads)),
            .overlaps = true};
  const std::uint64_t blocks = std::min<std::uint64_t>(impl::divide_up(threads, kBlockThreads), most_blocks);
  return {.blocks = static_cast<unsigned>(blocks), .threads = kBlockThreads, .overlaps = true};
}

void StreamCollective::launch(void* stream, std::uint64_t ticket, bool is_for_host) {
  call_.ticket = ticket;
  call_.is_for_host = is_for_host;
  const cuda::Shape shape = shape_of_short_call(std::min(gpu_.most_waiting_blocks(), kMostBlocks));
  const unsigned words_per_thread = call_.offer.places != 0 ? kWordsBeforeTwoShot : kWordsBeforePipeline;
  if (impl::is_gpu_one_shot(call_.team, call(), call_.team.memory.ready,
                            words_per_thread * shape.blocks * shape.threads)) {
    call_.stage = CollectiveCall::gpu_one_shot;
    return gpu_.launch(call_, shape, stream);
  }
  is_short_through_host() ? gpu_.launch(call_, shape_of_short_call(1), stream) : launch_long(stream);
}

/// `bytes` is the size of the larger buffer.
unsigned StreamCollective::count_channels(std::uint64_t bytes) const {
  const impl::TeamTable& team = call_.team;
  std::uint64_t channels = std::clamp<std::uint64_t>(bytes / kBytesOfBlock, 1, impl::Traits::kMostChannels);
  if (team.nodes > 1) {
    const std::uint64_t for_each_group = call().is(FARHEAP_BROADCAST) ? bytes : bytes / team.groups;
    channels = std::min(
        channels, std::clamp<std::uint64_t>(for_each_group / kBytesOfRemoteChannel, 2, kMostRemoteChannels));
  }
  return std::bit_floor(std::min(static_cast<unsigned>(channels), gpu_.most_waiting_blocks()));
}

void StreamCollective::launch_long(void* stream) {
  const std::uint64_t bytes = std::max(call().source_bytes(), call().destination_bytes());
  call_.offer.channels = count_channels(bytes);
  unsigned blocks = call_.offer.channels;
  if (call_.offer.places != 0) {
    const unsigned most_blocks = std::min(gpu_.most_waiting_blocks(), kMostBlocks);
    const std::uint64_t own_bytes = call().is(FARHEAP_ALL_REDUCE) ? bytes / call_.team.size : bytes;
    const std::uint64_t wanted = impl::divide_up(own_bytes, kBytesOfTwoShotBlock);
    blocks = static_cast<unsigned>(std::clamp<std::uint64_t>(wanted, blocks, most_blocks));
  }
  if (call_.offer.places != 0 && bytes >= kShortestForWholeGpu) {
    call_.stage = CollectiveCall::opening;
    gpu_.launch(call_, {.blocks = 1, .threads = 32, .overlaps = true}, stream);
    call_.stage = CollectiveCall::rest;
    blocks = std::max({blocks, gpu_.resident_blocks(), 2U});
  } else if (has_gpu_workspace() && !call().is_uneven()) {
    call_.stage = CollectiveCall::gpu_round;
  }
  gpu_.launch(call_, {.blocks = blocks, .threads = kBlockThreads, .overlaps = true}, stream);
}

}  // namespace farheap::client
