// A worker's NICs and links. Links are made on first use and kept between jobs, so that the next job starts
// at once.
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

/// A job's frame that has arrived, and the NIC by which it came.
struct Incoming {
  Buffer frame;  ///< It has a whole header, of this version and for this daemon.
  Rail rail;
};

/// Polls the transports, answers pings, and resets the links that break.
class LinkTable {
 public:
  /// This is called for each link that has just been reset.
  using OnBreak = std::function<void(const Link&)>;

  /// `rails` is the number of NICs, which is 0 in a daemon that has no peers.
  LinkTable(WorkerId self, BufferPool& pool, std::size_t rails, Duration tick_period, OnBreak on_break)
      : self_(self),
        pool_(pool),
        local_nics_(rails),
        tick_period_(tick_period),
        on_break_(std::move(on_break)) {}

  /// Installs a NIC's transport, or records that the NIC has gone up or down.
  void set_local_nic(Rail rail, LocalNic local_nic) { local_nics_.at(rail) = std::move(local_nic); }
  const LocalNic& local_nic(Rail rail) const { return local_nics_.at(rail); }

  /// Returns the link between those two NICs, and makes it if need be. While a caller holds a copy of the
  /// pointer, the link is kept, and is pinged for as long as it is broken.
  const std::shared_ptr<Link>& link(Rail rail, WorkerId far, Rail far_rail, std::string_view far_address);
  /// Queues a frame for a rank of this same worker. The next `progress` returns it.
  void loop_back(Buffer frame) { looped_back_.push_back({std::move(frame), 0}); }

  /// Replaces `frames` with the jobs' frames that have arrived. Returns whether anything happened.
  bool progress(std::vector<Incoming>& frames, Clock::time_point now);

  /// Says how long the worker may sleep.
  struct SleepPlan {
    bool polls = false;  ///< Work may appear that wakes nobody.
    Clock::time_point until = Clock::time_point::max();
  };
  /// Appends the descriptors that become readable when a transport has work.
  SleepPlan prepare_to_sleep(std::vector<int>& descriptors);

  WorkerId self() const { return self_; }
  /// Counts the periods in which links are pinged and checked.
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
