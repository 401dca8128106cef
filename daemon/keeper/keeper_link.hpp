// The daemon's connection to its keeper.
#pragma once

#include <deque>
#include <set>

#include "common/packet_socket.hpp"
#include "daemon/base/running_clock.hpp"
#include "daemon/base/settings.hpp"
#include "daemon/base/setup_thread.hpp"
#include "daemon/keeper/keeper_mode.hpp"
#include "daemon/keeper/protocol.hpp"
#include "daemon/memory/registered.hpp"

namespace farheap::daemon {

/// First receives the regions that the keeper holds from the previous daemon, and then sends the keeper every
/// change. If the keeper ends, the link finds or starts another and sends it all regions again.
class KeeperLink {
 public:
  /// A list with one piece, which has the region's descriptor.
  using Memory = std::shared_ptr<std::vector<Piece>>;

  struct Listener {
    /// Is called for each region of the previous daemon. That can happen late, if its keeper did not answer
    /// at first.
    std::function<void(const wire::KeptRegion&, const Memory&)> on_region;
    /// Is called once, after the last region, or when it is clear that there is no keeper.
    Task on_restored;
  };

  /// The descriptors of regions are closed on `closer`, since that can be slow.
  KeeperLink(EventLoop& loop, SetupThread& closer, const Settings& settings, KeeperMode mode,
             Listener listener);

  /// Starts to look for the keeper of the previous daemon. It may call the listener before it returns.
  void restore();
  /// Gives the keeper a region. `done` is called once, from the event loop, when the region would survive a
  /// crash or when that has failed.
  void put(const wire::KeptRegion& region, Memory memory, Done done = {});
  /// Takes a region from the keeper. `done` is called once, from the event loop, when no later daemon can get
  /// the region or when that has failed.
  void drop(const RegionKey& key, Done done = {});
  /// Tells the keeper to drop every region, because the daemon is stopping permanently. Any later `put`
  /// fails.
  void drop_all();
  /// Finds or starts a keeper if none is connected and one is needed.
  void reconnect();
  /// Fails the changes that have waited for the heartbeat limit, and disconnects from a keeper that holds
  /// nothing.
  void tick();

  bool has(const RegionKey& key) const { return regions_.contains(key); }
  /// Returns a description of each region, for the log.
  std::vector<std::string> describe_regions() const;
  /// Returns whether every change has been sent to a keeper. After `drop_all`, it returns whether the keeper
  /// has disconnected and, if this daemon started it, has exited.
  bool is_flushed();
  /// Returns whether this daemon started the keeper, which is then in the daemon's cgroup.
  bool has_started_keeper() const { return has_started_keeper_; }

 private:
  enum class State { disconnected, listing, ready, dropping_all, closed };

  struct Kept {
    wire::KeptRegion region;
    Memory memory;
  };

  /// A region to tell the keeper about. The message is made when it is sent: it has the region's state at
  /// that time, or drops the region.
  struct Change {
    RegionKey key;
    Done done = {};
    RunningClock::TimePoint deadline = {};
  };

  void change(const RegionKey& key, Done done);
  void connect();
  /// Returns no socket if no keeper listens.
  Descriptor dial() const;
  void disconnect(const std::string& cause);
  void read();
  void on_list_message(const wire::KeeperMessage& message);
  void adopt_region(const wire::KeptRegion& region);
  void finish_restoring();
  void write();
  void finish(Done done, const std::optional<Failure>& failure);
  void reap_children();
  void set_problem(const std::string& problem);

  EventLoop& loop_;
  SetupThread& closer_;
  const Settings& settings_;
  KeeperMode mode_;
  Listener listener_;
  std::string path_;
  State state_ = State::disconnected;
  bool is_restored_ = false;
  bool has_started_keeper_ = false;
  std::vector<pid_t> children_;
  std::uint64_t capacity_ = 0;
  RunningClock::TimePoint connected_at_;
  std::string problem_;
  std::map<RegionKey, Kept> regions_;
  std::deque<Change> changes_;
  std::set<RegionKey> dropped_;  // regions to drop if the next keeper lists them
  Descriptor socket_;
  std::optional<EventLoop::Watch> watch_;
  Packet packet_;
};

}  // namespace farheap::daemon
