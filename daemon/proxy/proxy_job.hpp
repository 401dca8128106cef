// All that a worker holds for one job: the rings and memory of its ranks, and its channels.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <vector>

#include "daemon/proxy/channel/inbound_channel.hpp"
#include "daemon/proxy/channel/outbound_channel.hpp"
#include "daemon/proxy/rank_resources.hpp"

namespace farheap::daemon {

/// Moves one job's operations. Only the worker's thread may use it. A `Failure` that it throws fails this job
/// and no other.
class ProxyJob {
 public:
  /// `ranks` is in ascending order. Those that the layout places on another worker are ignored.
  ProxyJob(JobLayout layout, const std::vector<RankDesc>& ranks, BufferPool& pool, LinkTable& link_table);
  ProxyJob(const ProxyJob&) = delete;
  ProxyJob& operator=(const ProxyJob&) = delete;

  /// Gives a rank of this worker its memory and its rings.
  void install_rank(Rank rank, const RankResources& resources);
  bool serves(Rank rank) const { return layout_.worker_index_of[index(rank)] == layout_.own_index; }
  /// Returns the memory of a rank that this worker serves.
  RankMemory& memory(Rank rank) { return local(rank).memory; }

  /// Gives a frame to its channel. Drops it if its sender is not a worker of the job, and throws if it is
  /// malformed.
  void receive(const frame::Header& header, Incoming incoming);
  /// Applies the peers' frames and serves the rings, until `slice` is over. Returns whether it did anything.
  bool progress(const TimeSlice& slice = {});
  /// Throws if the job has used the link.
  void check_unaffected(const Link& broken) const { lanes_.check_unaffected(broken); }

  /// Calls `then` in the first round in which `condition` holds.
  void when(std::function<bool()> condition, std::function<void()> then);
  /// Calls `then` once the commands that are now in the rings have completed.
  void when_drained(std::function<void()> then);
  /// Call this before removing `region` from `shared`. Each rank that shares those regions keeps this one
  /// until the commands that are now in the rings have completed.
  void keep_until_drained(const RankMemory::Regions& shared, impl::Region region);

  /// A held job takes no more commands, and still serves its peers. Once it is also quiet it does not touch
  /// its rings, so that another `ProxyJob` can take them over.
  void set_held(bool is_held) { is_held_ = is_held; }
  /// Whether all the commands that the job has taken are complete.
  bool is_quiet() const;

  /// Whether work can appear without a doorbell or a frame. A GPU's store or copy wakes nobody.
  bool needs_polling() const;
  /// Whether the job has nothing under way, so that only a doorbell, a frame or a call can give it work.
  bool can_park() const;
  /// Tells the ranks' host threads whether they must ring the doorbell after writing a command.
  void set_asleep(bool asleep);
  /// Call this instead of `progress` once the job is over. Returns whether its GPUs have finished with its
  /// memory.
  bool drain();
  /// Whether a peer may be doing RMA on the job's memory.
  bool has_rndv_in_flight() const;
  /// Whether a NIC of this node is doing RMA on the job's memory.
  bool has_rma_in_flight() const;

  /// Returns the descriptors of the doorbells that its rings have.
  std::vector<int> doorbells() const;

 private:
  using RingId = std::pair<Rank, Producer>;

  /// A channel, and whether it is in a list of those that have work.
  template <class Channel>
  struct Scheduled {
    Channel channel;
    bool active = false;
  };

  /// One ring, and the channels that carry its commands.
  struct Source {
    RingId id;
    LocalRank& rank;
    RingReader reader;
    // These are indexed by worker, and made on first use.
    std::vector<std::unique_ptr<Scheduled<OutboundChannel>>> channels;
    std::vector<Scheduled<OutboundChannel>*> active;
  };

  LocalRank& local(Rank rank);
  void set_rails(Rank rank, Rails rails);
  void add_ring(Rank rank, Producer producer, std::shared_ptr<SharedRing> ring);
  bool serve(const TimeSlice& slice);
  bool serve_peers(const TimeSlice& slice);
  bool serve_rings(const TimeSlice& slice);
  bool progress(Source& source, const TimeSlice& slice);
  std::size_t take_commands(Source& source, const TimeSlice& slice);
  OutboundChannel& find_channel(RingId ring, std::uint32_t worker_index);
  [[noreturn]] void throw_stray_frame(std::uint32_t worker_index) const;
  void open_channel(Source& source, std::uint32_t worker_index);
  std::size_t dispatch(Source& source, Ticket ticket, impl::Command& command, std::size_t most_similar);
  void check_status(const Source& source) const;
  frame::Header header_for(frame::Kind kind, RingId ring, std::uint32_t worker_index) const;
  std::string describe(Rank rank) const;

  JobLayout layout_;
  BufferPool& pool_;
  Lanes lanes_;
  std::vector<LocalRank> ranks_;
  std::map<RingId, std::unique_ptr<Source>> sources_;
  std::vector<Source*> rotation_;  // the same sources, in the order in which they are served next
  std::map<RingId, std::unique_ptr<Scheduled<InboundChannel>>> inbound_;
  std::vector<Scheduled<InboundChannel>*> active_inbound_;
  std::vector<std::pair<std::function<bool()>, std::function<void()>>> pending_callbacks_;
  bool is_held_ = false;
  bool is_halted_ = false;   // Set for good when a rank that knows of a failure has refused a write.
  bool awaits_gpu_ = false;  // The job has skipped its slice to let its GPUs catch up.
};

}  // namespace farheap::daemon
