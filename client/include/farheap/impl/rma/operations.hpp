// The one-sided operations, written once for kernels and host threads. Each takes the direct path if its
// target is mapped, and the proxied path otherwise. An operation returns false if it finds that the job has
// failed.
#pragma once

#include "farheap/impl/rma/checking.hpp"
#include "farheap/impl/rma/proxied.hpp"
#include "farheap/types/elements.hpp"

namespace farheap::impl {

/// The arguments of a put or a get.
struct Copy {
  void* to;
  const void* from;
  std::uint64_t bytes;
  int rank;
  bool blocking;
  /// If this is not null, the remote side is at `offset` in this registered memory, and the remote pointer is
  /// not used.
  const farheap_remote* registered = nullptr;
  std::uint64_t offset = 0;
};

/// The arguments of an atomic. `word` is the caller's own pointer. With `Operator::count`, it points to a
/// whole counter.
struct Atomic {
  Operator op;
  std::uint8_t width;
  void* word;
  std::uint64_t operand;
  std::uint64_t expected;
};

/// Returns the atomic that adds `amount` to a counter.
FARHEAP_ANYWHERE Atomic counting(farheap_counter* counter, std::uint64_t amount) {
  return {Operator::count, 8, counter, amount, 0};
}

static_assert(static_cast<int>(Operator::set) == FARHEAP_ATOMIC_SET &&
              static_cast<int>(Operator::compare_swap) == FARHEAP_ATOMIC_COMPARE_SWAP);

/// Converts an atomic from its form in the C interface.
FARHEAP_ANYWHERE Atomic atomic_for(const farheap_update& update) {
  const bool adds_float = update.op == FARHEAP_ATOMIC_ADD && !is_integer(update.type);
  return {adds_float ? Operator::add_float : static_cast<Operator>(update.op),
          static_cast<std::uint8_t>(size_of(update.type)), update.word, update.operand, update.expected};
}

/// Fails the job because of an invalid rank or address, and returns false.
FARHEAP_INLINE bool refuse(const JobContext& context, int rank) {
  const auto number = static_cast<std::uint32_t>(rank);
  return fail(context, is_rank(context, rank) ? Fault{Fault::Kind::bad_address, number, 0}
                                              : Fault{Fault::Kind::bad_rank, 0, number});
}

/// Returns the address of the remote side of `copy`, which is `pointer` unless the memory is registered. Its
/// region is `none` if the bytes are out of range.
FARHEAP_INLINE Address locate_remote(const JobContext& context, const Copy& copy, const void* pointer) {
  const farheap_remote* memory = copy.registered;
  if (memory == nullptr) return locate(context, pointer, copy.bytes);
  const bool fits = memory->job == context.job_tag && copy.offset <= memory->bytes &&
                    copy.bytes <= memory->bytes - copy.offset;
  return {fits ? static_cast<Region>(memory->region) : Region::none, copy.offset};
}

/// Returns the size of the word or the counter.
FARHEAP_INLINE std::uint64_t bytes_of_word(const Atomic& atomic) {
  return atomic.op == Operator::count ? sizeof(farheap_counter) : atomic.width;
}

/// Returns the address of the atomic's word. Its region is `none` unless the word is aligned and in a heap.
FARHEAP_INLINE Address locate_word(const JobContext& context, const Atomic& atomic) {
  Address word = locate(context, atomic.word, bytes_of_word(atomic));
  if (reinterpret_cast<std::uintptr_t>(atomic.word) % atomic.width != 0) word.region = Region::none;
  return word;
}

/// Returns where the caller applies the atomic itself, or null if the daemon must apply it.
///
/// CPUs apply all atomics on host memory, and GPUs those on GPU memory. The daemon may instead apply atomics
/// on a GPU heap by copies, until a kernel has asked it to stop. A counter has a separate word for the
/// daemon, so a kernel need not ask before it signals one.
template <class Caller>
FARHEAP_INLINE unsigned char* native_word(const JobContext& context, Address word, Operator op, int rank) {
  if (word.region == Region::host_heap) {
    word.offset += op == Operator::count ? sizeof(std::uint64_t) * kCpuWord : 0;
    return Caller::kOnGpu ? nullptr : mapped(context, word, rank);
  }
  if (!Caller::kOnGpu) return nullptr;
  const volatile Peer& peer = context.peers[rank];
  if (op == Operator::count)
    return context.peers[rank].native_atomics != NativeAtomics::none ? mapped(context, word, rank) : nullptr;
  unsigned char* heap = peer.heap_for_atomics;
  return heap != nullptr ? heap + word.offset : nullptr;
}

/// Call it after queuing an atomic, so that the group's later atomics on that heap can be native if possible.
template <class Caller>
FARHEAP_INLINE bool prepare_native_atomics(Caller caller, const JobContext& context, Address word,
                                           Operator op, int rank) {
  if constexpr (Caller::kOnGpu) {
    if (word.region != Region::gpu_heap || op == Operator::count || !is_on_node(context, rank)) return true;
    return on_leader(caller, [&] {
      const volatile Peer& peer = context.peers[rank];
      return peer.native_atomics != NativeAtomics::possible ||
             ask_to_share_atomics(caller.solo(), context, rank);
    });
  } else {
    return true;
  }
}

/// Returns the atomic in the form that the daemon applies.
FARHEAP_INLINE Update update_for(const Atomic& atomic, Address word) {
  if (atomic.op == Operator::count) word.offset += sizeof(std::uint64_t) * kCpuWord;
  return {atomic.op, atomic.width, word, atomic.operand};
}

/// One thread waits until every command that has been queued so far has taken effect.
///
/// The memory fences order the caller's stores, as in `fence`. They also acquire the data of gets that
/// another thread saw complete. The first fence waits for the two loads and the caller's stores together, and
/// is all that the direct path needs.
template <class Caller>
FARHEAP_INLINE bool complete_all(const JobContext& context) {
  const Ticket end = load_producer_word(&context.producer->reserved);
  const Ticket seen = load_producer_word(&context.producer->completed);
  fence_system();
  if (end <= seen) return true;
  const bool completed = await_completion<Caller>(context, end);
  fence_system();
  return completed;
}

/// Waits for the commands that the group has queued, if the ring is synchronous.
template <class Caller>
FARHEAP_OUTLINE bool complete_if_synchronous(Caller caller, const JobContext& context) {
  caller.sync();
  return on_leader(caller, [&] {
    return load_producer_word(&context.producer->is_synchronous) == 0 || complete_all<Caller>(context);
  });
}

/// Ends an operation on the proxied path, whose result so far is `is_queued`.
///
/// A stream's quiet launches no kernel once the kernels' ring is synchronous. The kernel that makes it so
/// sets the flag, and then completes the tickets that have been taken. An operation reads the flag only after
/// it has received its tickets. So either that kernel waits for the operation's commands, or the operation
/// does.
template <class Caller>
FARHEAP_INLINE bool finish_proxied(Caller caller, const JobContext& context, bool is_queued) {
  if constexpr (Caller::kOnGpu) {
    return is_queued && complete_if_synchronous(caller, context);
  } else {
    return is_queued;
  }
}

/// Puts the data, and then applies `signal` unless its operator is `none`. The signal never takes effect
/// before the data has arrived.
template <class Caller>
FARHEAP_INLINE bool put(Caller caller, const JobContext& context, Copy copy, Atomic signal = {}) {
  const bool signals = signal.op != Operator::none;
  if (is_checking<Caller>(context) &&
      !(check_bounds<Caller>(context, copy.to, copy.bytes, copy.rank) &&
        check_bounds<Caller>(context, copy.from, copy.bytes, context.rank) &&
        (!signals || check_bounds<Caller>(context, signal.word, bytes_of_word(signal), copy.rank)))) {
    return false;
  }
  const Address remote = locate_remote(context, copy, copy.to);
  const Address word = signals ? locate_word(context, signal) : Address{};
  if (!is_rank(context, copy.rank) || (copy.bytes > 0 && remote.region == Region::none) ||
      (signals && word.region == Region::none) || signal.op == Operator::compare_swap) {
    return refuse(context, copy.rank);
  }

  // After this the whole group has written the source, and agrees on the signal's path, which can change.
  unsigned char* native = signals ? native_word<Caller>(context, word, signal.op, copy.rank) : nullptr;
  const bool is_native = caller.all(native != nullptr);
  if (unsigned char* to = copy.bytes > 0 ? mapped(context, remote, copy.rank) : nullptr) {
    caller.copy_out(to, remote.region, copy.from, copy.bytes);
    caller.sync();
    copy.bytes = 0;
  }
  if (copy.bytes == 0 && !signals) return true;

  if (copy.bytes == 0 && is_native) {
    if (caller.lane() == 0) caller.signal(native, signal);  // a release; pairs with the acquires of waits
    return true;
  }
  Command command = command_for(Opcode::put, copy.rank, remote, copy.bytes);
  if (signals) command.update = update_for(signal, word);
  const bool is_queued =
      put_proxied(caller, context, command, copy.from, copy.blocking) &&
      (copy.bytes > 0 || prepare_native_atomics(caller, context, word, signal.op, copy.rank));
  return finish_proxied(caller, context, is_queued);
}

/// One thread writes a word of the host heap at the same address on `rank`, after its earlier writes.
template <class Caller>
FARHEAP_INLINE bool put_word(Caller caller, const JobContext& context, const void* word, std::uint64_t value,
                             int rank, Opcode opcode = Opcode::put) {
  const Address address = locate(context, word, sizeof value);
  if (unsigned char* theirs = mapped(context, address, rank)) {
    store_release(reinterpret_cast<std::uint64_t*>(theirs), value);
    return true;
  }
  Command command = command_for(opcode, rank, address, sizeof value);
  command.local = value;
  return submit(caller, context, command, true);
}

/// Gets the data. Unless `copy` is blocking, the data may arrive only by the next quiet.
template <class Caller>
FARHEAP_INLINE bool get(Caller caller, const JobContext& context, Copy copy) {
  if (is_checking<Caller>(context) && !(check_bounds<Caller>(context, copy.from, copy.bytes, copy.rank) &&
                                        check_bounds<Caller>(context, copy.to, copy.bytes, context.rank))) {
    return false;
  }
  const Address remote = locate_remote(context, copy, copy.from);
  if (!is_rank(context, copy.rank) || (copy.bytes > 0 && remote.region == Region::none))
    return refuse(context, copy.rank);
  caller.sync();  // the whole group has finished with the destination
  if (copy.bytes == 0) return true;
  const unsigned char* from = mapped(context, remote, copy.rank);
  if (from == nullptr) {
    const Command command = command_for(Opcode::get, copy.rank, remote, copy.bytes);
    const bool ok = get_proxied(caller, context, command, copy.to, copy.blocking);
    return copy.blocking ? ok : finish_proxied(caller, context, ok);
  }
  caller.copy_in(copy.to, from, remote.region, copy.bytes);
  caller.sync();
  return true;
}

/// Applies an atomic, and stores the word's previous value at `old` unless that is null. The caller must be a
/// single thread.
template <class Caller>
FARHEAP_INLINE bool apply(Caller caller, const JobContext& context, Atomic atomic, int rank, void* old,
                          bool blocking) {
  if (is_checking<Caller>(context) &&
      !check_bounds<Caller>(context, atomic.word, bytes_of_word(atomic), rank))
    return false;
  const Address word = locate_word(context, atomic);
  if (!is_rank(context, rank) || word.region == Region::none) return refuse(context, rank);
  if (unsigned char* native = native_word<Caller>(context, word, atomic.op, rank)) {
    const std::uint64_t value = caller.apply(native, atomic);
    if (old != nullptr) caller.write_word(old, value, atomic.width);
    return true;
  }
  Command command = command_for(Opcode::put, rank, {}, 0);
  command.update = update_for(atomic, word);
  command.local = atomic.expected;
  const bool is_queued = old != nullptr ? fetch_proxied(caller, context, command, old, blocking)
                                        : submit(caller, context, command, false);
  const bool ok = is_queued && prepare_native_atomics(caller, context, word, atomic.op, rank);
  return old != nullptr && blocking ? ok : finish_proxied(caller, context, ok);
}

/// Returns a counter's value. The acquires pair with the release of a signal in `put`, and with the daemon's
/// update of its word.
FARHEAP_INLINE std::uint64_t count_of(const farheap_counter* counter) {
  return load_acquire(&counter->opaque[kGpuWord]) + load_acquire(&counter->opaque[kCpuWord]);
}

/// Orders the group's earlier puts and signals to a rank before its later ones. It queues a command if
/// others may be under way, and waits only for those that a direct store could overtake.
template <class Caller>
FARHEAP_INLINE bool fence(Caller caller, const JobContext& context) {
  caller.sync();
  return on_leader(caller, [&] {
    ProducerState& producer = *context.producer;
    const Ticket end = load_producer_word(&producer.reserved);
    const bool is_needed =
        end > load_producer_word(&producer.fenced) && end > load_producer_word(&producer.completed);
    if (is_needed && !submit(caller, context, command_for(Opcode::fence, 0, {}, 0), false)) return false;
    const bool ordered = await_completion<Caller>(context, load_producer_word(&producer.last_same_node));
    fence_system();  // orders the group's stores; pairs with whatever acquire the target uses on a later one
    return ordered;
  });
}

/// Waits until the group's earlier operations have taken effect.
template <class Caller>
FARHEAP_INLINE bool quiet(Caller caller, const JobContext& context) {
  caller.sync();
  return on_leader(caller, [&] { return complete_all<Caller>(context); });
}

/// Waits until the counter is at least `at_least`. It also returns false if the timeout passes.
template <class Caller>
FARHEAP_INLINE bool wait(Caller caller, const JobContext& context, const farheap_counter* counter,
                         std::uint64_t at_least, std::uint64_t timeout_ns) {
  return on_leader(caller, [&] {
    return await<Caller>(context, timeout_ns, [&] { return count_of(counter) >= at_least; }) ==
           WaitResult::ready;
  });
}

/// Waits until the counter is `amount` higher than the total of all earlier takes.
template <class Caller>
FARHEAP_INLINE bool take(Caller caller, const JobContext& context, farheap_counter* counter,
                         std::uint64_t amount) {
  return on_leader(caller, [&] {
    const std::uint64_t total = load_relaxed(&counter->opaque[kTakenWord]) + amount;
    store_relaxed(&counter->opaque[kTakenWord], total);
    return await<Caller>(context, FARHEAP_FOREVER, [&] { return count_of(counter) >= total; }) ==
           WaitResult::ready;
  });
}

}  // namespace farheap::impl
