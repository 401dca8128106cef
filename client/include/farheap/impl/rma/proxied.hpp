// Puts and gets on the proxied path: how a transfer becomes commands.
//
// Up to 8 bytes travel in the command itself. The daemon copies a local buffer that is in a heap, unless the
// buffer is so short that the caller can copy it faster. All other data is staged: the caller copies it
// through the staging buffers of consecutive tickets.
#pragma once

#include "farheap/impl/rma/ring_writer.hpp"

namespace farheap::impl {

/// Returns a command with these fields, and zeros in the others.
FARHEAP_INLINE Command command_for(Opcode opcode, int rank, Address remote, std::uint64_t bytes) {
  Command command{};
  command.opcode = opcode;
  command.rank = static_cast<Rank>(rank);
  command.remote = remote;
  command.bytes = bytes;
  return command;
}

/// The consecutive tickets that carry the next part of a staged transfer.
struct SlotRange {
  /// A range is long enough to fill a frame, and short enough for several ranges to be in flight.
  static constexpr std::uint64_t kMostBytes = 64 * Ring::kStagingBytes;
  /// Gets take more tickets at a time, because they must wait for those before they take the next.
  static constexpr std::uint64_t kMostBytesOfGets = 4 * kMostBytes;

  static FARHEAP_INLINE std::uint64_t tickets_for(std::uint64_t bytes) {
    return (bytes + Ring::kStagingBytes - 1) / Ring::kStagingBytes;
  }

  Ticket first;
  std::uint64_t tickets;
  std::uint64_t start;  ///< its place in the transfer
  std::uint64_t bytes;

  /// Returns the range that follows this one, for another transfer of that size.
  FARHEAP_INLINE SlotRange next(std::uint64_t size) const {
    return {first + tickets, tickets_for(size), 0, size};
  }

  /// Returns how many of the bytes come before the ring wraps. The staging buffers up to there are adjacent.
  FARHEAP_INLINE std::uint64_t bytes_before_wrap() const {
    const std::uint64_t room = (Ring::kSlots - Ring::index(first)) * Ring::kStagingBytes;
    return bytes < room ? bytes : room;
  }

