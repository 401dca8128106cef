// Carries out a worker's writes, reads and atomics on one GPU, and chooses the way for each:
//
// - The rank's own delivery kernel takes batches of short operations. It is the fastest way, but it
//   needs room on the GPU, and a moment to start.
// - The copy engine takes long copies, and short operations while no kernel is at hand.
// - The daemon's delivery kernel needs no room, but waits for the time slice of whatever else runs on
//   the GPU. It takes what is worth that wait, and the atomics that the copy engine may not apply.
//
// Operations start in order, and the rank's kernel never has any at the same time as the daemon's stream.
//
// A fault on any GPU can break all of the daemon's CUDA contexts, but not the rank's. The rank's kernel then
// takes every operation, until the daemon restarts.
#pragma once

#include <memory>
#include <optional>

#include "daemon/proxy/deliver/copy_engine.hpp"
#include "daemon/proxy/deliver/rank_kernel.hpp"

namespace farheap::daemon {

struct GpuQueue;

/// Only the worker's thread uses it. All users of a `GpuQueue` share one.
class GpuDelivery {
 public:
  using Mark = GpuOpList::Mark;

  GpuDelivery(std::shared_ptr<GpuQueue> queue, BufferPool& pool);

  /// Lets it use the rank's kernel. Does nothing if it already can.
  void attach_rank(std::shared_ptr<delivery::Queue> queue);
  /// Stops waiting for the rank's kernel for good, and drops the batches that the kernel has.
  void detach_rank();

  /// Queues an operation, which has taken effect once the returned mark is reached. Its memory and buffer
  /// must stay valid until then.
  Mark submit(const GpuOp& op) { return ops_.add(op); }
  /// Orders what is submitted from now on after all that has been submitted.
  void fence() { ops_.fence(); }
  Mark tail() const { return ops_.tail(); }
  bool reached(Mark mark) const { return ops_.reached(mark); }

  /// Returns whether kernels may apply atomics to the rank's heap by themselves, once `tail` is reached. If
  /// so, only a delivery kernel applies atomics from now on.
  bool try_share_atomics();
  /// Call this when memory is zeroed or remapped.
  void forget_counts() { copy_engine_.forget_counts(); }
  /// Makes what NICs have written visible before anything that is submitted from now on.
  void flush_nic_writes() const;

  /// Retires the operations that have taken effect. Returns whether there were any.
  bool collect();
  /// Starts what it can, with a few calls to the driver at most. Returns whether it did anything. If the GPU
  /// has faulted and the rank's kernel cannot take over, this call and all later ones throw, and no operation
  /// is touched again.
  bool progress();

 private:
  enum class Way { rank_kernel, copy_engine, own_kernel, wait };

  /// Operations that are done when the stream has reached a mark.
  struct StreamWork {
    cuda::CopyStream::Mark mark;
    std::size_t ops;
    bool is_batch;
  };

  /// What the next operation asks of a way.
  struct Demand {
    const GpuOp& op;
    bool modifies;       ///< It must read a word to change it.
    bool needs_kernel;   ///< The copy engine may not apply it.
    bool wants_kernel;   ///< Even alone, it is better left to a kernel.
    bool is_quick_read;  ///< The copy engine can take it in a batch.
    bool are_many;       ///< Enough short operations wait with it to pay for a launch.
  };

  /// The sticky error that has stopped the daemon's stream.
  struct StreamFault {
    Failure failure;
    Clock::time_point time;
  };

  bool start_with_stream();
  bool start_without_stream();
  bool try_take_back_stream_work(Clock::time_point now);
  bool start_operations();
  Demand next_demand() const;
  Way choose_way(Clock::time_point now);
  Way choose_beside_rank_kernel(const Demand& demand);
  std::optional<Way> ask_for_rank_kernel(const Demand& demand, Clock::time_point now);
  Way choose_without_rank(const Demand& demand, Clock::time_point now) const;
  bool is_worth_own_kernel(Clock::time_point now) const;
  void launch_own_kernel(Clock::time_point now);
  void note_started(const BatchRing::Packed& packed);
  void check_health();
  std::size_t waiting() const { return ops_.size() - started_; }

  std::shared_ptr<GpuQueue> queue_;
  GpuOpList ops_;
  std::size_t started_ = 0;  // how many of `ops_` a kernel or the stream has
  std::optional<RankKernel> rank_kernel_;
  bool shares_atomics_ = false;
  CopyEngine copy_engine_;
  BatchRing own_batches_;
  Queue<StreamWork> stream_work_;
  Clock::time_point last_atomic_;     // when the copy engine last had to read a word for one
  Clock::time_point launched_at_;     // of the daemon's kernel, when it had no other launch
  Clock::time_point gpu_busy_until_;  // A launch has had to wait, so others will probably have to.
  // When it began to wait for the rank's kernel. A busy worker could miss one launch after another.
  std::optional<Clock::time_point> waiting_since_;
  Clock::time_point next_health_check_;
  std::optional<StreamFault> stream_fault_;
  std::optional<Failure> fault_;
};

}  // namespace farheap::daemon
