// Puts and gets of one aligned value of up to 8 bytes by one thread. They leave out the copy loops, so a
// kernel that needs no more than these keeps its registers.
#pragma once

#include "farheap/impl/rma/operations.hpp"

namespace farheap::impl {

/// The integer that carries a `T`, which itself may have no volatile copy.
template <class T>
using BitsOf =
    std::conditional_t<sizeof(T) <= 2, std::conditional_t<sizeof(T) == 1, std::uint8_t, std::uint16_t>,
                       std::conditional_t<sizeof(T) == 4, std::uint32_t, std::uint64_t>>;

template <class Caller>
FARHEAP_OUTLINE bool put_value_proxied(Caller caller, const Table& table, int rank, Address remote,
                                       unsigned bytes, std::uint64_t value) {
  Command command = command_for(Verb::put, rank, remote, bytes);
  command.carrier = Carrier::immediate;
  command.local = value;
  command.is_loose = remote.region == Region::gpu_heap;
  return submit(caller, table, command, false);
}

template <class Caller, class Bits>
FARHEAP_INLINE bool put_value(Caller caller, const Table& table, Bits* to, Bits value, int rank) {
  if (is_checking<Caller>(table) && !admit<Caller>(table, to, sizeof value, rank)) return false;
  const Address remote = locate(table, to, sizeof value);
  if (!is_rank(table, rank) || remote.region == Region::none) return refuse(table, rank);
  unsigned char* twin = mapped(table, remote, rank);
  if (twin == nullptr) return put_value_proxied(caller, table, rank, remote, sizeof value, value);
  *reinterpret_cast<volatile Bits*>(twin) = value;
  return true;
}

template <class Caller>
FARHEAP_OUTLINE Answer get_value_proxied(Caller caller, const Table& table, int rank, Address remote,
                                         unsigned bytes) {
  Command command = command_for(Verb::get, rank, remote, bytes);
  command.carrier = Carrier::staged;
  command.awaited = true;
  return ask(caller, table, command, true);
}

template <class Caller, class Bits>
FARHEAP_INLINE bool get_value(Caller caller, const Table& table, Bits& value, const Bits* from, int rank) {
  if (is_checking<Caller>(table) && !admit<Caller>(table, from, sizeof value, rank)) return false;
  const Address remote = locate(table, from, sizeof value);
  if (!is_rank(table, rank) || remote.region == Region::none) return refuse(table, rank);
  if (const unsigned char* twin = mapped(table, remote, rank)) {
    value = *reinterpret_cast<const volatile Bits*>(twin);
    return true;
  }
  const Answer answer = get_value_proxied(caller, table, rank, remote, sizeof value);
  value = static_cast<Bits>(answer.word);
  return answer.has_come;
}

}  // namespace farheap::impl
