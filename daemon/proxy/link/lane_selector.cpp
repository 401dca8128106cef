#include "daemon/proxy/link/lane_selector.hpp"

#include <algorithm>
#include <functional>
#include <string>
#include <utility>

#include "common/failure.hpp"

namespace farheap::daemon {
namespace {

/// Returns the far NIC that a rail prefers. That is the one in the same position, which on most clusters is
/// on the same switch, if it is near the far worker. The other rails take the near NICs in turn.
std::size_t find_counterpart(const std::vector<NicAddress>& nics, Rail rail) {
  std::vector<std::size_t> near;
  std::size_t turn = 0;
  for (std::size_t position = 0; position < std::max<std::size_t>(nics.size(), rail); ++position) {
    const bool is_near = position < nics.size() && nics[position].is_near;
    if (is_near) near.push_back(position);
    if (!is_near && position < rail) ++turn;
  }
  return near.empty() || std::ranges::count(near, rail) > 0 ? rail : near[turn % near.size()];
}

}  // namespace

LaneSelector::LaneSelector(Lanes& lanes, const Rails& rails, std::uint32_t worker_index)
    : lanes_(lanes), rails_(rails), worker_index_(worker_index) {
  replan();
}

void LaneSelector::replan() {
  preferred_.clear();
  fallbacks_.clear();
  if (worker_index_ == lanes_.layout().own_index) {
    preferred_.push_back(&lanes_.lane(worker_index_, 0, 0));
    return;
  }
  for (const Rail rail : rails_.preferred) add_lanes(preferred_, rail, 1);
}

/// A far NIC on the same network comes first, since there may be no route to another. Then one that is near
/// its worker, starting from the rail's counterpart.
void LaneSelector::add_lanes(std::vector<Lane*>& list, Rail rail, std::size_t count) {
  const NicAddress& own = lanes_.layout().own().nics[rail];
  const std::vector<NicAddress>& nics = lanes_.layout().workers[worker_index_].nics;
  const std::size_t counterpart = find_counterpart(nics, rail);
  std::vector<Rail> partners;
  for (std::size_t step = 0; step < nics.size() && !own.address.empty(); ++step) {
    const auto far = static_cast<Rail>((counterpart + step) % nics.size());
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
    Lane* lane = &lanes_.lane(worker_index_, rail, far);
    if (std::ranges::count(preferred_, lane) == 0) list.push_back(lane);
  }
}

Lane* LaneSelector::pick(bool stripes) {
  Lane* picked = nullptr;
  for (std::size_t step = 0; step < preferred_.size() && picked == nullptr; ++step) {
    const std::size_t position = stripes ? next_stripe_++ : step;
    Lane* lane = preferred_[position % preferred_.size()];
    if (lane->is_open()) picked = lane;
  }
  if (picked == nullptr) picked = find_fallback();
  if (picked == nullptr) return nullptr;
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
  throw Failure(Code::unavailable, "no link to node ", lanes_.layout().workers[worker_index_].node, " works",
                tried, "; check the cables and routes, and that no firewall closes the data_ports");
}

}  // namespace farheap::daemon
