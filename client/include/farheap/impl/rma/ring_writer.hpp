// The producer's side of a ring, which is the same for kernels and host threads. The consumer's side is the
// daemon's `RingReader`.
#pragma once

#include "farheap/impl/rma/waiting.hpp"

namespace farheap::impl {

/// What `reserve` returns if the job has failed.
inline constexpr Ticket kNoTicket = ~Ticket{0};

/// Waits for the daemon until `ready` returns true. If the job's timeout passes first, the job fails.
template <class Caller, class Ready>
FARHEAP_INLINE bool await_proxy(const JobContext& context, Ready ready) {
  return await_or_fail<Caller>(context, {Fault::Kind::ring_expired, 0, 0}, ready);
}

/// One thread takes `count` tickets in a row and waits until their slots are free. Returns the first, or
/// `kNoTicket` if the job has failed. A thread must not call this while it holds a ticket that is unpublished
/// or uncollected, since it could be waiting for that very slot.
template <class Caller>
FARHEAP_INLINE Ticket reserve(Caller caller, const JobContext& context, std::uint64_t count) {
  ProducerState& producer = *context.producer;
  const Ticket first = caller.take_tickets(&producer.reserved, count);
  const Ticket end = first + count;
  const bool has_room = await_proxy<Caller>(context, [&] {
    const Ticket room = load_producer_word(&producer.consumed) + Ring::kSlots;
    if (end <= room) return true;
    if (first > room) return false;                                 // the first thread in line polls for all
    const Ticket consumed = load_acquire(&context.ring->consumed);  // pairs with `RingReader::publish`
    raise_producer_word(&producer.consumed, consumed);
    return end <= consumed + Ring::kSlots;
  });
  return has_room ? first : kNoTicket;
}

/// Writes the command into its slot. Pass `after_writes` if the command depends on memory that the caller has
/// written. The release pairs with the acquire in `RingReader::take`.
FARHEAP_INLINE void publish(const JobContext& context, Ticket ticket, const Command& command,
                            bool after_writes) {
  store_slot(&context.ring->slots[Ring::index(ticket)], pack(command, Ring::mark(ticket)), after_writes);
}

/// Reads the ring's `completed`, updates the producers' copy of it, and returns it.
FARHEAP_INLINE Ticket refresh_completed(const JobContext& context) {
  const Ticket completed = load_acquire(&context.ring->completed);  // pairs with `RingReader::publish`
  raise_producer_word(&context.producer->completed, completed);
  return completed;
}

/// Waits until the daemon has finished with the local buffer of an awaited command.
template <class Caller>
FARHEAP_INLINE bool await_answer(const JobContext& context, Ticket ticket) {
  // Pairs with `RingReader::answer`.
  const auto is_answered = [&] {
    return load_acquire(&context.ring->answered[Ring::index(ticket)]) > ticket;
  };
  return await_proxy<Caller>(context, [&] {
    if (ticket < load_producer_word(&context.producer->completed)) return is_answered();
    return Caller::poll_once(*context.producer, [&] {
      if (!is_answered()) return ticket < refresh_completed(context) && is_answered();
      // Later commands have probably been answered too. This saves their threads from polling one by one.
      if (load_producer_word(&context.producer->reserved) > ticket + 1) refresh_completed(context);
      return true;
    });
  });
}

/// Gives back a staging slot whose answer has been read. Pairs with `RingReader::is_reusable`.
FARHEAP_INLINE void collect(const JobContext& context, Ticket ticket) {
  store_release(&context.ring->collected[Ring::index(ticket)], ticket + 1);
}

/// Waits until the commands below `end` have taken effect.
template <class Caller>
FARHEAP_INLINE bool await_completion(const JobContext& context, Ticket end) {
  return await_proxy<Caller>(context, [&] {
    return end <= load_producer_word(&context.producer->completed) ||
           Caller::poll_once(*context.producer, [&] { return end <= refresh_completed(context); });
  });
}

/// Records a command for a rank of this node, so that a later fence waits for it.
FARHEAP_INLINE void note_for_fence(const JobContext& context, Ticket ticket, Rank rank) {
  if (is_on_node(context, static_cast<int>(rank)))
    raise_producer_word(&context.producer->last_same_node, ticket + 1);
}

/// One thread queues one command in the slot that it has reserved.
template <class Caller>
FARHEAP_INLINE void submit_reserved(Caller caller, const JobContext& context, Ticket ticket,
                                    const Command& command, bool after_writes) {
  publish(context, ticket, command, after_writes);
  caller.notify(context);
  if (command.opcode == Opcode::fence) {
    raise_producer_word(&context.producer->fenced, ticket + 1);
  } else {
    note_for_fence(context, ticket, command.rank);
  }
}

/// One thread queues one command, and waits for its answer if it is `awaited`.
template <class Caller>
FARHEAP_INLINE bool submit(Caller caller, const JobContext& context, const Command& command,
                           bool after_writes) {
  const Ticket ticket = reserve(caller, context, 1);
  if (ticket == kNoTicket) return false;
  submit_reserved(caller, context, ticket, command, after_writes);
  return !command.awaited || await_answer<Caller>(context, ticket);
}

}  // namespace farheap::impl
