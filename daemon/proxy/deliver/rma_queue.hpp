// The RMA that a target does on the memory that an inbound channel's frames have lent it.
//
// The NIC uses the target's own memory if that has a window on it, and otherwise a buffer that the worker
// fills or empties. Hauls overlap, but count as finished in order, and only once their effects are visible.
#pragma once

#include <array>

#include "daemon/proxy/deliver/local_rank.hpp"
#include "daemon/proxy/link/lanes.hpp"

namespace farheap::daemon {

struct RmaRequest {
  bool pulls;
  LocalRank& target;
  impl::Address address;
  std::uint32_t bytes;
  Lane& lane;
  std::uint64_t remote_address;
  std::string_view key;
};

class RmaQueue {
 public:
  /// Counts hauls. 0 has always finished.
  using Serial = std::uint64_t;

  explicit RmaQueue(BufferPool& pool) : pool_(pool) {}

  /// Returns false if too many are under way.
  bool try_add(const RmaRequest& request);
  bool progress();

  Serial last() const { return added_; }
  bool has_finished(Serial serial) const { return serial <= finished_; }
  bool idle() const { return finished_ == added_; }
  /// Whether the transport is at work on one.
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
