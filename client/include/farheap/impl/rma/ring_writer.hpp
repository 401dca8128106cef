// The producer's side of a ring, the same for kernels and host threads. The daemon's side is its
// `RingReader`.
#pragma once

#include "farheap/impl/rma/waiting.hpp"

namespace farheap::impl {

inline constexpr Ticket kNoTicket = ~Ticket{0};

template <class Caller, class Ready>
FARHEAP_INLINE bool await_proxy(const Table& table, Ready ready) {
  return await_or_fail<Caller>(table, {Fault::Kind::ring_expired, 0, 0}, ready);
}

/// One thread takes `count` tickets in a row and waits until their slots are free. Returns the first, or
/// `kNoTicket` if the job has failed. A thread must not call this while it holds a ticket that is unpublished
/// or uncollected, since it could be waiting for that very slot.
template <class Caller>
FARHEAP_INLINE Ticket reserve(Caller caller, const Table& table, std::uint64_t count) {
  Cursor& cursor = *table.cursor;
  const Ticket first = caller.take_tickets(&cursor.reserved, count);
  const Ticket end = first + count;
  const bool has_room = await_proxy<Caller>(table, [&] {
    const Ticket room = load_cursor(&cursor.consumed) + Ring::kSlots;
    if (end <= room) return true;
    if (first > room) return false;  // the thread at the head of the line looks for everyone
    const Ticket consumed = load_acquire(&table.ring->consumed);  // pairs with `RingReader::publish`
    raise_cursor(&cursor.consumed, consumed);
    return end <= consumed + Ring::kSlots;
  });
  return has_room ? first : kNoTicket;
}

/// `after_writes` is needed if the command depends on memory that the caller has written. The release pairs
/// with the acquire in `RingReader::take`.
FARHEAP_INLINE void publish(const Table& table, Ticket ticket, const Command& command, bool after_writes) {
  store_slot(&table.ring->slots[Ring::index(ticket)], pack(command, Ring::mark(ticket)), after_writes);
}

FARHEAP_INLINE Ticket refresh_completed(const Table& table) {
  const Ticket completed = load_acquire(&table.ring->completed);  // pairs with `RingReader::publish`
  raise_cursor(&table.cursor->completed, completed);
  return completed;
}

template <class Caller>
FARHEAP_INLINE bool await_answer(const Table& table, Ticket ticket) {
  // Pairs with `RingReader::answer`.
  const auto is_answered = [&] { return load_acquire(&table.ring->answered[Ring::index(ticket)]) > ticket; };
  return await_proxy<Caller>(table, [&] {
    if (ticket < load_cursor(&table.cursor->completed)) return is_answered();
    return Caller::look(
        *table.cursor, [&] { return is_answered() || (ticket < refresh_completed(table) && is_answered()); });
  });
}

/// Gives back a staging slot whose answer has been read. Pairs with `RingReader::is_reusable`.
FARHEAP_INLINE void collect(const Table& table, Ticket ticket) {
  store_release(&table.ring->collected[Ring::index(ticket)], ticket + 1);
}

/// Waits until the commands below `end` have taken effect.
template <class Caller>
FARHEAP_INLINE bool await_completion(const Table& table, Ticket end) {
  return await_proxy<Caller>(table, [&] {
    return end <= load_cursor(&table.cursor->completed) ||
           Caller::look(*table.cursor, [&] { return end <= refresh_completed(table); });
  });
}

/// Remembers what a later fence must order this command against.
FARHEAP_INLINE void note_for_fence(const Table& table, Ticket ticket, Rank rank) {
  if (is_near(table, static_cast<int>(rank))) raise_cursor(&table.cursor->last_near, ticket + 1);
}

/// One thread queues one command, and waits for its answer if it is `awaited`.
template <class Caller>
FARHEAP_INLINE bool submit(Caller caller, const Table& table, const Command& command, bool after_writes) {
  const Ticket ticket = reserve(caller, table, 1);
  if (ticket == kNoTicket) return false;
  publish(table, ticket, command, after_writes);
  caller.notify(table);
  if (command.verb != Verb::fence) note_for_fence(table, ticket, command.rank);
  if (command.is_loose || command.bytes > kLongestSmallTransfer)
    raise_cursor(&table.cursor->last_loose, ticket + 1);
  return !command.awaited || await_answer<Caller>(table, ticket);
}

}  // namespace farheap::impl
