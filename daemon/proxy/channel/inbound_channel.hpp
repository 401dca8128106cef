// The receiving half of a channel: checks frames, applies them once and in sequence, and replies when their
// effects are visible.
//
// Writes to a GPU are ordered by its stream. A write to host memory would pass them, so it waits for them.
// RMA is ordered by nothing, so everything but more RMA waits for it.
#pragma once

#include <array>
#include <span>
#include <vector>

#include "daemon/proxy/deliver/rma_queue.hpp"
#include "daemon/proxy/link/sharing.hpp"

namespace farheap::daemon {

class InboundChannel {
 public:
  struct Context {
    std::span<LocalRank> ranks;  ///< the job's ranks on this worker, in order
    BufferPool& pool;
    Lanes& lanes;
    const WorkerAddress& origin;
    frame::Header header;  ///< what all replies of the channel have in common
  };

  explicit InboundChannel(const Context& context)
      : context_(context),
        rma_(context.pool),
        copies_(context.ranks.size()),
        updates_(context.ranks.size()) {}

  void receive(const frame::Header& header, Buffer request, Lane& lane);
  /// Applies some records if it can, and no more once the turn is over.
  bool progress(const TimeSlice& slice = {});
  /// Whether it has nothing to do until another frame comes.
  bool idle() const { return answered_ == applied_ && !arrivals_[applied_ % frame::kWindow].request; }
  bool has_rma_in_flight() const { return rma_.has_ops_in_flight(); }

 private:
  struct RxFrame {
    Lane* lane = nullptr;  // which its reply takes too
    Buffer request;
    Buffer reply;
    std::size_t read = 0;                  // how far into the request it has been applied
    std::size_t written = 0;               // how much of the reply is spoken for
    std::vector<RankMemory::Mark> copies;  // by local rank, what the reply waits for
    RmaQueue::Serial last_rma = 0;
    bool may_signal_kernel = false;  // it ends with an update of a GPU's word, and reads nothing
  };

  RxFrame& arrival(std::uint64_t sequence) { return arrivals_[sequence % frame::kWindow]; }

  // These return false when they must wait for a GPU, a NIC or a turn, and can then be called again.
  bool apply(RxFrame& arrival, const TimeSlice& slice);
  bool apply_record(RxFrame& arrival, const TimeSlice& slice);
  bool transfer(const frame::Record& record, std::size_t target, const std::byte* payload, std::byte* result);
  bool update(const frame::Record& record, std::size_t target, const std::byte* payload, std::byte* result);
  bool queue_rma(const frame::Record& record, std::size_t target, const std::byte* payload, Lane& lane);
  bool updates_are_queued(std::size_t target);
  bool gpu_is_settled(std::size_t target);

  /// Returns whether there may be more.
  static bool scatter_on_host(RxFrame& arrival, const RankMemory& memory, std::uint32_t bytes);
  void scatter_on_gpu(RxFrame& arrival, std::size_t target, std::uint32_t bytes, const TimeSlice& slice);
  std::size_t find_target(Rank rank) const;
  bool send_replies();
  bool is_giving_way(const RxFrame& done);
  [[noreturn]] void refuse(std::string_view what) const;

  Context context_;
  RmaQueue rma_;
  std::array<RxFrame, frame::kWindow> arrivals_;
  std::uint64_t answered_ = 0;
  std::uint64_t applied_ = 0;
  std::optional<Clock::time_point> gives_way_until_;  // of the reply at `answered_`
  // By local rank, the last GPU work of this channel.
  std::vector<RankMemory::Mark> copies_;
  std::vector<GpuAtomicEngine::Serial> updates_;
};

}  // namespace farheap::daemon
