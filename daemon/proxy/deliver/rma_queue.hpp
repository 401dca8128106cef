// The target's side of rendezvous: the RMA that it does on the origin's memory for one inbound channel.
//
// If the target's memory is registered with the NIC, the NIC uses it directly. Otherwise the NIC uses a
// buffer, which the worker fills or empties.
#pragma once

#include <array>

#include "daemon/proxy/deliver/local_rank.hpp"
#include "daemon/proxy/link/lanes.hpp"

namespace farheap::daemon {

/// One rendezvous record. `address` is in the target's memory, and `remote_address` and `key` name the
/// origin's.
struct RmaRequest {
  bool pulls;  ///< True for a put, whose data the target reads from the origin.
  LocalRank& target;
  impl::Address address;
  std::uint32_t bytes;
  Lane& lane;
  std::uint64_t remote_address;
  std::string_view key;
};

/// Operations overlap. But they count as finished in order, and only once their effects are visible.
class RmaQueue {
 public:
  /// Numbers the operations. 0 counts as finished.
  using Serial = std::uint64_t;

  explicit RmaQueue(BufferPool& pool) : pool_(pool) {}

  /// Queues an operation for `progress` to start. Returns false if too many are under way, and throws if the
  /// target's address is out of bounds.
  bool try_add(const RmaRequest& request);
  /// Starts operations, and delivers those that the NIC has completed. Returns whether it did anything.
  bool progress();

  Serial last() const { return added_; }
  bool has_finished(Serial serial) const { return serial <= finished_; }
  bool idle() const { return finished_ == added_; }
  /// Whether the transport is working on any operation.
  bool has_ops_in_flight() const;

 private:
  static constexpr std::size_t kMost = 64;
  static constexpr std::size_t kMostStaged = 8;

  struct RmaOp {
    std::shared_ptr<Rma> transfer = std::make_shared<Rma>();
    Link* link;
    RankMemory* memory;
    ResolvedAddress place;
    RankMemory::Mark copy;  // into the buffer before a push, or out of it after a pull
    bool is_delivered;
  };

  RmaOp& op(Serial serial) { return (*ops_)[serial % kMost]; }
  void deliver(RmaOp& op, const RankMemory*& flushed);

  BufferPool& pool_;
  std::unique_ptr<std::array<RmaOp, kMost>> ops_;  // made on first need
  Serial added_ = 0;
  Serial finished_ = 0;
  std::size_t staged_ = 0;
};

}  // namespace farheap::daemon
