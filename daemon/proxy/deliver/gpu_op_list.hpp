// The writes, reads and atomics that are waiting for one GPU, in an order that lets most of them run at once.
//
// Operations are collected into steps. A step's writes and reads come first, in any order. Its atomics follow
// them, so that each signal comes after its data, and atomics on the same word are merged where they can be.
// An operation that could depend on an earlier one of the step starts a new step.
#pragma once

#include <array>
#include <optional>
#include <vector>

#include "common/failure.hpp"
#include "daemon/proxy/deliver/write_guard.hpp"
#include "daemon/proxy/link/queue.hpp"
#include "proto/delivery.hpp"

namespace farheap::daemon {

using delivery::Access;

/// The rank of one job on whose behalf operations are queued. It outlives those operations.
struct GpuOpOwner {
  WriteGuard guard;
  bool has_lost_write = false;  ///< Set when the guard has refused one of the operations.
  /// Set when the driver has refused one of the operations.
  std::optional<Failure> failure;
};

/// One operation on GPU memory.
struct GpuOp {
  static constexpr std::uint64_t kOutsideHeap = UINT64_MAX;

  std::byte* place;           ///< The daemon's address of the GPU memory.
  std::uint64_t heap_offset;  ///< Where that is in the rank's GPU heap, or `kOutsideHeap`.
  /// The data of a write, the buffer of a read, or the 8 bytes that get a fetch's old value.
  std::byte* host;
  GpuOpOwner* owner;
  frame::Operands operands;
  std::uint32_t bytes;
  Access access;
  Operator op;
  bool is_ordered;  ///< It may not take effect before any earlier operation of the list.

  bool is_atomic() const { return access == Access::atomic || access == Access::fetch; }
  /// Returns whether it may start. One that would change the memory of a rank whose job has failed must be
  /// left out, which this records in its owner.
  bool try_admit() const {
    if (access == Access::read || owner->guard.is_open()) return true;
    owner->has_lost_write = true;
    return false;
  }
};

/// Operations are added at the back, and retired from the front once they have taken effect.
class GpuOpList {
 public:
  /// The number of a step. Later steps have greater numbers, and 0 has always been reached.
  using Mark = std::uint64_t;

  /// Adds an operation to the open step, and returns that step's number.
  Mark add(const GpuOp& op);
  /// No operation that is added after this takes effect before one that was added before it.
  void fence();
  /// Closes the open step.
  void close();

  /// The operations that are ready and have not been retired. The oldest is number 0.
  std::size_t size() const { return ops_.size(); }
  const GpuOp& operator[](std::size_t index) const { return ops_[index]; }
  /// Removes that many operations, which have taken effect.
  void retire(std::size_t count);
  /// Replaces each copy of more than `most` bytes with several shorter ones. No step may be open.
  void split_copies(std::uint32_t most);

  /// The step of the last operation that was added.
  Mark tail() const { return closed_ + (step_ops_ > 0 ? 1 : 0); }
  bool reached(Mark mark) const { return mark <= reached_; }

 private:
  /// A step is closed at either of these sizes, so that its start is not held up by its end.
  static constexpr std::size_t kStepOps = delivery::Batch::kEntries;
  static constexpr std::size_t kStepBytes = frame::kPieceBytes / 2;

  /// The smallest range of addresses that holds all those that it has been given.
  struct Bounds {
    std::uintptr_t first = UINTPTR_MAX;
    std::uintptr_t end = 0;

    void include(const GpuOp& op);
    bool overlaps(const GpuOp& op) const;
  };
  /// A slot of the hash table of the open step's atomics. It is empty if `step` is any other step.
  struct WordSlot {
    Mark step = 0;
    std::size_t atomic = 0;
  };
  /// A fetch-add that was merged into an earlier one.
  struct MergedFetch {
    Mark step;
    const std::byte* first_result;
    std::byte* result;
    std::uint64_t added_before;
    std::uint32_t bytes;
  };

  void add_copy(GpuOp op);
  void add_atomic(const GpuOp& op);
  bool try_merge(GpuOp& earlier, const GpuOp& op);
  WordSlot& find_word(const std::byte* place);
  bool is_open(const WordSlot& slot) const { return slot.step == closed_ + 1; }

  Queue<GpuOp> ops_;
  std::uint64_t retired_ = 0;
  Queue<std::uint64_t> step_ends_;  // for each closed step, how many operations have been retired at its end
  Queue<MergedFetch> merged_fetches_;
  Mark closed_ = 0;
  Mark reached_ = 0;

  std::size_t step_ops_ = 0;
  std::size_t step_bytes_ = 0;
  std::vector<GpuOp> step_atomics_;
  std::array<WordSlot, 2 * kStepOps> words_;

  // These cover what has been added since the last operation that was ordered.
  Bounds reads_;
  Bounds writes_;
  bool orders_next_ = false;
};

}  // namespace farheap::daemon
