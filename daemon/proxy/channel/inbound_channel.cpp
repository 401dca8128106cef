#include "daemon/proxy/channel/inbound_channel.hpp"

#include <algorithm>
#include <bit>

#include "common/prefetch.hpp"

namespace farheap::daemon {

using frame::Action;
using frame::Record;

void InboundChannel::receive(const frame::Header& header, Buffer request, Lane& lane) {
  if (header.sequence < answered_) return;  // a duplicate
  if (header.sequence - answered_ >= frame::kWindow) refuse("a frame that it had no credit for");
  RxFrame& slot = arrival(header.sequence);
  if (slot.request) return;  // a duplicate
  if (header.reply_bytes < sizeof header || header.reply_bytes > frame::kMaxBytes) {
    refuse("a frame whose reply has an impossible size");
  }
  slot.lane = &lane;
  slot.request = std::move(request);
  slot.reply = context_.pool.take(header.reply_bytes);
  slot.read = slot.written = sizeof header;
}

bool InboundChannel::progress(const TimeSlice& slice) {
  bool worked = rma_.progress();
  const RmaQueue::Serial last_rma = rma_.last();
  while (applied_ - answered_ < frame::kWindow && arrival(applied_).request) {
    RxFrame& next = arrival(applied_);
    const std::size_t read = next.read;
    const bool finished = apply(next, slice);
    worked |= finished || next.read != read;
    if (!finished) break;
    ++applied_;
    if (slice.is_over()) break;
  }
  if (rma_.last() != last_rma) rma_.progress();
  return send_replies() || worked;
}

bool InboundChannel::apply(RxFrame& arrival, const TimeSlice& slice) {
  for (std::size_t records = 0; arrival.read < arrival.request.size(); ++records) {
    if (slice.is_over_after(records) || !apply_record(arrival, slice)) return false;
  }
  if (arrival.written != arrival.reply.size()) refuse("a frame that reads less than its reply holds");
  for (std::size_t target = 0; target < updates_.size(); ++target) {
    if (!updates_are_queued(target)) return false;
  }
  arrival.copies = copies_;
  arrival.last_rma = rma_.last();
  return true;
}

bool InboundChannel::apply_record(RxFrame& arrival, const TimeSlice& slice) {
  const std::size_t unread = arrival.request.size() - arrival.read;
  if (unread < sizeof(Record)) refuse("a frame that ends inside a record");
  const auto record = load<Record>(arrival.request.data() + arrival.read);
  const std::byte* payload = arrival.request.data() + arrival.read + sizeof record;

  std::size_t payload_bytes = 0;
  std::size_t result_bytes = 0;
  switch (record.action) {
    case Action::write:
      payload_bytes = frame::padded(record.bytes);
      break;
    case Action::read:
      result_bytes = frame::padded(record.bytes);
      break;
    case Action::fetch:
      result_bytes = 8;
      [[fallthrough]];
    case Action::update:
      payload_bytes = sizeof(frame::Operands);
      break;
    case Action::pull:
    case Action::push:
      payload_bytes = sizeof(frame::RndvDescriptor);
      if (payload_bytes > unread - sizeof record) break;
      if (load<frame::RndvDescriptor>(payload).key_bytes > frame::kLongestKey ||
          record.bytes > frame::kPieceBytes)
        refuse("a rendezvous record that is too long");
      payload_bytes += frame::padded(load<frame::RndvDescriptor>(payload).key_bytes);
      break;
    default:
      refuse("a record of an unknown kind");
  }
  if (record.bytes == 0 || payload_bytes > unread - sizeof record ||
      result_bytes > arrival.reply.size() - arrival.written) {
    refuse("a record that does not fit its frame");
  }

  std::byte* result = result_bytes > 0 ? arrival.reply.data() + arrival.written : nullptr;
  const std::size_t target = find_target(record.rank);
  if (record.action == Action::pull || record.action == Action::push) {
    if (!queue_rma(record, target, payload, *arrival.lane)) return false;
  } else {
    const bool transfers = record.action == Action::write || record.action == Action::read;
    if (!rma_.idle() ||
        !(transfers ? transfer(record, target, payload, result) : update(record, target, payload, result)))
      return false;
  }
  arrival.read += sizeof record + payload_bytes;
  arrival.written += result_bytes;
  arrival.may_signal_kernel = record.action == Action::update && record.region == impl::Region::gpu_heap &&
                              arrival.written == sizeof(frame::Header);
  if (record.action != Action::write || record.bytes > 8) return true;
  if (record.region == impl::Region::gpu_heap) {
    scatter_on_gpu(arrival, target, record.bytes, slice);
  } else if (gpu_is_settled(target)) {
    while (scatter_on_host(arrival, context_.ranks[target].memory, record.bytes)) continue;
  }
  return true;
}

/// Applies some of the records that follow, while they write values of `bytes` to host memory of this rank.
/// Each would wait for its own miss of the cache, so all are fetched before any is written.
bool InboundChannel::scatter_on_host(RxFrame& arrival, const RankMemory& memory, std::uint32_t bytes) {
  std::array<std::byte*, 64> places;
  const std::byte* records = arrival.request.data() + arrival.read;
  const std::size_t most =
      std::min(places.size(), (arrival.request.size() - arrival.read) / frame::kValueBytes);
  std::size_t count = 0;
  for (; count < most; ++count) {
    const auto record = load<Record>(records + count * frame::kValueBytes);
    if (record.action != Action::write || record.bytes != bytes || record.rank != memory.rank()) break;
    const ResolvedAddress place = memory.resolve({record.region, record.offset}, bytes);
    if (place.on_gpu) break;
    prefetch_for_writing(places[count] = place.data);
  }
  const WriteGuard guard = memory.guard();
  for (std::size_t i = 0; i < count; ++i)
    guard.write_host(places[i], records + i * frame::kValueBytes + sizeof(Record), bytes);
  arrival.read += count * frame::kValueBytes;
  return count == places.size();
}

/// Applies the records that follow, while they write values of `bytes` to this rank's GPU heap and may
/// overtake each other. Their list takes their place in the request, which lasts until the GPU has read it.
void InboundChannel::scatter_on_gpu(RxFrame& arrival, std::size_t target, std::uint32_t bytes,
                                    const TimeSlice& slice) {
  LocalRank& rank = context_.ranks[target];
  auto* values = reinterpret_cast<Value*>(arrival.request.data() + arrival.read);
  const std::size_t most =
      slice.is_shared() && !rank.memory.scatters_at_once() ? TimeSlice::kFewGpuWords : SIZE_MAX;
  std::size_t count = 0;
  for (; count < most && arrival.request.size() - arrival.read >= frame::kValueBytes;
       arrival.read += frame::kValueBytes) {
    const std::byte* next = arrival.request.data() + arrival.read;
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
    new (values + count++) Value{place.data, load<std::uint64_t>(next + sizeof record)};
  }
  if (count == 0) return;
  copies_[target] = rank.memory.scatter({values, count}, bytes, context_.pool.is_in_arena(arrival.request));
  rank.traffic->gpu_staged_bytes += count * bytes;
}

bool InboundChannel::transfer(const Record& record, std::size_t target, const std::byte* payload,
                              std::byte* result) {
  RankMemory& memory = context_.ranks[target].memory;
  const ResolvedAddress place = memory.resolve({record.region, record.offset}, record.bytes);
  if (!(place.on_gpu ? updates_are_queued(target) : gpu_is_settled(target))) return false;

  if (result != nullptr)
    store<std::uint64_t>(result + frame::padded(record.bytes) - 8, 0);  // the padding must not leak old bytes
  const RankMemory::Mark copy = result != nullptr ? memory.read(result, place, record.bytes)
                                                  : memory.write(place, payload, record.bytes);
  copies_[target] = std::max(copies_[target], copy);
  context_.ranks[target].count_gpu_bytes(place, record.bytes, false);
  return true;
}

bool InboundChannel::queue_rma(const Record& record, std::size_t target, const std::byte* payload,
                               Lane& lane) {
  if (!lane.link || !context_.lanes.layout().own().supports_rndv_for(record.action == Action::pull))
    refuse("a rendezvous record, which this daemon does not take");
  if ((record.is_fenced != 0 && !rma_.idle()) || !gpu_is_settled(target)) return false;
  const auto descriptor = load<frame::RndvDescriptor>(payload);
  LocalRank& rank = context_.ranks[target];
  const RmaQueue::RmaRequest request{
      .pulls = record.action == Action::pull,
      .target = rank,
      .address = {record.region, record.offset},
      .bytes = record.bytes,
      .lane = context_.lanes.nearest(rank.rails, lane),
      .remote_address = descriptor.address,
      .key = {reinterpret_cast<const char*>(payload + sizeof descriptor), descriptor.key_bytes}};
  if (!rma_.try_add(request)) return false;
  context_.lanes.count(request.lane, {request.pulls ? 0 : record.bytes, request.pulls ? record.bytes : 0});
  return true;
}

bool InboundChannel::update(const Record& record, std::size_t target, const std::byte* payload,
                            std::byte* result) {
  if (!is_operator(record.op) || (record.bytes != 4 && record.bytes != 8) ||
      record.offset % record.bytes != 0) {
    refuse("an atomic that is unknown or misaligned");
  }
  RankMemory& memory = context_.ranks[target].memory;
  const ResolvedAddress place = memory.resolve({record.region, record.offset}, record.bytes);
  if (record.region > impl::Region::gpu_heap) {
    refuse("an atomic outside the heaps");
  }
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
bool InboundChannel::updates_are_queued(std::size_t target) {
  if (updates_[target] == 0) return true;
  RankMemory& memory = context_.ranks[target].memory;
  if (!memory.atomics().applied(updates_[target])) return false;
  memory.guard().check();  // since the agent may have left them out
  updates_[target] = 0;
  copies_[target] = memory.stream().tail();
  return true;
}

bool InboundChannel::gpu_is_settled(std::size_t target) {
  return updates_are_queued(target) && context_.ranks[target].memory.reached(copies_[target]);
}

bool InboundChannel::send_replies() {
  const std::uint64_t before = answered_;
  for (; answered_ < applied_ && rma_.has_finished(arrival(answered_).last_rma); ++answered_) {
    RxFrame& done = arrival(answered_);
    for (std::size_t target = 0; target < done.copies.size(); ++target) {
      if (!context_.ranks[target].memory.reached(done.copies[target])) return answered_ != before;
    }
    if (is_giving_way(done)) return true;  // so that the worker stays awake
    gives_way_until_.reset();
    frame::Header header = context_.header;
    header.sequence = answered_;
    header.sender_rail = done.lane->rail;
    store(done.reply.data(), header);
    context_.lanes.count(*done.lane, {done.reply.size(), done.request.size()});
    done.request = {};
    context_.lanes.send(*done.lane, std::move(done.reply));
  }
  return answered_ != before;
}

/// A kernel that has been signalled often has a command to give at once, and that would wait for the sending
/// of the reply. So a reply that is the last for now lets it go first.
bool InboundChannel::is_giving_way(const RxFrame& done) {
  constexpr Duration kTimeToReact = std::chrono::microseconds(2);
  if (!done.may_signal_kernel || answered_ + 1 != applied_) return false;
  const Clock::time_point now = Clock::now();
  if (!gives_way_until_) gives_way_until_ = now + kTimeToReact;
  return now < *gives_way_until_;
}

std::size_t InboundChannel::find_target(Rank rank) const {
  const auto found =
      std::lower_bound(context_.ranks.begin(), context_.ranks.end(), rank,
                       [](const LocalRank& local, Rank wanted) { return local.memory.rank() < wanted; });
  if (found == context_.ranks.end() || found->memory.rank() != rank)
    refuse("a record for a rank of another node");
  return static_cast<std::size_t>(found - context_.ranks.begin());
}

void InboundChannel::refuse(std::string_view what) const {
  throw Failure(Code::internal, "node ", context_.origin.node, " sent ", what);
}

}  // namespace farheap::daemon
