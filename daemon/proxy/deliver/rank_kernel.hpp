// The daemon's side of the queue through which a rank's own delivery kernel gets its batches.
//
// The rank can write anything into the queue. That can lose or stall operations on its own memory, and does
// nothing else.
#pragma once

#include <memory>

#include "common/units.hpp"
#include "daemon/proxy/deliver/batch_ring.hpp"

namespace farheap::daemon {

/// Asks for launches, and follows each until it has ended.
class RankKernel {
 public:
  explicit RankKernel(std::shared_ptr<delivery::Queue> queue)
      : queue_(std::move(queue)), batches_(queue_->batches, BatchRing::Places::heap_offsets) {}

  /// Whether the kernel can apply the operation, once it is running.
  bool accepts(const GpuOp& op) const;
  /// Asks the rank for a launch, unless one has been asked for or is running.
  void request(Clock::time_point now);
  /// Whether a launch was asked for within the time `patience`, and has not started yet.
  bool is_expected(Clock::time_point now, Duration patience) const {
    return state_ == State::requested && now - requested_at_ < patience;
  }
  /// Whether a recent launch came only after all the work was done, as happens when other processes have the
  /// GPU.
  bool was_late(Clock::time_point now) const { return now < late_until_; }
  bool is_running() const { return state_ == State::running; }
  bool has_room() const { return !batches_.is_full(); }
  bool has_batches() const { return batches_.in_flight() > 0; }

  /// Gives the running kernel a batch of operations, from number `first` on.
  BatchRing::Packed post(const GpuOpList& ops, std::size_t first);
  /// Keeps the kernel waiting until the next `post`, as `request` does too. It must have no batches.
  void announce_batch();
  /// Lets the kernel end if no batch comes soon.
  void withdraw_announcement();
  /// Retires the operations that the kernel has applied, and returns how many they are. If it then has no
  /// batches, none of the other operations that were posted has taken effect, or ever will.
  std::size_t poll(GpuOpList& ops);

  /// Whether kernels may be applying atomics to the rank's heap. It is kept in the queue for later daemons.
  bool shares_atomics() const { return std::atomic_ref(queue_->shares_atomics).load() != 0; }
  void share_atomics() { std::atomic_ref(queue_->shares_atomics).store(1); }

 private:
  enum class State { idle, requested, running };

  void set_header(std::uint32_t batch, std::uint64_t header);
  void end_launch();

  std::shared_ptr<delivery::Queue> queue_;
  BatchRing batches_;
  State state_ = State::idle;
  std::uint32_t launch_ = 0;
  std::uint32_t applied_ = 0;  // batches of this launch
  bool has_announced_ = false;
  Clock::time_point requested_at_;
  Clock::time_point late_until_;
};

}  // namespace farheap::daemon
