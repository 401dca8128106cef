#include "daemon/proxy/switchboard.hpp"

#include "common/failure.hpp"

namespace farheap::daemon {

void Switchboard::send(const Route& route, Buffer frame) {
  if (route.incarnation == self_) {
    looped_back_.push_back(std::move(frame));
    return;
  }
  auto entry = links_.find(std::tie(route.incarnation, route.transport_address));
  if (entry == links_.end()) {
    if (!transport_ || route.transport_address.empty()) {
      throw Failure(Code::unavailable, "no transport leads to node ", route.name,
                    "; start both with --listen");
    }
    entry = links_
                .emplace(std::tuple(route.incarnation, route.transport_address),
                         Link{transport_->connect(route.transport_address), {}})
                .first;
  }
  Link& link = entry->second;
  if (link.refused.empty() && link.endpoint->try_send(frame)) return;
  link.refused.push(std::move(frame));
  ++refused_;
}

bool Switchboard::progress(std::vector<Buffer>& arrivals) {
  arrivals.clear();
  arrivals.swap(looped_back_);
  bool happened = transport_ && transport_->progress(arrivals);
  for (auto entry = links_.begin(); refused_ > 0 && entry != links_.end(); ++entry) {
    Link& link = entry->second;
    while (!link.refused.empty() && link.endpoint->try_send(link.refused.front())) {
      link.refused.pop();
      --refused_;
      happened = true;
    }
  }
  return happened || !arrivals.empty();
}

std::optional<Switchboard::Breakage> Switchboard::take_breakage() {
  for (auto entry = links_.begin(); entry != links_.end(); ++entry) {
    const Link& link = entry->second;
    if (link.endpoint->failure().empty()) continue;
    Breakage breakage{std::get<Incarnation>(entry->first), link.endpoint->failure()};
    refused_ -= link.refused.size();
    links_.erase(entry);
    return breakage;
  }
  return std::nullopt;
}

std::optional<int> Switchboard::prepare_to_sleep() {
  if (refused_ > 0) return std::nullopt;
  return transport_ ? transport_->prepare_to_sleep() : -1;
}

}  // namespace farheap::daemon
