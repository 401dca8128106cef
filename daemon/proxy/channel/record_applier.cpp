#include "daemon/proxy/channel/record_applier.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <new>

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
    : context_(context), rma_(context.pool), copies_(context.ranks.size()), updates_(context.ranks.size()) {}

bool RecordApplier::apply(RxFrame& received, const TimeSlice& slice) {
  for (std::size_t count = 0; !received.records.at_end(); ++count) {
    if (slice.is_over_after(count) || !apply_record(received, slice)) return false;
  }
  received.records.check_reply_is_full();
  for (std::size_t target = 0; target < updates_.size(); ++target) {
    if (!updates_are_queued(target)) return false;
  }
  received.copies = copies_;
  received.last_rma = rma_.last();
  return true;
}

bool RecordApplier::is_visible(const RxFrame& applied) const {
  if (!rma_.has_finished(applied.last_rma)) return false;
  for (std::size_t target = 0; target < applied.copies.size(); ++target) {
    if (!context_.ranks[target].memory.reached(applied.copies[target])) return false;
  }
  return true;
}

/// If the record writes a value, this also applies the run of like values that follows it.
bool RecordApplier::apply_record(RxFrame& received, const TimeSlice& slice) {
  RecordReader& records = received.records;
  const ParsedRecord parsed = records.peek();
  const Record& record = parsed.record;
  const std::size_t target = find_target(record.rank);
  if (record.action == Action::pull || record.action == Action::push) {
    if (!queue_rma(record, target, parsed.payload, *received.lane)) return false;
  } else if (record.action == Action::write || record.action == Action::read) {
    if (!rma_.idle() || !transfer(record, target, parsed.payload, parsed.result)) return false;
  } else {
    if (!rma_.idle() || !update(record, target, parsed.payload, parsed.result)) return false;
  }
  records.advance(parsed);
  received.may_signal_kernel =
      record.action == Action::update && record.region == impl::Region::gpu_heap && !records.has_results();

  if (record.action != Action::write || record.bytes > 8) return true;
  if (record.region == impl::Region::gpu_heap) {
    scatter_on_gpu(received, target, record.bytes, slice);
  } else if (gpu_is_settled(target)) {
    while (scatter_on_host(records, context_.ranks[target].memory, record.bytes)) continue;
  }
  return true;
}

/// Applies the records that follow, as long as they write relaxed and aligned values of `bytes` to the rank's
/// GPU heap. The list of values overwrites those records in the request, which is kept until the GPU has read
/// it.
void RecordApplier::scatter_on_gpu(RxFrame& received, std::size_t target, std::uint32_t bytes,
                                   const TimeSlice& slice) {
  LocalRank& rank = context_.ranks[target];
  std::byte* first = received.records.position();
  auto* values = reinterpret_cast<Value*>(first);
  std::size_t most = received.records.most_values();
  if (slice.is_shared() && !rank.memory.scatters_at_once()) most = std::min(most, TimeSlice::kFewGpuWords);

  std::size_t count = 0;
  for (; count < most; ++count) {
    const std::byte* next = first + count * frame::kValueBytes;
    const auto record = load<Record>(next);
    if (record.action != Action::write || record.is_relaxed == 0 || record.bytes != bytes ||
        record.rank != rank.memory.rank() || record.region != impl::Region::gpu_heap) {
      break;
    }
    const ResolvedAddress place = rank.memory.resolve({record.region, record.offset}, bytes);
    if (!place.on_gpu || !std::has_single_bit(bytes) ||
        (reinterpret_cast<std::uintptr_t>(place.data) & (bytes - 1)) != 0) {
      break;
    }
    new (values + count) Value{place.data, load<std::uint64_t>(next + sizeof record)};
  }
  if (count == 0) return;
  received.records.skip_values(count);
  copies_[target] = rank.memory.scatter({values, count}, bytes, context_.pool.is_in_arena(received.request));
  rank.traffic->gpu_staged_bytes += count * bytes;
}

bool RecordApplier::transfer(const Record& record, std::size_t target, const std::byte* payload,
                             std::byte* result) {
  RankMemory& memory = context_.ranks[target].memory;
  const ResolvedAddress place = memory.resolve({record.region, record.offset}, record.bytes);
  const bool is_ordered = place.on_gpu ? updates_are_queued(target) : gpu_is_settled(target);
  if (!is_ordered) return false;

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
  const ResolvedAddress place = memory.resolve({record.region, record.offset}, record.bytes);
  if (record.region > impl::Region::gpu_heap) throw_bad_frame(context_.origin, "an atomic outside the heaps");
  if (reinterpret_cast<std::uintptr_t>(place.data) % record.bytes != 0) {
    throw Failure(Code::invalid_argument, "an atomic at offset ", record.offset,
                  " is misaligned, since the export starts at no multiple of ", record.bytes, " bytes");
  }
  const auto operands = load<frame::Operands>(payload);
  memory.guard().check();
  if (place.on_gpu) {
    updates_[target] =
        memory.atomics().submit({place.data, record.bytes, record.op, operands, result, &memory.guard()});
    return true;
  }

  const auto try_update =
      record.bytes == 8 ? try_update_host_word<std::uint64_t> : try_update_host_word<std::uint32_t>;
  std::uint64_t old = 0;
  if (!gpu_is_settled(target) || !try_update(place.data, record.op, operands, old)) return false;
  if (result != nullptr) store(result, old);
  return true;
}

/// Once this is true, whatever enters the target's stream comes after the channel's atomics.
bool RecordApplier::updates_are_queued(std::size_t target) {
  if (updates_[target] == 0) return true;
  RankMemory& memory = context_.ranks[target].memory;
  if (!memory.atomics().applied(updates_[target])) return false;
  memory.guard()
      .check();  // The engine skips the atomics of a rank that has failed, and reports them as applied.
  updates_[target] = 0;
  copies_[target] = memory.stream().tail();
  return true;
}

/// Whether the target's GPU has finished everything that this channel has given it.
bool RecordApplier::gpu_is_settled(std::size_t target) {
  return updates_are_queued(target) && context_.ranks[target].memory.reached(copies_[target]);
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
