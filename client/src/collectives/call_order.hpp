// Keeps a team's calls in order when they come from host threads and from different streams.
//
// Each call on a stream has a ticket, which its kernel writes to the team's workspace when it ends. A call
// that follows on the same stream needs nothing else, so it pays for no CUDA event.
#pragma once

#include <atomic>
#include <cstdint>

#include "client/src/job/job.hpp"
#include "farheap/impl/collectives/team_table.hpp"

namespace farheap::client {

class CallOrder {
 public:
  /// A thread holds one while it uses the team's `CallOrder`.
  class Turn {
   public:
    /// Throws if another thread has the turn.
    explicit Turn(CallOrder& order);
    Turn(const Turn&) = delete;
    Turn& operator=(const Turn&) = delete;
    ~Turn() { order_.is_taken_.store(false, std::memory_order_release); }

   private:
    CallOrder& order_;
  };

  /// `table` must outlive it.
  CallOrder(Job& job, const impl::TeamTable& table) : job_(job), table_(table) {}

  /// Makes the stream wait for the team's calls on other streams, and returns the ticket of a call that the
  /// caller must now queue. While a graph is being captured, the order is left to the program, and the ticket
  /// is 0.
  std::uint64_t enter_stream(void* stream);
  /// Whether all calls that have a ticket have ended. It throws if the GPU has faulted, since they then never
  /// will.
  bool are_streams_done();

 private:
  bool has_finished() const { return impl::load_acquire(&table_.workspace->finished) >= issued_; }

  Job& job_;
  const impl::TeamTable& table_;
  std::atomic<bool> is_taken_ = false;
  std::uint64_t issued_ = 0;
  unsigned long long last_stream_ = 0;  // CUDA's id, which no later stream has
  unsigned polls_ = 0;
};

}  // namespace farheap::client
