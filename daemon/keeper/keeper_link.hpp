// The daemon's connection to its keeper. It learns what the keeper has held for this daemon, and from then on
// keeps the keeper's regions the same as its own. A keeper that ends is replaced, and is given them all
// again.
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

class KeeperLink {
 public:
  /// Its one piece has the region's descriptor.
  using Memory = std::shared_ptr<std::vector<Piece>>;

  struct Listener {
    /// For each region of the daemon before. That can be late, if its keeper did not answer at first.
    std::function<void(const wire::KeptRegion&, const Memory&)> on_region;
    /// Once, after the last of them, or when there is no keeper.
    Task on_restored;
  };

  /// Descriptors of memory are closed on `closer`.
  KeeperLink(EventLoop& loop, SetupThread& closer, const Settings& settings, KeeperMode mode,
             Listener listener);

  /// Looks for the keeper of the daemon before. It may call the listener at once.
  void restore();
  /// `done` is called once, from the loop, when the region would outlive a crash or when that has failed.
  void put(const wire::KeptRegion& region, Memory memory, Done done = {});
  /// `done` is called likewise, when no later daemon can get the region.
  void drop(const RegionKey& key, Done done = {});
  /// The daemon is stopping for good.
  void drop_all();
  /// Replaces a keeper that has ended.
  void reconnect();
  void tick();

  bool has(const RegionKey& key) const { return regions_.contains(key); }
  std::vector<std::string> describe_regions() const;
  /// Whether a keeper has heard of every change. After `drop_all`, whether it has hung up, and has ended if
  /// this daemon started it.
  bool is_flushed();
  /// Whether this daemon has started the keeper, which is then in the daemon's cgroup.
  bool has_started_keeper() const { return has_started_keeper_; }

 private:
  enum class State { disconnected, listing, ready, dropping_all, closed };

  struct Kept {
    wire::KeptRegion region;
    Memory memory;
  };

  /// The keeper is sent the region as it is by then, or is told to drop it.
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
  std::set<RegionKey> dropped_;  // those that the next keeper to list its regions may still have
  Descriptor socket_;
  std::optional<EventLoop::Watch> watch_;
  Packet packet_;
};

}  // namespace farheap::daemon
