#include "client/src/collectives/stream_collective.hpp"

#include <algorithm>
#include <bit>

#include "client/src/collectives/collective_checks.hpp"

namespace farheap::client {
namespace {

/// What a block has in flight.
constexpr std::uint64_t kBytesOfBlock = 32 * kKiB;
/// A two-shot call needs no channels, so it can have more blocks. These leave most of the GPU free while they
/// wait.
constexpr unsigned kMostTwoShotBlocks = 64;
/// From this size on, a two-shot call gains more from the whole GPU than a second launch costs.
constexpr std::uint64_t kShortestForWholeGpu = 32 * kMiB;
/// The network keeps no more channels busy than this.
constexpr unsigned kMostRemoteChannels = 8;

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
bool StreamCollective::is_short() const {
  const unsigned ready = call_.team.memory.ready;
  const std::uint64_t round_bytes =
      (ready & impl::TeamMemory::kGpuWorkspace) != 0
          ? impl::gpu_round_bytes(call_.team, ready, CollectiveCall::kMostThreads)
          : impl::host_round_bytes(call_.team, ready);
  const impl::Algorithm algorithm = impl::select_algorithm(call(), {round_bytes, false});
  return algorithm == impl::Algorithm::one_shot || algorithm == impl::Algorithm::tree;
}

unsigned StreamCollective::threads_of_short_call() const {
  const std::uint64_t words =
      call().moves_data() ? (call().bytes() + 7) / 8 * std::min(call_.team.size, impl::kMaxFanOut) : 0;
  return static_cast<unsigned>(
      std::clamp<std::uint64_t>(round_up(words / 2, 32), 32, CollectiveCall::kMostThreads));
}

void StreamCollective::launch(void* stream, std::uint64_t ticket, bool is_for_host) {
  call_.ticket = ticket;
  call_.is_for_host = is_for_host;
  if (is_short())
    return gpu_.launch(call_, {.blocks = 1, .threads = threads_of_short_call(), .overlaps = true}, stream);

  const std::uint64_t bytes = std::max(call().source_bytes(), call().destination_bytes());
  const unsigned most = std::min(gpu_.most_waiting_blocks(),
                                 call_.team.nodes > 1 ? kMostRemoteChannels : impl::Traits::kMostChannels);
  call_.offer.channels =
      std::bit_floor(static_cast<unsigned>(std::clamp<std::uint64_t>(bytes / kBytesOfBlock, 1, most)));
  unsigned blocks = call_.offer.channels;
  if (call_.offer.places != 0) {
    const unsigned most_blocks = std::min(gpu_.most_waiting_blocks(), kMostTwoShotBlocks);
    blocks =
        static_cast<unsigned>(std::clamp<std::uint64_t>(bytes / (2 * kBytesOfBlock), blocks, most_blocks));
  }
  if (call_.offer.places != 0 && bytes >= kShortestForWholeGpu) {
    call_.stage = CollectiveCall::opening;
    gpu_.launch(call_, {.blocks = 1, .threads = 32, .overlaps = true}, stream);
    call_.stage = CollectiveCall::rest;
    blocks = std::max({blocks, gpu_.resident_blocks(), 2U});
  }
  gpu_.launch(call_, {.blocks = blocks, .threads = kBlockThreads, .overlaps = true}, stream);
}

}  // namespace farheap::client
