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
  for (const Rail rail : rails.preferred) {
    if (layout_.own().nics[rail].network != far.network) continue;
    if (Lane& nearer = lane(arrival.worker_index, rail, arrival.far_rail); nearer.is_open()) {
      nearer.has_carried = true;
      return nearer;
    }
  }
  return arrival;
}

void Lanes::send(Lane& lane, Buffer frame, const GatherSegment& segment) {
  ++lane.sent;
  if (lane.link) return lane.link->send(std::move(frame), segment);
  segment.copy_into(frame);
  link_table_.loop_back(std::move(frame));
}

void Lanes::check_counts() {
  if (std::exchange(last_check_tick_, link_table_.ticks()) == link_table_.ticks()) return;
  for (const auto& [key, lane] : lanes_) {
    if (lane.link && lane.sent > 0) send_count(frame::Kind::count_check, lane);
  }
}

/// An audit can overtake frames, so a shortfall counts only if it lasts while nothing comes.
void Lanes::on_count_check(const frame::Header& header, Lane& lane) {
  if (!lane.link) return;
  if (header.kind == frame::Kind::count_check) send_count(frame::Kind::count_reply, lane);
  const bool has_grown = std::exchange(lane.received_at_last_check, lane.received) != lane.received;
  if (lane.received >= lane.expected) lane.expected = header.sequence;
  if (has_grown || lane.received >= lane.expected) {
    lane.checks_short = 0;
  } else if (++lane.checks_short == 2 * Link::kSilentTicks) {  // each end may ask once in a tick
    throw_broken(lane, "a frame was lost with its connection");
  }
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

LaneSelector::LaneSelector(Lanes& lanes, const Rails& rails, std::uint32_t worker_index)
    : lanes_(lanes), rails_(rails), station_(worker_index) {
  replan();
}

void LaneSelector::replan() {
  preferred_.clear();
  fallbacks_.clear();
  if (station_ == lanes_.layout().own_index) return preferred_.push_back(&lanes_.lane(station_, 0, 0));
  for (const Rail rail : rails_.preferred) add_lanes(preferred_, rail, 1);
}

/// A far NIC on the same network comes first, since there may be no route to another. Then one that is near
/// its worker, and then the one in the same position, which on most clusters is on the same switch.
void LaneSelector::add_lanes(std::vector<Lane*>& list, Rail rail, std::size_t count) {
  const NicAddress& own = lanes_.layout().own().nics[rail];
  const std::vector<NicAddress>& nics = lanes_.layout().workers[station_].nics;
  std::vector<Rail> partners;
  for (std::size_t step = 0; step < nics.size() && !own.address.empty(); ++step) {
    const auto far = static_cast<Rail>((rail + step) % nics.size());
    if (!nics[far].address.empty()) partners.push_back(far);
  }
  std::ranges::stable_sort(partners, {}, [&](Rail far) {
    return std::pair(nics[far].network != own.network, !nics[far].is_near);
  });
  // A NIC that has partners on its own network would reach the others through another NIC, if at all.
  const auto is_local = [&](Rail far) { return nics[far].network == own.network; };
  if (!partners.empty() && is_local(partners.front())) std::erase_if(partners, std::not_fn(is_local));
  partners.resize(std::min(partners.size(), count));
  for (const Rail far : partners) {
    Lane* lane = &lanes_.lane(station_, rail, far);
    if (std::ranges::count(preferred_, lane) == 0) list.push_back(lane);
  }
}

Lane* LaneSelector::pick(bool stripes) {
  Lane* picked = nullptr;
  for (std::size_t step = 0; step < preferred_.size() && picked == nullptr; ++step) {
    Lane* lane = preferred_[(stripes ? next_stripe_++ : step) % preferred_.size()];
    if (lane->is_open()) picked = lane;
  }
  if (picked == nullptr && (picked = find_fallback()) == nullptr) return nullptr;
  no_path_since_.reset();
  picked->has_carried = true;
  return picked;
}

bool LaneSelector::is_striped() const {
  return preferred_.size() > 1 ||
         (!preferred_.empty() && preferred_[0]->link && preferred_[0]->link->io_threads() > 1);
}

Lane* LaneSelector::find_fallback() {
  for (Lane* lane : fallbacks_) {
    if (lane->is_open()) return lane;
  }
  const LinkTable& link_table = lanes_.link_table();
  if (!no_path_since_) no_path_since_ = link_table.ticks();
  const std::uint64_t waited = link_table.ticks() - *no_path_since_;
  const auto may_open = [&](const Lane* lane) { return link_table.local_nic(lane->rail).is_up; };
  if (fallbacks_.empty() && (waited >= 2 || std::ranges::none_of(preferred_, may_open))) {
    for (std::size_t rail = 0; rail < lanes_.layout().own().nics.size(); ++rail) {
      if (!rails_.is_strict || std::ranges::count(rails_.preferred, rail) > 0)
        add_lanes(fallbacks_, static_cast<Rail>(rail), 2);
    }
  }
  if (waited <= 2 + Link::kSilentTicks) return nullptr;

  std::string tried;
  for (const std::vector<Lane*>* list : {&preferred_, &fallbacks_}) {
    for (const Lane* lane : *list) {
      const std::string& failure = may_open(lane) ? lane->link->last_failure() : "its NIC is down";
      if (tried.size() < 1000)
        tried += cat(", from ", lanes_.describe(*lane), " (", failure.empty() ? "no answer" : failure, ')');
    }
  }
  throw Failure(Code::unavailable, "no link to node ", lanes_.layout().workers[station_].node, " works",
                tried, "; check the cables and routes, and that no firewall closes the data_ports");
}

}  // namespace farheap::daemon
