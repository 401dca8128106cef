#include "client/src/collectives/stream_collective.hpp"

#include <algorithm>
#include <bit>

namespace farheap::client {
namespace {

constexpr std::uint64_t kRowBytes = 16;

unsigned threads_for(std::uint64_t rows) {
  return static_cast<unsigned>(std::clamp<std::uint64_t>(round_up(rows, 32), 32, kBlockThreads));
}

}  // namespace

unsigned blocks_for(std::uint64_t bytes, std::uint64_t most) {
  return static_cast<unsigned>(std::clamp<std::uint64_t>(bytes / (128 * kKiB), 1, most));
}

StreamCollective::StreamCollective(Team& team, const farheap_collective& collective, void* stream)
    : context_(team.job().state.context()),
      team_(team.table()),
      gpu_(team.job().state.gpu()),
      kernel_team_(team.kernel_table()),
      schedule_{team_, collective},
      stream_(stream) {}

void StreamCollective::launch() const {
  if (schedule_.phases() == 0) return launch_barrier(CollectiveCall::whole);
  const bool folds = is_small() && schedule_.reduces() && is_direct();
  const unsigned sharers = blocks();
  if (sharers == 1 && !folds) return launch_stage(CollectiveCall::whole, 1, kBlockThreads);
  launch_barrier(CollectiveCall::open);
  for (std::uint64_t phase = 0; phase < schedule_.phases(); ++phase) {
    folds ? launch_fold() : launch_stage(CollectiveCall::work, sharers, kBlockThreads, phase);
    launch_barrier(CollectiveCall::close);
  }
}

bool StreamCollective::is_on_gpu(const void* place) const {
  return impl::locate(context_, place, 1).region == impl::Region::gpu_heap;
}

/// Whether it only loads and stores GPU memory, so that its blocks wait for nothing.
bool StreamCollective::is_direct() const {
  const auto is_mapped = [&](int rank) { return impl::mapped(context_, {impl::Region::gpu_heap, 0}, rank); };
  return is_on_gpu(schedule_.call.from) &&
         (!schedule_.shares_destination() || is_on_gpu(schedule_.call.to)) &&
         std::all_of(team_.ranks, team_.ranks + team_.size, is_mapped);
}

unsigned StreamCollective::blocks() const {
  const std::uint64_t bytes = std::max(schedule_.to_bytes(), schedule_.from_bytes());
  // The daemons do best with shares of a whole frame, which is twice the usual.
  if (schedule_.reduces() && schedule_.rounds() > 1) return blocks_for(schedule_.slot_bytes() / 2);
  return is_direct() ? blocks_for(bytes, 128) : blocks_for(bytes);
}

unsigned char* StreamCollective::peer_address(const void* own, int rank) const {
  return impl::mapped(context_, impl::locate(context_, own, 1), rank);
}

void StreamCollective::launch_stage(CollectiveCall::Stage stage, unsigned blocks, unsigned threads,
                                    std::uint64_t phase) const {
  gpu_.launch(
      CollectiveCall{gpu_.kernel_context().address, kernel_team_.address, schedule_.call, stage, phase},
      {blocks, threads}, stream_);
}

/// A stage that has no phase in it.
void StreamCollective::launch_barrier(CollectiveCall::Stage stage) const {
  if (is_small() && !schedule_.is(FARHEAP_ALL_TO_ALL_UNEVEN))
    return launch_meeting(stage == CollectiveCall::close ? schedule_.bare_signature()
                                                         : schedule_.signature(context_));
  // Idle warps would only queue up for what they all read.
  launch_stage(stage, 1, schedule_.goes_by_mail() ? threads_for(schedule_.letter_bytes() / kRowBytes) : 1);
}

void StreamCollective::launch_meeting(const impl::Signature& signature) const {
  const auto words = std::bit_cast<impl::SignatureWords>(signature);
  MeetingCall call{.context = gpu_.kernel_context().copy,
                   .team = kernel_team_.copy,
                   .signature = words,
                   .digest = words.digest(),
                   .quiets = schedule_.is(FARHEAP_BARRIER)};
  for (int index = 0; index < team_.size; ++index)
    call.seats[index] = {peer_address(team_.meeting, team_.ranks[index]), team_.ranks[index]};
  if (schedule_.goes_by_mail()) {
    call.mail = schedule_.call;
    call.mail.reduce = schedule_.operation();
    call.letter_rows = static_cast<unsigned>(schedule_.letter_bytes() / kRowBytes);
    call.own_letter = team_.letter_index();
  }
  const std::uint64_t rows = std::uint64_t{call.letter_rows} * team_.size;
  gpu_.launch(call,
              {.blocks = 1,
               .threads = std::min(threads_for(rows) + 32, MeetingCall::kMostThreads),
               .shared_bytes = static_cast<unsigned>(rows * kRowBytes),
               .overlaps = true},
              stream_);
}

void StreamCollective::launch_fold() const {
  const farheap_collective& collective = schedule_.call;
  const impl::Span mine = schedule_.block(team_.index);
  if (mine.bytes == 0) return;
  FoldCall call{.failed = &gpu_.kernel_context().copy.producer->failed,
                .bytes = mine.bytes,
                .type = collective.type,
                .reduce = schedule_.operation(),
                .operand_count = team_.size,
                .result_count = 1,
                .results = {static_cast<unsigned char*>(collective.to)}};
  if (schedule_.is(FARHEAP_ALL_REDUCE)) call.result_count = team_.size;
  for (int i = 0; i < team_.size; ++i) {
    call.operands[i] = peer_address(collective.from, team_.neighbours[i]) + mine.start;
    if (schedule_.is(FARHEAP_ALL_REDUCE))
      call.results[i] = peer_address(collective.to, team_.neighbours[i]) + mine.start;
  }
  constexpr std::uint64_t kBlockBytes = kRowBytes * FoldCall::kThreads;
  gpu_.launch(call,
              {static_cast<unsigned>(round_up(mine.bytes, kBlockBytes) / kBlockBytes), FoldCall::kThreads},
              stream_);
}

}  // namespace farheap::client
