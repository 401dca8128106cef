// What every algorithm needs from the group of threads that makes a call: copies, reductions and waits.
#pragma once

#include "farheap/impl/collectives/call.hpp"
#include "farheap/impl/collectives/reduce.hpp"
#include "farheap/impl/rma/operations.hpp"

namespace farheap::impl {

/// How a call stands.
enum class Status : std::uint8_t {
  done,
  opened,    ///< All ranks are making the same call, whose data has yet to move.
  mismatch,  ///< The ranks are making different calls.
  failed,
  needs_host_round,  ///< A round through GPU memory has not decided it.
};

/// The fences around a round through GPU memory.
enum class Fences : std::uint8_t {
  none,
  acquire,  ///< For a rank whose stores are complete, as at the start of a kernel.
  both,     ///< Each rank sees afterwards what the others wrote before.
};

/// The result of a round.
struct Opening {
  Status status;
  unsigned traits;  ///< Those that all ranks have announced.
};

/// A copy between two places that the caller can address.
struct LocalCopy {
  void* to;
  const void* from;
  std::uint64_t bytes;
};

/// Collects the headers that a group receives in a round. Each thread adds those that it has waited for.
struct HeaderTally {
  Header own;
  unsigned traits = own.traits();
  bool is_same_call = (own.call & Header::kMismatch) == 0;
  bool has_failed = false;

  FARHEAP_INLINE void add(Header other) {
    is_same_call &= ((other.call ^ own.call) & (Header::kDigestMask | Header::kMismatch)) == 0;
    traits &= other.traits();
    if (other.places != own.places) traits &= ~Traits::kSymmetric;
  }
  FARHEAP_INLINE bool is_unanimous() const { return !has_failed && is_same_call && traits == own.traits(); }

  /// Combines the tallies of the group's threads.
  template <class Caller>
  FARHEAP_INLINE Opening combine(Caller caller) const {
    if (!caller.all(!has_failed)) return {Status::failed, 0};
    if (!caller.all(is_same_call)) return {Status::mismatch, 0};
    unsigned common = 0;
    FARHEAP_ROLLED
    for (unsigned bit = 1; bit < 1U << Traits::kBits; bit *= 2)
      common |= caller.all((traits & bit) != 0) ? bit : 0;
    return {Status::opened, common};
  }
};

/// One thread waits until the commands below `end` have taken effect.
template <class Caller>
FARHEAP_OUTLINE bool await_daemon(const JobContext& context, Ticket end) {
  return await_completion<Caller>(context, end);
}

/// One thread queues a command that is not awaited. The command stays in memory while the thread waits for
/// room, because registers that are used here add to those of every kernel that has a barrier.
template <class Caller>
FARHEAP_OUTLINE bool submit_from_memory(Caller caller, const JobContext& context, const Command& command,
                                        bool after_writes) {
  const Ticket ticket = reserve(caller, context, 1);
  if (ticket != kNoTicket) submit_reserved(caller, context, ticket, command, after_writes);
  return ticket != kNoTicket;
}

/// One group of threads in one call. Unless a comment says otherwise, every thread of the group calls a
/// method, and the group is not synchronised afterwards.
template <class Caller>
struct Participant {
  Caller caller;
  const JobContext& context;
  const TeamTable& team;
  const farheap_collective& arguments;
  unsigned name;  ///< The call by which a fault names the wait, as in `Signature::call`.

  FARHEAP_INLINE Call call() const { return {team, arguments}; }
  FARHEAP_INLINE int lane() const { return static_cast<int>(caller.lane()); }
  FARHEAP_INLINE int lanes() const { return static_cast<int>(caller.lanes()); }

  /// Calls `step` with a copy, which it may pass to a function that is not inlined. The caller's own then
  /// stays in registers.
  template <class Step>
  FARHEAP_INLINE auto with_copy(Step step) const {
    const farheap_collective copy = arguments;
    return step(Participant{caller, context, team, copy, name});
  }

  /// Returns where `rank`'s side of a symmetric address is mapped, or null if it is not.
  template <class T>
  FARHEAP_INLINE T* on_rank(T* own, int rank) const {
    return static_cast<T*>(find_on_rank(context, own, rank));
  }

  /// Returns how the job fails if a wait for `rank` runs out of time. With `is_relayed`, that rank may itself
  /// be waiting.
  FARHEAP_INLINE Fault timeout_fault(int rank, std::uint64_t round, bool is_relayed) const {
    return {Fault::Kind::sync_expired, static_cast<std::uint32_t>(rank),
            BarrierId::pack(team.label, name, round) | (is_relayed ? BarrierId::kRelayed : 0)};
  }
  /// One thread waits for another rank. A host thread can find out which ranks have not come, so it has a
  /// wait of its own.
  template <class Ready>
  FARHEAP_INLINE bool await_rank(Fault on_expiry, Ready ready) const {
    if constexpr (Caller::kOnGpu) {
      return await_or_fail<Caller>(context, on_expiry, ready);
    } else {
      return caller.await_ranks(context, on_expiry.number, ready);
    }
  }

