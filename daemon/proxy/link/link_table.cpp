#include "daemon/proxy/link/link_table.hpp"

#include "daemon/proxy/link/unaligned.hpp"
#include "transports/striped/striped_transport.hpp"

namespace farheap::daemon {
namespace {

using namespace std::chrono_literals;

constexpr Duration kUnusedLinkLife = 10min;
/// Looking at one link takes about a fiftieth of this, which bounds what many links cost a busy worker.
constexpr Duration kMaintenancePeriodPerLink = 1us;

}  // namespace

const std::shared_ptr<Link>& LinkTable::link(Rail rail, WorkerId far, Rail far_rail,
                                             std::string_view far_address) {
  if (const auto known = links_.find({rail, far, far_rail}); known != links_.end()) return known->second;
  std::erase_if(links_, [&](const auto& entry) {  // a daemon that restarts can get its old port again
    if (entry.first.rail != rail || !share_a_connection(entry.second->far_address(), far_address))
      return false;
    entry.second->retire();
    reset_link(*entry.second);
    return true;
  });
  const frame::Header ping_header{.version = frame::kVersion,
                                  .sender = self_.incarnation,
                                  .receiver = far.incarnation,
                                  .sender_worker = self_.worker,
                                  .sender_rail = rail};
  linked_rails_ |= std::uint64_t{1} << rail;
  auto made = std::make_shared<Link>(local_nics_.at(rail), pool_, ping_header, std::string(far_address));
  return links_.insert_or_assign({rail, far, far_rail}, std::move(made)).first->second;
}

/// A rail that has no link can only bring a first ping, so only one such rail is polled in each round.
bool LinkTable::progress(std::vector<Incoming>& frames, Clock::time_point now) {
  frames.clear();
  frames.swap(looped_back_);
  bool happened = false;
  if (++next_spare_ >= local_nics_.size()) next_spare_ = 0;
  for (std::size_t rail = 0; rail < local_nics_.size(); ++rail) {
    if ((linked_rails_ >> rail & 1U) != 0 || rail == next_spare_)
      happened |= poll(static_cast<Rail>(rail), frames);
  }
  if (now >= next_maintenance_) happened |= maintain_links(now);
  return happened || !frames.empty();
}

/// Drops the frames that are not for this daemon. They were meant for its predecessor, or come from a
/// stranger.
bool LinkTable::poll(Rail rail, std::vector<Incoming>& frames) {
  Transport* transport = local_nics_[rail].transport;
  if (transport == nullptr || !transport->progress(arrivals_)) return false;
  for (Buffer& frame : arrivals_) {
    if (frame.size() < sizeof(frame::Header)) continue;
    const auto header = load<frame::Header>(frame.data());
    if (header.version != frame::kVersion || header.receiver != self_.incarnation) continue;
    if (header.kind == frame::Kind::ping || header.kind == frame::Kind::pong) {
      on_ping_or_pong(rail, header, frame);
    } else {
      frames.push_back({std::move(frame), rail});
    }
  }
  arrivals_.clear();
  return true;
}

void LinkTable::on_ping_or_pong(Rail rail, const frame::Header& header, const Buffer& frame) {
  const LinkKey key{rail, {header.sender, header.sender_worker}, header.sender_rail};
  if (header.kind == frame::Kind::pong && !links_.contains(key)) return;
  const std::string_view address(reinterpret_cast<const char*>(frame.data()) + sizeof header,
                                 frame.size() - sizeof header);
  Link& target = *link(rail, key.far, key.far_rail, address);
  if (header.kind == frame::Kind::ping) {
    target.pong(header.sequence);
  } else {
    target.on_pong(header.sequence);
  }
}

bool LinkTable::maintain_links(Clock::time_point now) {
  next_maintenance_ = now + static_cast<Duration::rep>(links_.size()) * kMaintenancePeriodPerLink;
  const bool ticks = now >= next_tick_;
  if (ticks) {
    ++ticks_;
    next_tick_ = now + tick_period_;
  }
  bool happened = false;
  std::erase_if(links_, [&](const auto& entry) {
    Link& link = *entry.second;
    const bool is_wanted = entry.second.use_count() > 1;
    happened |= link.retry(now);
    if (ticks) link.tick(is_wanted, now);
    if (link.is_broken()) reset_link(link);
    return ticks && now - link.last_busy() > kUnusedLinkLife;
  });
  return happened;
}

void LinkTable::reset_link(Link& link) {
  link.reset(tick_period_);
  on_break_(link);
}

LinkTable::SleepPlan LinkTable::prepare_to_sleep(std::vector<int>& descriptors) {
  SleepPlan plan{.polls = !looped_back_.empty()};
  for (const LocalNic& local_nic : local_nics_) {
    if (local_nic.transport != nullptr) plan.polls |= !local_nic.transport->prepare_to_sleep(descriptors);
  }
  for (const auto& [key, link] : links_) {
    if (link->needs_ticks(link.use_count() > 1)) plan.until = std::min(plan.until, next_tick_);
    plan.until = std::min(plan.until, link->retry_time().value_or(plan.until));
    plan.polls |= link->is_broken();
  }
  return plan;
}

}  // namespace farheap::daemon
