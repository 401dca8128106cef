#include "daemon/proxy/channel/record_applier.hpp"

#include <algorithm>
#include <array>

#include "common/failure.hpp"
#include "common/prefetch.hpp"

namespace farheap::daemon {
namespace {

using frame::Action;
using frame::Record;

/// How many values in host memory are prefetched together.
constexpr std::size_t kHostValuesAtOnce = 64;

/// Applies some of the records that follow, as long as they write values of `bytes` to the rank's host
/// memory. Each write would wait for its own cache miss, so all places are prefetched before any is written.
/// Returns whether more such records may follow.
bool scatter_on_host(RecordReader& records, const RankMemory& memory, std::uint32_t bytes) {
  std::array<std::byte*, kHostValuesAtOnce> places;
  const std::byte* first = records.position();
  const std::size_t most = std::min(places.size(), records.most_values());
  std::size_t count = 0;
  for (; count < most; ++count) {
    const auto record = load<Record>(first + count * frame::kValueBytes);
    if (record.action != Action::write || record.bytes != bytes || record.rank != memory.rank()) break;
    if (record.is_fenced != 0) break;
    const ResolvedAddress place = memory.resolve({record.region, record.offset}, bytes);
    if (place.on_gpu) break;
    places[count] = place.data;
    prefetch_for_writing(place.data);
  }
  const WriteGuard guard = memory.guard();
  for (std::size_t i = 0; i < count; ++i)
    guard.write_host(places[i], first + i * frame::kValueBytes + sizeof(Record), bytes);
  records.skip_values(count);
  return count == places.size();
}

}  // namespace

RecordApplier::RecordApplier(const InboundContext& context)
    : context_(context), rma_(context.pool), copies_(context.ranks.size()) {}

bool RecordApplier::apply(RxFrame& received, const TimeSlice& slice) {
  for (std::size_t count = 0; !received.records.at_end(); ++count) {
    if (slice.is_over_after(count) || !apply_record(received)) return false;
  }
  received.records.check_reply_is_full();
  received.copies = copies_;
  received.last_rma = rma_.last();
  return true;
}

bool RecordApplier::is_visible(const RxFrame& applied) const {
  if (!rma_.has_finished(applied.last_rma)) return false;
  for (std::size_t target = 0; target < applied.copies.size(); ++target) {
    if (!context_.ranks[target].memory.is_done(applied.copies[target])) return false;
  }
  return true;
}

/// If the record writes a value to host memory, this also applies the run of like values that follows it.
bool RecordApplier::apply_record(RxFrame& received) {
  RecordReader& records = received.records;
  const ParsedRecord parsed = records.peek();
  const Record& record = parsed.record;
  // Records mostly come in runs of one size, so this is probably where a later record starts.
  const std::size_t stride = sizeof record + parsed.payload_bytes;
  __builtin_prefetch(records.position() + stride * (stride < 128 ? 32 : 8));
  const std::size_t target = find_target(record.rank);
  if (record.is_fenced != 0) {
    for (LocalRank& rank : context_.ranks) rank.memory.fence();
  }
  if (record.action == Action::pull || record.action == Action::push) {
    if (!queue_rma(record, target, parsed.payload, *received.lane)) return false;
  } else if (record.action == Action::write || record.action == Action::read) {
    if (!rma_.idle() || !transfer(record, target, parsed.payload, parsed.result)) return false;
  } else {
    if (!rma_.idle() || !update(record, target, parsed.payload, parsed.result)) return false;
  }
  records.advance(parsed);

  if (record.action == Action::write && record.bytes <= 8 && gpu_is_settled(target)) {
    while (scatter_on_host(records, context_.ranks[target].memory, record.bytes)) continue;
  }
  return true;
}

bool RecordApplier::transfer(const Record& record, std::size_t target, const std::byte* payload,
                             std::byte* result) {
  RankMemory& memory = context_.ranks[target].memory;
  const ResolvedAddress place = memory.resolve({record.region, record.offset}, record.bytes);
  if (!place.on_gpu && !gpu_is_settled(target)) return false;

  RankMemory::Mark copy = 0;
  if (result != nullptr) {
    store<std::uint64_t>(result + frame::padded(record.bytes) - 8,
                         0);  // The padding must not leak old bytes.
    copy = memory.read(result, place, record.bytes);
  } else {
    copy = memory.write(place, payload, record.bytes);
  }
  copies_[target] = std::max(copies_[target], copy);
  context_.ranks[target].count_gpu_bytes(place, record.bytes, false);
  return true;
}

bool RecordApplier::queue_rma(const Record& record, std::size_t target, const std::byte* payload,
                              Lane& lane) {
  const bool pulls = record.action == Action::pull;
  if (!lane.link || !context_.lanes.layout().own().supports_rndv_for(pulls))
    throw_bad_frame(context_.origin, "a rendezvous record, which this daemon does not take");
  if (record.is_fenced != 0 && !rma_.idle()) return false;
  if (!gpu_is_settled(target)) return false;

  const auto descriptor = load<frame::RndvDescriptor>(payload);
  LocalRank& rank = context_.ranks[target];
  const RmaRequest request{
      .pulls = pulls,
      .target = rank,
      .address = {record.region, record.offset},
      .bytes = record.bytes,
      .lane = context_.lanes.nearest(rank.rails, lane),
      .remote_address = descriptor.address,
      .key = {reinterpret_cast<const char*>(payload + sizeof descriptor), descriptor.key_bytes}};
  if (!rma_.try_add(request)) return false;
  context_.lanes.count(request.lane,
                       {.sent_bytes = pulls ? 0 : record.bytes, .received_bytes = pulls ? record.bytes : 0});
  return true;
}

bool RecordApplier::update(const Record& record, std::size_t target, const std::byte* payload,
                           std::byte* result) {
  if (!is_operator(record.op) || (record.bytes != 4 && record.bytes != 8) ||
      record.offset % record.bytes != 0)
    throw_bad_frame(context_.origin, "an atomic that is unknown or misaligned");
  RankMemory& memory = context_.ranks[target].memory;
  if (record.op == Operator::share) {
    if (result != nullptr) store<std::uint64_t>(result, memory.try_share_atomics() ? 1 : 0);
    copies_[target] = memory.tail();
    return true;
  }
  const ResolvedAddress place = memory.resolve({record.region, record.offset}, record.bytes);
  if (record.region > impl::Region::gpu_heap) throw_bad_frame(context_.origin, "an atomic outside the heaps");
  if (reinterpret_cast<std::uintptr_t>(place.data) % record.bytes != 0) {
    throw Failure(Code::invalid_argument, "an atomic at offset ", record.offset,
                  " is misaligned, since the export starts at no multiple of ", record.bytes, " bytes");
  }
  const auto operands = load<frame::Operands>(payload);
  memory.guard().check();
  if (place.on_gpu) {
    copies_[target] = memory.update_on_gpu(place, record.bytes, record.op, operands, result);
    return true;
  }

  const auto try_update =
      record.bytes == 8 ? try_update_host_word<std::uint64_t> : try_update_host_word<std::uint32_t>;
  std::uint64_t old = 0;
  if (!gpu_is_settled(target) || !try_update(place.data, record.op, operands, old)) return false;
  if (result != nullptr) store(result, old);
  return true;
}

/// Whether the target's GPU has finished everything that this channel has given it.
bool RecordApplier::gpu_is_settled(std::size_t target) const {
  return context_.ranks[target].memory.is_done(copies_[target]);
}

std::size_t RecordApplier::find_target(Rank rank) const {
  const auto found =
      std::lower_bound(context_.ranks.begin(), context_.ranks.end(), rank,
                       [](const LocalRank& local, Rank wanted) { return local.memory.rank() < wanted; });
  if (found == context_.ranks.end() || found->memory.rank() != rank)
    throw_bad_frame(context_.origin, "a record for a rank of another node");
  return static_cast<std::size_t>(found - context_.ranks.begin());
}

}  // namespace farheap::daemon