  /// Returns the command for the ticket with this index in the range. `whole` is the command for the whole
  /// transfer.
  FARHEAP_INLINE Command piece(Command whole, std::uint64_t index) const {
    const std::uint64_t offset = index * Ring::kStagingBytes;
    const std::uint64_t size = bytes - offset < Ring::kStagingBytes ? bytes - offset : Ring::kStagingBytes;
    if (start + offset + size < whole.bytes) whole.update = {};  // only the last piece signals
    whole.payload_mode = PayloadMode::staged;
    whole.continues = start + offset > 0;
    whole.remote.offset += start + offset;
    whole.bytes = size;
    return whole;
  }
};

/// Reserves the tickets for up to `most_bytes` of a transfer, from the byte `start` on. The first ticket is
/// `kNoTicket` if the job has failed.
template <class Caller>
FARHEAP_INLINE SlotRange reserve_slots(Caller caller, const JobContext& context, std::uint64_t start,
                                       std::uint64_t total, std::uint64_t most_bytes) {
  const std::uint64_t bytes = total - start < most_bytes ? total - start : most_bytes;
  const std::uint64_t tickets = SlotRange::tickets_for(bytes);
  return {caller.share(caller.lane() == 0 ? reserve(caller, context, tickets) : 0), tickets, start, bytes};
}

/// Makes a GPU thread keep `command` in memory. In registers, together with those of a copy, it would take a
/// kernel past the 64 registers that a block of 1,024 threads allows.
FARHEAP_INLINE const Command& in_memory(const Command& command) {
  const Command* place = &command;
#ifdef __CUDACC__
  asm volatile("" : "+l"(place)::"memory");
#endif
  return *place;
}

/// Copies the source into staging buffers, and queues a command for each buffer.
template <class Caller>
FARHEAP_INLINE bool put_staged(Caller caller, const JobContext& context, const Command& whole,
                               const unsigned char* from) {
  for (std::uint64_t start = 0; start < whole.bytes; start += SlotRange::kMostBytes) {
    const SlotRange range = reserve_slots(caller, context, start, whole.bytes, SlotRange::kMostBytes);
    if (range.first == kNoTicket) return false;
    if (caller.lane() == 0) note_for_fence(context, range.first + range.tickets - 1, whole.rank);
    const std::uint64_t head = range.bytes_before_wrap();
    caller.copy_out(context.ring->staging[Ring::index(range.first)], Region::none, from + start, head);
    if (head < range.bytes)
      caller.copy_out(context.ring->staging[0], Region::none, from + start + head, range.bytes - head);
    caller.sync();
    for (std::uint64_t i = caller.lane(); i < range.tickets; i += caller.lanes()) {
      publish(context, range.first + i, range.piece(whole, i), true);
    }
    caller.notify(context);
  }
  return true;
}

/// Queues the commands of a get for the tickets of `range`.
template <class Caller>
FARHEAP_INLINE void request_range(Caller caller, const JobContext& context, const Command& whole,
                                  const SlotRange& range, bool after_writes) {
  for (std::uint64_t i = caller.lane(); i < range.tickets; i += caller.lanes())
    publish(context, range.first + i, range.piece(whole, i), after_writes && i == caller.lane());
}

/// Waits for the answers to `request_range`, copies them into the get's destination `to`, and gives the
/// staging buffers back.
template <class Caller>
FARHEAP_INLINE bool receive_range(Caller caller, const JobContext& context, const SlotRange& range,
                                  unsigned char* to) {
  // Small commands for one rank are answered in order, so it is enough to wait for the last.
  if (!on_leader(caller, [&] { return await_answer<Caller>(context, range.first + range.tickets - 1); }))
    return false;
  const std::uint64_t head = range.bytes_before_wrap();
  caller.copy_in(to + range.start, context.ring->staging[Ring::index(range.first)], Region::none, head);
  if (head < range.bytes)
    caller.copy_in(to + range.start + head, context.ring->staging[0], Region::none, range.bytes - head);
  caller.sync();
  for (std::uint64_t i = caller.lane(); i < range.tickets; i += caller.lanes())
    collect(context, range.first + i);
  return true;
}

/// Gets through staging buffers. It always finishes before it returns, because only the caller can empty
/// them.
template <class Caller>
FARHEAP_INLINE bool get_staged(Caller caller, const JobContext& context, const Command& whole,
                               unsigned char* to) {
  for (std::uint64_t start = 0; start < whole.bytes; start += SlotRange::kMostBytesOfGets) {
    const SlotRange range = reserve_slots(caller, context, start, whole.bytes, SlotRange::kMostBytesOfGets);
    if (range.first == kNoTicket) return false;
    request_range(caller, context, whole, range, true);
    caller.notify(context);
    caller.sync();
    if (!receive_range(caller, context, range, to)) return false;
  }
  return true;
}

/// One of the gets of `get_staged_run`.
template <class Caller>
struct StagedGet {
  Caller caller;  ///< It can copy to `to`.
  void* to;
  Address remote;
  std::uint64_t bytes;
  int rank;
};

/// What `get_staged_run` has done.
struct StagedRun {
  bool has_arrived;  ///< It is false if the job has failed.
  std::uint64_t gets;
};

/// Makes the gets from `at(first)` on. It queues them all before it waits for any, so that they share a round
/// trip. It stops at `count`, at a get of no bytes, or at one for which a range of tickets has no more room.
template <class Caller, class At>
FARHEAP_OUTLINE StagedRun get_staged_run(Caller caller, const JobContext& context, std::uint64_t first,
                                         std::uint64_t count, At at) {
  std::uint64_t end = first;
  std::uint64_t tickets = 0;
  for (; end < count; ++end) {
    const std::uint64_t more = SlotRange::tickets_for(at(end).bytes);
    if (more == 0 || tickets + more > SlotRange::tickets_for(SlotRange::kMostBytesOfGets)) break;
    tickets += more;
  }
  if (end == first) return {true, 0};
  const Ticket start = caller.share(caller.lane() == 0 ? reserve(caller, context, tickets) : 0);
  if (start == kNoTicket) return {false, 0};

  SlotRange range{start, 0, 0, 0};
  for (std::uint64_t i = first; i < end; ++i) {
    const auto get = at(i);
    range = range.next(get.bytes);
    Command command = command_for(Opcode::get, get.rank, get.remote, get.bytes);
    command.awaited = true;
    request_range(caller, context, command, range, i == first);
  }
  caller.notify(context);
  caller.sync();

  range = {start, 0, 0, 0};
  for (std::uint64_t i = first; i < end; ++i) {
    const auto get = at(i);
    range = range.next(get.bytes);
    if (!receive_range(get.caller, context, range, static_cast<unsigned char*>(get.to))) return {false, 0};
  }
  return {true, end - first};
}

/// Whether the daemon should copy the local buffer, instead of the caller.
template <class Caller>
FARHEAP_INLINE bool is_left_to_daemon(Caller caller, Address local, std::uint64_t bytes) {
  return local.region != Region::none && bytes > caller.staging_limit(local.region);
}

/// Queues one command that names the local buffer. If `blocking`, it waits until the daemon has finished with
/// the buffer.
template <class Caller>
FARHEAP_INLINE bool leave_to_daemon(Caller caller, const JobContext& context, Command command, Address local,
                                    bool blocking) {
  command.payload_mode = PayloadMode::region;
  command.local_region = local.region;
  command.local = local.offset;
  command.awaited = blocking;
  return on_leader(caller, [&] { return submit(caller, context, command, true); });
}

/// Queues a put, in the payload mode that suits its source.
template <class Caller>
FARHEAP_OUTLINE bool put_proxied(Caller caller, const JobContext& context, Command command, const void* from,
                                 bool blocking) {
  const Address local = locate(context, from, command.bytes);
  if (is_left_to_daemon(caller, local, command.bytes))
    return leave_to_daemon(caller, context, command, local, blocking);
  if (command.bytes > sizeof command.local) {
    return put_staged(caller, context, in_memory(Command(command)), static_cast<const unsigned char*>(from));
  }
  return on_leader(caller, [&] {
    command.payload_mode = PayloadMode::immediate;
    command.local = caller.read_word(from, command.bytes);
    // A signal without data may follow direct stores to a rank of this node, so it needs the fence.
    return submit(caller, context, command, command.bytes == 0);
  });
}

/// Queues a get, in the payload mode that suits its destination.
template <class Caller>
FARHEAP_OUTLINE bool get_proxied(Caller caller, const JobContext& context, Command command, void* to,
                                 bool blocking) {
  const Address local = locate(context, to, command.bytes);
  if (local.region != Region::none && (!blocking || command.bytes > caller.staging_limit(local.region))) {
    return leave_to_daemon(caller, context, command, local, blocking);
  }
  command.awaited = true;
  return get_staged(caller, context, in_memory(Command(command)), static_cast<unsigned char*>(to));
}

/// A word that the daemon has returned. `has_arrived` is false if the job failed first.
struct FetchResult {
  bool has_arrived;
  std::uint64_t word;
};

/// One thread queues a command, and waits for the word that the daemon writes to its staging buffer.
template <class Caller>
FARHEAP_INLINE FetchResult submit_and_wait(Caller caller, const JobContext& context, const Command& command,
                                           bool after_writes) {
  const Ticket ticket = reserve(caller, context, 1);
  if (ticket == kNoTicket) return {};
  publish(context, ticket, command, after_writes);
  caller.notify(context);
  if (!await_answer<Caller>(context, ticket)) return {};
  const std::uint64_t word =
      load_relaxed(reinterpret_cast<std::uint64_t*>(context.ring->staging[Ring::index(ticket)]));
  collect(context, ticket);
  return {true, word};
}

/// One thread queues an update, and gets the old value. If the call is non-blocking and `old` is in a heap,
/// the daemon stores the value there later. Otherwise the call waits for the value.
template <class Caller>
FARHEAP_OUTLINE bool fetch_proxied(Caller caller, const JobContext& context, Command command, void* old,
                                   bool blocking) {
  command.opcode = Opcode::fetch;
  command.remote = blocking ? Address{} : locate(context, old, command.update.width);
  if (command.remote.region != Region::none) return submit(caller, context, command, true);

  const FetchResult answer = submit_and_wait(caller, context, command, false);
  if (answer.has_arrived) caller.write_word(old, answer.word, command.update.width);
  return answer.has_arrived;
}

/// One thread asks the daemon of `rank` to let kernels apply atomics to that rank's GPU heap, and records
/// the answer. By then the thread's earlier commands for that heap have taken effect.
template <class Caller>
FARHEAP_OUTLINE bool ask_to_share_atomics(Caller caller, const JobContext& context, int rank) {
  Command command = command_for(Opcode::fetch, rank, {}, 0);
  command.update = {Operator::share, 8, {Region::gpu_heap, 0}, 0};
  const FetchResult answer = submit_and_wait(caller, context, command, false);
  if (!answer.has_arrived) return false;
  volatile Peer& peer = const_cast<Peer&>(context.peers[rank]);
  if (answer.word != 0) {
    peer.heap_for_atomics = peer.heaps[1];
  } else {
    peer.native_atomics = NativeAtomics::refused;
  }
  return true;
}

}  // namespace farheap::impl
