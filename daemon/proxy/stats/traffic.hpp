// What the proxy has moved for one rank. Its worker counts, and any thread may read.
#pragma once

#include <atomic>
#include <cstdint>
#include <vector>

namespace farheap::daemon {

/// A counter that one thread adds to and any thread reads. With one writer it needs no atomic addition, and
/// it orders no other memory.
class Counter64 {
 public:
  void operator+=(std::uint64_t amount) { value_.store(*this + amount, std::memory_order_relaxed); }
  operator std::uint64_t() const { return value_.load(std::memory_order_relaxed); }

 private:
  std::atomic<std::uint64_t> value_ = 0;
};

/// The counts of one rank. The fields are those of `wire::RankReport`.
struct Traffic {
  /// What the rank has sent to or fetched from one other rank.
  struct Peer {
    Counter64 operations;
    Counter64 put_bytes;
    Counter64 got_bytes;
    Counter64 staged_bytes;
    Counter64 rma_bytes;
  };
  /// What the rank's operations have moved through one NIC.
  struct Nic {
    Counter64 sent_bytes;
    Counter64 received_bytes;
  };

  Traffic(std::size_t ranks, std::size_t rails) : peers(ranks), nics(rails) {}

  std::vector<Peer> peers;
  std::vector<Nic> nics;
  Counter64 gpudirect_bytes;
  Counter64 gpu_staged_bytes;
  /// The commands that had to wait in a backlog. Only the metrics show this.
  Counter64 deferred_commands;
};

}  // namespace farheap::daemon