  /// One thread has the daemon copy `bytes` from this rank's heap to a symmetric address on `rank`, and then
  /// set a word there. Up to 8 bytes may be anywhere, and are copied at once.
  template <class Word>
  FARHEAP_INLINE bool put_and_set(int rank, LocalCopy copy, Word* word, Word value, bool after_writes) const {
    Command command = command_for(Opcode::put, rank, locate(context, copy.to, 1), copy.bytes);
    command.update = {Operator::set, sizeof value, locate(context, word, 1), value};
    if (copy.bytes > sizeof command.local) {
      const Address source = locate(context, copy.from, 1);
      command.payload_mode = PayloadMode::region;
      command.local_region = source.region;
      command.local = source.offset;
    } else {
      command.local = caller.read_word(copy.from, copy.bytes);
    }
    return submit_from_memory(caller.solo(), context, command, after_writes);
  }

  /// Makes the copies `at(0)` to `at(count - 1)`, of at most `longest` bytes. If they are short, the group's
  /// threads make them side by side.
  template <class At>
  FARHEAP_INLINE void copy_all(int count, [[maybe_unused]] std::uint64_t longest, At at) const {
#ifdef __CUDACC__
    const Lanes all{caller.lane(), caller.lanes()};
    const bool are_short = count > 1 && longest <= 128 * std::uint64_t(all.count);
    const Partition partition = are_short ? Partition::of(all, count) : Partition{0, 1, all};
    FARHEAP_ROLLED
    for (int i = partition.first; i < count; i += partition.parts) {
      const LocalCopy one = at(i);
      if (one.bytes > 0 && one.to != one.from)
        copy_span<kLoadsInFlight>(static_cast<unsigned char*>(one.to),
                                  static_cast<const unsigned char*>(one.from), one.bytes, partition.lanes);
    }
#else
    for (int i = 0; i < count; ++i) {
      const LocalCopy one = at(i);
      if (one.bytes > 0 && one.to != one.from) caller.copy_buffer(one);
    }
#endif
  }
  FARHEAP_INLINE void copy(LocalCopy one) const {
    copy_all(1, one.bytes, [&](int) { return one; });
  }

  /// Whether the source can be read as it is. If not, it must be staged by `read_source`.
  FARHEAP_INLINE bool is_source_plain() const {
    return caller.can_touch_buffer(arguments.from) && !call().premultiplies();
  }
  /// Like `copy_all`, for copies from the source into a heap. It applies the factor of a premultiplied sum.
  template <class At>
  FARHEAP_INLINE void read_source(int count, std::uint64_t longest, At at) const {
    copy_all(count, longest, at);
    if (!call().premultiplies()) return;
    caller.sync();
    FARHEAP_ROLLED
    for (int i = 0; i < count; ++i) {
      const LocalCopy one = at(i);
      premultiply(static_cast<unsigned char*>(one.to), one.bytes);
    }
  }

  /// Returns the operator for a stage of the call's reduction, as `ReduceOp::of` describes it.
  FARHEAP_INLINE ReduceOp reduce_op(int operands, bool is_first, bool is_last) const {
    return ReduceOp::of(arguments, team.size, operands, is_first, is_last);
  }
  /// Sets the reduction's one result, and carries it out. If the caller cannot store at `to`, the result goes
  /// through `spare`.
  FARHEAP_INLINE void reduce_into(unsigned char* to, Reduction& reduction,
                                  unsigned char* spare = nullptr) const {
    const bool is_staged = !caller.can_touch_buffer(to);
    reduction.result = is_staged ? spare : to;
    reduce(caller, reduction);
    if (is_staged) copy({to, spare, reduction.bytes});
  }

 private:
  static FARHEAP_OUTLINE void* find_on_rank(const JobContext& job, const void* own, int rank) {
    return rank == job.rank ? const_cast<void*>(own) : mapped(job, locate(job, own, 1), rank);
  }

  FARHEAP_OUTLINE void premultiply(unsigned char* data, std::uint64_t bytes) const {
    Reduction product;
    product.op = reduce_op(1, false, false);
    product.op.factor = arguments.factor;
    product.bytes = bytes;
    product.operands = &data;
    reduce_into(data, product);
  }
};

}  // namespace farheap::impl
