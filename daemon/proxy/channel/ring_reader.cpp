#include "daemon/proxy/channel/ring_reader.hpp"

#include <algorithm>
#include <atomic>
#include <bit>

namespace farheap::daemon {

using impl::Ring;
using impl::Slot;

namespace {

bool is_answered_in_staging(const impl::Command& command) {
  return command.opcode == impl::Opcode::fetch
             ? command.remote.region == impl::Region::none
             : command.opcode == impl::Opcode::get && command.payload_mode == impl::PayloadMode::staged;
}

}  // namespace

/// The slots that are not yet consumed still hold their commands, which show whether a result awaits
/// collection.
RingReader::RingReader(std::shared_ptr<SharedRing> shared)
    : shared_(std::move(shared)),
      ring_(shared_->ring()),
      next_(std::atomic_ref(ring_.completed).load(std::memory_order_relaxed)),
      consumed_(std::clamp(std::atomic_ref(ring_.consumed).load(std::memory_order_relaxed),
                           next_ - std::min(next_, Ring::kSlots), next_)),
      completed_(next_) {
  for (Ticket ticket = consumed_; ticket < next_; ++ticket) {
    impl::Command command{};
    const bool is_handed_over = read(ticket, command) && is_answered_in_staging(command);
    state(ticket) = is_handed_over ? kHandedOver : kFree;
    uncollected_ += is_handed_over ? 1 : 0;
  }
}

void RingReader::answer(Ticket ticket) {
  // Pairs with the acquire in `await_answer` of ring_writer.hpp.
  std::atomic_ref(ring_.answered[Ring::index(ticket)]).store(ticket + 1, std::memory_order_release);
}

void RingReader::hand_over(Ticket ticket) {
  answer(ticket);
  state(ticket) |= kHandedOver;
  ++uncollected_;
}

bool RingReader::is_reusable(Ticket ticket) {
  if ((state(ticket) & kHandedOver) == 0) return (state(ticket) & kFree) != 0;
  // Pairs with the release in `collect` of ring_writer.hpp.
  if (std::atomic_ref(ring_.collected[Ring::index(ticket)]).load(std::memory_order_acquire) <= ticket)
    return false;
  --uncollected_;
  return true;
}

bool RingReader::publish() {
  const Ticket consumed = consumed_;
  const Ticket completed = completed_;
  while (consumed_ < next_ && is_reusable(consumed_)) ++consumed_;
  while (completed_ < next_ && (state(completed_) & kComplete) != 0) ++completed_;
  // These pair with the acquires in `reserve` and `await_completion` of ring_writer.hpp.
  if (consumed_ != consumed) std::atomic_ref(ring_.consumed).store(consumed_, std::memory_order_release);
  if (completed_ != completed) std::atomic_ref(ring_.completed).store(completed_, std::memory_order_release);
  return consumed_ != consumed || completed_ != completed;
}

bool RingReader::seems_published(Ticket ticket) const {
  const std::uint64_t word =
      std::atomic_ref(ring_.slots[Ring::index(ticket)].words[0]).load(std::memory_order_relaxed);
  return (word & Slot::kMark) == Ring::mark(ticket);
}

Ticket RingReader::published() const {
  Ticket end = consumed_ + Ring::kSlots;
  while (end > next_ && !seems_published(end - 1)) --end;
  return end;
}

std::size_t RingReader::count_ahead(std::size_t most) const {
  if (seems_published(next_ + most - 1)) return most;
  std::size_t count = 0;
  for (std::size_t step = std::bit_floor(most - 1); step > 0; step /= 2) {
    if (seems_published(next_ + count + step - 1)) count += step;
  }
  return count;
}

void RingReader::set_asleep(bool asleep) {
  std::atomic_ref(ring_.asleep).store(asleep ? 1 : 0, std::memory_order_relaxed);
  // Pairs with the fence in `HostCaller::notify`: either it sees us asleep, or our next look sees its
  // command.
  std::atomic_thread_fence(std::memory_order_seq_cst);
}

std::uint64_t RingReader::status() const {
  return std::atomic_ref(ring_.status).load(std::memory_order_relaxed);
}

}  // namespace farheap::daemon
