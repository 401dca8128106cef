// What the proxy has moved for one rank. Its worker counts, and any thread may read.
#pragma once

#include <atomic>
#include <cstdint>
#include <vector>

namespace farheap::daemon {

/// With one writer it needs no atomic addition, and it orders nothing.
class Tally {
 public:
  void operator+=(std::uint64_t amount) { value_.store(*this + amount, std::memory_order_relaxed); }
  operator std::uint64_t() const { return value_.load(std::memory_order_relaxed); }

 private:
  std::atomic<std::uint64_t> value_ = 0;
};

/// The fields are those of `wire::RankReport`.
struct Traffic {
  struct Peer {
    Tally operations;
    Tally put_bytes;
    Tally got_bytes;
    Tally staged_bytes;
    Tally rma_bytes;
  };
  struct Nic {
    Tally sent_bytes;
    Tally received_bytes;
  };

  Traffic(std::size_t ranks, std::size_t rails) : peers(ranks), nics(rails) {}

  std::vector<Peer> peers;
  std::vector<Nic> nics;
  Tally gpudirect_bytes;
  Tally gpu_staged_bytes;
  Tally deferred_commands;  ///< for the metrics alone: those that went into a backlog
};

}  // namespace farheap::daemon
