// The operations, written once for every kind of caller. Each takes the direct path if its target is mapped.
// All return false if the job has failed.
#pragma once

#include "farheap/impl/proxied.hpp"

namespace farheap::impl {

struct Copy {
  void* to;
  const void* from;
  std::uint64_t bytes;
  int rank;
  bool blocking;
};

struct Signal {
  bool wanted;
  farheap_counter* counter;
  std::uint64_t amount;
};

FARHEAP_INLINE bool refuse(const Table& table, int rank) {
  const auto number = static_cast<std::uint32_t>(rank);
  return fail(table, is_rank(table, rank) ? Fault{Fault::Kind::bad_address, number, 0}
                                          : Fault{Fault::Kind::bad_rank, 0, number});
}

FARHEAP_INLINE Command command_for(Verb verb, int rank, Address remote, std::uint64_t bytes) {
  Command command{};
  command.verb = verb;
  command.rank = static_cast<Rank>(rank);
  command.remote = remote;
  command.bytes = bytes;
  return command;
}

template <class Caller>
FARHEAP_INLINE bool put(Caller caller, const Table& table, Copy copy, Signal signal) {
  const Address remote = locate(table, copy.to, copy.bytes);
  const Address counter = signal.wanted ? locate(table, signal.counter, sizeof(farheap_counter)) : Address{};
  if (!is_rank(table, copy.rank) || (copy.bytes > 0 && remote.region == Region::none) ||
      (signal.wanted && (counter.region == Region::none || counter.offset % 8 != 0))) {
    return refuse(table, copy.rank);
  }

  caller.sync();  // the whole group has written the source
  if (copy.bytes > 0 && is_near(table, copy.rank)) {
    caller.copy_out(mapped(table, remote, copy.rank), remote.region, copy.from, copy.bytes);
    caller.sync();
    copy.bytes = 0;
  }
  if (copy.bytes == 0 && !signal.wanted) return true;

  if (is_near(table, copy.rank) && counter.region == Caller::kNativeHeap) {
    auto* words = reinterpret_cast<std::uint64_t*>(mapped(table, counter, copy.rank));
    if (caller.lane() == 0)
      add_release(words + Caller::kCounterWord, signal.amount);  // pairs with `count_of`
    return true;
  }
  Command command = command_for(Verb::put, copy.rank, remote, copy.bytes);
  if (signal.wanted) {
    command.update = {Operator::count,
                      8,
                      {counter.region, counter.offset + sizeof(std::uint64_t) * kCpuWord},
                      signal.amount};
  }
  return put_proxied(caller, table, command, copy.from, copy.blocking);
}

template <class Caller>
FARHEAP_INLINE bool get(Caller caller, const Table& table, Copy copy) {
  const Address remote = locate(table, copy.from, copy.bytes);
  if (!is_rank(table, copy.rank) || (copy.bytes > 0 && remote.region == Region::none))
    return refuse(table, copy.rank);
  caller.sync();  // the whole group has finished with the destination
  if (copy.bytes == 0) return true;
  if (!is_near(table, copy.rank)) {
    return get_proxied(caller, table, command_for(Verb::get, copy.rank, remote, copy.bytes), copy.to,
                       copy.blocking);
  }
  caller.copy_in(copy.to, mapped(table, remote, copy.rank), remote.region, copy.bytes);
  caller.sync();
  return true;
}

/// The acquires pair with `add_release` in `put`, and with the daemon's update of its word.
FARHEAP_INLINE std::uint64_t count_of(const farheap_counter* counter) {
  return load_acquire(&counter->opaque[kGpuWord]) + load_acquire(&counter->opaque[kCpuWord]);
}

/// The ring keeps its own order but for bulk transfers, so most fences queue nothing and wait for nothing.
template <class Caller>
FARHEAP_INLINE bool fence(Caller caller, const Table& table) {
  caller.sync();
  return led(caller, [&] {
    Cursor& cursor = *table.cursor;
    if (const Ticket bulk = load_cursor(&cursor.last_bulk); bulk > load_cursor(&cursor.fenced_bulk)) {
      if (!submit(caller, table, command_for(Verb::fence, 0, {}, 0), false)) return false;
      raise_cursor(&cursor.fenced_bulk, bulk);
    }
    const bool ordered = await_completion<Caller>(table, load_cursor(&cursor.last_near));
    fence_system();  // orders the group's stores; pairs with whatever acquire the target uses on a later one
    return ordered;
  });
}

template <class Caller>
FARHEAP_INLINE bool complete_all(const Table& table) {
  const bool completed = await_completion<Caller>(table, load_cursor(&table.cursor->reserved));
  fence_system();  // as in `fence`; and it acquires what gets have written, if another thread saw them
                   // complete
  return completed;
}

template <class Caller>
FARHEAP_INLINE bool quiet(Caller caller, const Table& table) {
  caller.sync();
  return led(caller, [&] { return complete_all<Caller>(table); });
}

/// One thread sets a flag of the rank that it tells in `round` of barrier `number`.
template <class Caller>
FARHEAP_INLINE bool tell_partner(Caller caller, const Table& table, std::uint64_t number, int round,
                                 std::uint64_t value) {
  const int partner = (table.rank + (1 << round)) % table.size;
  const Address flag = locate(table, &table.world->flags[number % 2][round], sizeof value);
  if (unsigned char* word = mapped(table, flag, partner)) {
    store_release(reinterpret_cast<std::uint64_t*>(word), value);  // pairs with the acquire in `meet`
    return true;
  }
  Command command = command_for(Verb::put, partner, flag, sizeof value);
  command.local = value;
  return submit(caller, table, command, false);
}

/// One thread waits until every rank has come this far.
template <class Caller>
FARHEAP_OUTLINE bool meet(Caller caller, const Table& table) {
  Meeting& meeting = *table.world;
  const std::uint64_t number = load_relaxed(&meeting.entered.number) + 1;
  store_relaxed(&meeting.entered.number, number);
  for (int round = 0; (1 << round) < table.size; ++round) {
    const auto teller = static_cast<std::uint32_t>((table.rank + table.size - (1 << round)) % table.size);
    Fault fault{Fault::Kind::sync_expired, teller, static_cast<std::uint32_t>(number)};
    std::uint64_t heard = 0;
    const auto has_heard = [&] {
      heard = load_acquire(&meeting.flags[number % 2][round].number);
      return heard >= number;
    };
    if (!tell_partner(caller, table, number, round, number) ||
        !await_or_fail<Caller>(table, fault, has_heard))
      return false;
    fault.kind = Fault::Kind::sync_deserted;
    if (heard == Meeting::kDeparted) return fail(table, fault);
  }
  return true;
}

template <class Caller>
FARHEAP_INLINE bool barrier(Caller caller, const Table& table) {
  caller.sync();
  return led(caller, [&] { return complete_all<Caller>(table) && meet(caller, table); });
}

}  // namespace farheap::impl
