// A worker's NICs and links. Links are made on first need and kept between jobs, so that the next starts at
// once.
#pragma once

#include <compare>
#include <functional>
#include <map>
#include <memory>
#include <vector>

#include "daemon/proxy/link/link.hpp"

namespace farheap::daemon {

/// One worker of one daemon.
struct WorkerId {
  Incarnation incarnation;
  std::uint32_t worker;

  auto operator<=>(const WorkerId&) const = default;  // NOLINT(modernize-use-nullptr)
};

struct Incoming {
  Buffer frame;  ///< at least a header, of this version and for this daemon
  Rail rail;
};

class LinkTable {
 public:
  using OnBreak = std::function<void(const Link&)>;

  /// A daemon with no peers has no rails.
  LinkTable(WorkerId self, BufferPool& pool, std::size_t rails, Duration tick_period, OnBreak on_break)
      : self_(self),
        pool_(pool),
        local_nics_(rails),
        tick_period_(tick_period),
        on_break_(std::move(on_break)) {}

  void set_local_nic(Rail rail, LocalNic local_nic) { local_nics_.at(rail) = std::move(local_nic); }
  const LocalNic& local_nic(Rail rail) const { return local_nics_.at(rail); }

  /// While it is shared, the link is kept, and probed for as long as it is broken.
  const std::shared_ptr<Link>& link(Rail rail, WorkerId far, Rail far_rail, std::string_view far_address);
  /// For a target that this worker serves itself.
  void loop_back(Buffer frame) { looped_back_.push_back({std::move(frame), 0}); }

  /// Replaces `frames` with the jobs' frames that have come. Returns whether anything happened.
  bool progress(std::vector<Incoming>& frames, Clock::time_point now);

  struct SleepPlan {
    bool polls = false;  ///< there may be work that wakes nobody
    Clock::time_point until = Clock::time_point::max();
  };
  /// Appends the descriptors to sleep on.
  SleepPlan prepare_to_sleep(std::vector<int>& descriptors);

  WorkerId self() const { return self_; }
  std::uint64_t ticks() const { return ticks_; }

 private:
  struct LinkKey {
    Rail rail;
    WorkerId far;
    Rail far_rail;

    auto operator<=>(const LinkKey&) const = default;  // NOLINT(modernize-use-nullptr)
  };

  bool poll(Rail rail, std::vector<Incoming>& frames);
  void on_ping_or_pong(Rail rail, const frame::Header& header, const Buffer& frame);
  bool maintain_links(Clock::time_point now);
  void reset_link(Link& link);

  WorkerId self_;
  BufferPool& pool_;
  std::vector<LocalNic> local_nics_;
  Duration tick_period_;
  OnBreak on_break_;
  std::map<LinkKey, std::shared_ptr<Link>> links_;
  std::uint64_t linked_rails_ = 0;  // a bit for each that has had a link
  std::size_t next_spare_ = 0;
  std::uint64_t ticks_ = 0;
  Clock::time_point next_tick_;
  Clock::time_point next_maintenance_;
  std::vector<Buffer> arrivals_;
  std::vector<Incoming> looped_back_;
};

}  // namespace farheap::daemon
