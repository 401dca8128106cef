// All that a worker holds for one job: its ranks' rings and memory, and its channels.
// Whatever throws in here fails this job and no other.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <vector>

#include "daemon/proxy/channel/inbound_channel.hpp"
#include "daemon/proxy/channel/outbound_channel.hpp"
#include "daemon/proxy/rank_resources.hpp"

namespace farheap::daemon {

class ProxyJob {
 public:
  /// `ranks` is in ascending order. Those that the layout places on another worker are ignored.
  ProxyJob(JobLayout layout, const std::vector<RankDesc>& ranks, BufferPool& pool, LinkTable& link_table);
  ProxyJob(const ProxyJob&) = delete;
  ProxyJob& operator=(const ProxyJob&) = delete;

  /// Gives a rank of this worker its memory and its rings.
  void install_rank(Rank rank, const RankResources& resources);
  bool serves(Rank rank) const { return layout_.worker_index_of[index(rank)] == layout_.own_index; }
  RankMemory& memory(Rank rank) { return local(rank).memory; }

  void receive(const frame::Header& header, Incoming incoming);
  bool progress(const TimeSlice& slice = {});
  /// Throws if the job was using the link.
  void check_unaffected(const Link& broken) const { lanes_.check_unaffected(broken); }

  /// Calls `then` in the first round in which `condition` holds.
  void when(std::function<bool()> condition, std::function<void()> then);
  /// Calls `then` once the commands that are now in the rings have completed.
  void when_drained(std::function<void()> then);
  /// The region is about to leave `shared`. Ranks that share those keep it for the commands now in the rings.
  void keep_until_drained(const RankMemory::Regions& shared, impl::Region region);

  /// A job that is held takes no more commands, and serves its peers as before. Once it is also quiet it
  /// leaves its rings alone, so that another can read them.
  void set_held(bool is_held) { is_held_ = is_held; }
  /// Whether all the commands that it has taken are complete.
  bool is_quiet() const;

  /// Whether work can appear without a doorbell or a frame. A GPU's store or copy wakes nobody.
  bool needs_polling() const;
  /// Whether it has nothing under way, and only a doorbell, a frame or a call can give it work.
  bool can_park() const;
  void set_asleep(bool asleep);
  /// For a job that is over. Returns whether its GPUs have finished with its memory.
  bool drain();
  /// Whether a peer may be using its memory.
  bool has_rndv_in_flight() const;
  /// Whether a NIC of this node is.
  bool has_rma_in_flight() const;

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
    LocalRank& rank;
    RingReader reader;
    std::vector<std::unique_ptr<Scheduled<OutboundChannel>>> channels;  // by station, made on first need
    std::vector<Scheduled<OutboundChannel>*> active;
  };

  LocalRank& local(Rank rank);
  void set_rails(Rank rank, Rails rails);
  void add_ring(Rank rank, Producer producer, std::shared_ptr<SharedRing> ring);
  bool serve(const TimeSlice& slice);
  bool serve_peers(const TimeSlice& slice);
  bool serve_rings(const TimeSlice& slice);
  bool progress(Source& source, const TimeSlice& slice);
  void dispatch(Source& source, Ticket ticket, impl::Command& command);
  void check_status(const Source& source) const;
  frame::Header header_for(frame::Kind kind, RingId ring, std::uint32_t worker_index) const;
  std::string describe(Rank rank) const;

  JobLayout layout_;
  BufferPool& pool_;
  Lanes lanes_;
  std::vector<LocalRank> ranks_;
  std::map<RingId, std::unique_ptr<Source>> sources_;
  std::vector<Source*> rotation_;  // the same, in the order of their next turns
  std::map<RingId, std::unique_ptr<Scheduled<InboundChannel>>> inbound_;
  std::vector<Scheduled<InboundChannel>*> active_inbound_;
  std::vector<std::pair<std::function<bool()>, std::function<void()>>> pending_callbacks_;
  bool is_held_ = false;
  bool is_halted_ = false;   // for good, by a rank that knows that the job has failed
  bool awaits_gpu_ = false;  // and so has passed up its turn
};

}  // namespace farheap::daemon
