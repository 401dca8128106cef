#include "daemon/proxy/link/lanes.hpp"

#include <algorithm>

#include "common/failure.hpp"
#include "daemon/proxy/link/unaligned.hpp"

namespace farheap::daemon {

Lane& Lanes::lane(std::uint32_t worker_index, Rail rail, Rail far_rail) {
  const auto [entry, is_new] =
      lanes_.try_emplace({worker_index, rail, far_rail}, Lane{nullptr, worker_index, rail, far_rail});
  Lane& lane = entry->second;
  if (is_new && worker_index != layout_.own_index) {
    const WorkerAddress& far = layout_.workers[worker_index];
    lane.link = link_table_.link(rail, far.id, far_rail, far.nics[far_rail].address);
    lane.ping = lane.link->ping();
  }
  return lane;
}

Lane& Lanes::accept(const frame::Header& header, Rail rail) {
  const WorkerAddress& far = layout_.workers[header.sender_index];
  if (header.sender_index == layout_.own_index) return lane(header.sender_index, 0, 0);
  if (header.sender_rail >= far.nics.size() || far.nics[header.sender_rail].address.empty())
    throw Failure(Code::internal, "node ", far.node, " sent a frame from a NIC that it had not named");
  Lane& arrival = lane(header.sender_index, rail, header.sender_rail);
  arrival.has_carried = true;
  if (header.kind == frame::Kind::request || header.kind == frame::Kind::reply) {
    ++arrival.received;
    arrival.link->note_activity();
  }
  return arrival;
}

Lane& Lanes::nearest(const Rails& rails, Lane& arrival) {
  if (std::ranges::count(rails.preferred, arrival.rail) > 0) return arrival;
  const NicAddress& far = layout_.workers[arrival.worker_index].nics[arrival.far_rail];
  for (const bool needs_router : {false, true}) {
    for (const Rail rail : rails.preferred) {
      if ((layout_.own().nics[rail].network != far.network) != needs_router) continue;
      if (Lane& nearer = lane(arrival.worker_index, rail, arrival.far_rail); nearer.is_open()) {
        nearer.has_carried = true;
        return nearer;
      }
    }
  }
  return arrival;
}

void Lanes::send_request(Lane& lane, Buffer request, const GatherSegment& segment) {
  lane.ack_delay.note_request();
  if (lane.ack_delay.is_holding()) {
    const Buffer held = lane.ack_delay.take();
    const auto reply = load<frame::Header>(held.data());
    store(request.data() + offsetof(frame::Header, ack),
          frame::Ack{reply.sequence, reply.origin, reply.producer, 1});
  }
  send(lane, std::move(request), segment);
  send_held_replies(lane);
}

void Lanes::send_held_replies(Lane& lane) {
  while (lane.ack_delay.is_holding()) send(lane, lane.ack_delay.take());
}

void Lanes::send_reply(Lane& lane, Buffer reply) {
  const bool is_ack = lane.link && reply.size() == sizeof(frame::Header);
  const bool was_holding = lane.ack_delay.is_holding();
  if (!is_ack || !lane.ack_delay.try_hold(reply, Clock::now())) {
    send_held_replies(lane);  // The origin completes its frames in order.
    send(lane, std::move(reply));
  } else if (!was_holding) {
    holding_.push_back(&lane);
  }
}

bool Lanes::send_due_replies() {
  if (holding_.empty()) return false;
  const Clock::time_point now = Clock::now();
  for (Lane* lane : holding_) {
    if (lane->ack_delay.expire(now)) send_held_replies(*lane);
  }
  std::erase_if(holding_, [](const Lane* lane) { return !lane->ack_delay.is_holding(); });
  return true;
}

void Lanes::send(Lane& lane, Buffer frame, const GatherSegment& segment) {
  ++lane.sent;
  if (lane.link) return lane.link->send(std::move(frame), segment);
  segment.copy_into(frame);
  link_table_.loop_back(std::move(frame));
}

void Lanes::check_counts() {
  if (last_check_tick_ == link_table_.ticks()) return;
  last_check_tick_ = link_table_.ticks();
  for (const auto& [key, lane] : lanes_) {
    if (lane.link && lane.sent > 0) send_count(frame::Kind::count_check, lane);
  }
}

/// A count check can overtake frames, so frames count as lost only if they stay missing while no others
/// arrive.
void Lanes::on_count_check(const frame::Header& header, Lane& lane) {
  if (!lane.link) return;
  if (header.kind == frame::Kind::count_check) send_count(frame::Kind::count_reply, lane);
  const bool has_grown = lane.received != lane.received_at_last_check;
  lane.received_at_last_check = lane.received;
  if (lane.received >= lane.expected) lane.expected = header.sequence;
  if (has_grown || lane.received >= lane.expected) {
    lane.checks_short = 0;
    return;
  }
  ++lane.checks_short;
  // Each end sends one check in a tick, so this end sees two.
  if (lane.checks_short == 2 * Link::kSilentTicks) throw_broken(lane, "a frame was lost with its connection");
}

void Lanes::send_count(frame::Kind kind, const Lane& lane) {
  frame::Header header = header_for(kind, lane.worker_index);
  header.sequence = lane.sent;
  header.sender_rail = lane.rail;
  Buffer frame = pool_.take(sizeof header);
  store(frame.data(), header);
  lane.link->send(std::move(frame));
}

frame::Header Lanes::header_for(frame::Kind kind, std::uint32_t worker_index) const {
  return {.version = frame::kVersion,
          .kind = kind,
          .job = layout_.id,
          .sender = layout_.own().id.incarnation,
          .receiver = layout_.workers[worker_index].id.incarnation,
          .sender_index = layout_.own_index,
          .sender_worker = layout_.own().id.worker};
}

void Lanes::check_unaffected(const Link& broken) const {
  for (const auto& [key, lane] : lanes_) {
    if (lane.link.get() == &broken && lane.has_carried) throw_broken(lane, broken.last_failure());
  }
}

void Lanes::throw_broken(const Lane& lane, std::string_view cause) const {
  throw Failure(Code::unavailable, "the link from ", describe(lane), " broke: ", cause,
                "; check both NICs with `farheap topo`, and start the job again");
}

std::string Lanes::describe(const Lane& lane) const {
  const WorkerAddress& far = layout_.workers[lane.worker_index];
  return cat(layout_.own().nics[lane.rail].nic, " of node ", layout_.own().node, " to ",
             far.nics[lane.far_rail].nic, " of node ", far.node);
}

}  // namespace farheap::daemon
