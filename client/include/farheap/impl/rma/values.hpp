// Puts and gets of one aligned value of up to 8 bytes, by one thread. They leave out the copy loops, so a
// kernel that uses only these needs fewer registers.
#pragma once

#include "farheap/impl/rma/operations.hpp"

namespace farheap::impl {

/// The unsigned integer of the same size as `T`. Values travel as these, because a volatile `T` may not be
/// copyable.
template <class T>
using BitsOf =
    std::conditional_t<sizeof(T) <= 2, std::conditional_t<sizeof(T) == 1, std::uint8_t, std::uint16_t>,
                       std::conditional_t<sizeof(T) == 4, std::uint32_t, std::uint64_t>>;

/// Queues a put whose value is in the command.
template <class Caller>
FARHEAP_OUTLINE bool put_value_proxied(Caller caller, const JobContext& context, int rank, Address remote,
                                       unsigned bytes, std::uint64_t value) {
  Command command = command_for(Opcode::put, rank, remote, bytes);
  command.payload_mode = PayloadMode::immediate;
  command.local = value;
  return finish_proxied(caller, context, submit(caller, context, command, false));
}

/// Puts one value, with a single store if the target is mapped.
template <class Caller, class Bits>
FARHEAP_INLINE bool put_value(Caller caller, const JobContext& context, Bits* to, Bits value, int rank) {
  if (is_checking<Caller>(context) && !check_bounds<Caller>(context, to, sizeof value, rank)) return false;
  const Address remote = locate(context, to, sizeof value);
  if (!is_rank(context, rank) || remote.region == Region::none) return refuse(context, rank);
  unsigned char* peer_address = mapped(context, remote, rank);
  if (peer_address == nullptr) return put_value_proxied(caller, context, rank, remote, sizeof value, value);
  *reinterpret_cast<volatile Bits*>(peer_address) = value;
  return true;
}

/// Queues a get of one value, and waits for it.
template <class Caller>
FARHEAP_OUTLINE FetchResult get_value_proxied(Caller caller, const JobContext& context, int rank,
                                              Address remote, unsigned bytes) {
  Command command = command_for(Opcode::get, rank, remote, bytes);
  command.payload_mode = PayloadMode::staged;
  command.awaited = true;
  return submit_and_wait(caller, context, command, true);
}

/// Gets one value, with a single load if the source is mapped.
template <class Caller, class Bits>
FARHEAP_INLINE bool get_value(Caller caller, const JobContext& context, Bits& value, const Bits* from,
                              int rank) {
  if (is_checking<Caller>(context) && !check_bounds<Caller>(context, from, sizeof value, rank)) return false;
  const Address remote = locate(context, from, sizeof value);
  if (!is_rank(context, rank) || remote.region == Region::none) return refuse(context, rank);
  if (const unsigned char* peer_address = mapped(context, remote, rank)) {
    value = *reinterpret_cast<const volatile Bits*>(peer_address);
    return true;
  }
  const FetchResult answer = get_value_proxied(caller, context, rank, remote, sizeof value);
  value = static_cast<Bits>(answer.word);
  return answer.has_arrived;
}

}  // namespace farheap::impl
