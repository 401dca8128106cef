// All that a worker holds for one job: its local ranks' rings and memory, and its channels.
// Whatever throws in here fails this job and no other.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <vector>

#include "daemon/proxy/inbound_channel.hpp"
#include "daemon/proxy/outbound_channel.hpp"

namespace farheap::daemon {

struct JobLayout {
  JobId id;
  std::vector<Route> nodes;
  std::uint32_t own_node;
  std::vector<std::uint32_t> node_of;  ///< by rank
};

class ProxyJob {
 public:
  ProxyJob(JobLayout layout, BufferPool& pool, Switchboard& switchboard);
  ProxyJob(const ProxyJob&) = delete;
  ProxyJob& operator=(const ProxyJob&) = delete;

  void add_ring(Rank rank, Producer producer, std::shared_ptr<SharedRing> ring);
  RankMemory& memory(Rank rank);

  void receive(const frame::Header& header, Buffer frame);
  bool progress();

  /// Calls `then` in the first round in which `condition` holds.
  void when(std::function<bool()> condition, std::function<void()> then);
  /// Calls `then` once the commands that are now in the rings have completed.
  void when_drained(std::function<void()> then);

  /// Whether work can appear without a doorbell or a frame. A GPU's store wakes nobody.
  bool needs_polling() const;
  void set_asleep(bool asleep);
  /// For a job that is over. Returns whether it can be destroyed.
  bool drain();

  const Route* find_node(Incarnation incarnation) const;
  std::vector<int> doorbells() const;

 private:
  using RingId = std::pair<Rank, Producer>;

  template <class Channel>
  struct Scheduled {
    Channel channel;
    bool active = false;
  };

  struct Source {
    RingId id;
    RankMemory& memory;
    RingReader reader;
    std::vector<std::unique_ptr<Scheduled<OutboundChannel>>> channels;  // by node, made on first need
    std::vector<Scheduled<OutboundChannel>*> active;
  };

  bool progress(Source& source);
  void dispatch(Source& source, Ticket ticket, const impl::Command& command);
  void check_status(const Source& source) const;
  frame::Header header_for(frame::Kind kind, RingId ring, std::uint32_t node) const;
  std::string describe(Rank rank) const;

  JobLayout layout_;
  BufferPool& pool_;
  Switchboard& switchboard_;
  std::vector<RankMemory> ranks_;
  std::map<RingId, std::unique_ptr<Source>> sources_;
  std::map<RingId, std::unique_ptr<Scheduled<InboundChannel>>> inbound_;
  std::vector<Scheduled<InboundChannel>*> active_inbound_;
  std::vector<std::pair<std::function<bool()>, std::function<void()>>> errands_;
};

}  // namespace farheap::daemon
