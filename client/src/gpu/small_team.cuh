// The stream's collectives on a small team, where the host has worked out the signature and every address.
// One thread of a GPU would take longer over those than over all the rest. They keep to the steps of
// impl/collectives/collectives.hpp, so the other ranks may be callers of any kind.
#pragma once

#include "client/src/gpu/kernel_calls.hpp"
#include "farheap/device.cuh"

namespace farheap::client {

// For a kernel that is launched to overlap the end of the one before it.
__device__ inline void await_earlier_kernels() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}
__device__ inline void let_next_kernel_start() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

/// Up to 16 of `bytes`. They stay packed, so the thread goes on until it needs them.
__device__ inline uint4 load_row(const unsigned char* from, std::uint64_t bytes) {
  if (impl::Tile<char, 16>::is_whole(from, bytes)) return *reinterpret_cast<const uint4*>(from);
  ulonglong2 row{};
#pragma unroll 1
  for (unsigned i = 0; i < 16 && i < bytes; ++i) {
    const std::uint64_t byte = impl::bits(from[i], i % 8 * 8);
    row = {row.x | (i < 8 ? byte : 0), row.y | (i < 8 ? 0 : byte)};
  }
  return impl::reinterpret<uint4>(row);
}

/// A barrier, or a short all-reduce and its barrier. A step that reads host memory takes a microsecond, so
/// threads take side by side those that do not depend on each other.
class SmallMeeting {
 public:
  __device__ explicit SmallMeeting(const MeetingCall& call)
      : call_(call), context_(call.context), team_(call.team) {}

  __device__ bool run() {
    await_earlier_kernels();
    if (!get_ready()) return false;
    if (mails() && team_.nodes < team_.size) mail_near_ranks();
    if (!is_mail_a_word() && !mail_far_ranks()) return false;
    if (!block.all(lane() >= team_.size || tell_peer())) return false;
    if (!block.all(lane() == 0 ? agree() : await_postmark(lane() - warpSize))) return false;
    // Not sooner: the next kernel could fill the GPU, while a peer waits for another stream of ours.
    let_next_kernel_start();
    if (!mails()) return true;
    read_letters();
    fold_letters();
    return true;
  }

 private:
  static __device__ int lane() { return threadIdx.x; }
  __device__ bool mails() const { return call_.letter_rows > 0; }
  __device__ std::uint64_t mail_bytes() const { return call_.mail.count * call_.mail.element_bytes; }
  __device__ bool is_mail_a_word() const { return mail_bytes() <= sizeof(std::uint64_t); }
  /// Of the mailbox, in shared memory.
  static __device__ uint4* copies() {
    extern __shared__ uint4 rows[];
    return rows;
  }
  __device__ uint4* own_letter(void* mailbox) const {
    return static_cast<uint4*>(mailbox) + call_.own_letter * call_.letter_rows;
  }
  __device__ const MeetingCall::Seat& seat_above(int turn) const {
    return call_.seats[team_.index + turn - (team_.index + turn < team_.size ? 0 : team_.size)];
  }
  __device__ std::uint64_t offset_of(const void* own) const {
    return static_cast<const unsigned char*>(own) - reinterpret_cast<unsigned char*>(team_.meeting);
  }

  /// The fences pair with the acquires of the flags.
  __device__ bool get_ready() {
    __shared__ std::uint64_t barrier;
    bool ok = true;
    if (lane() == blockDim.x - 1) barrier = impl::next_barrier(thread, team_);
    if (lane() == 0) {
      const std::uint64_t failed = impl::load_relaxed(&context_.producer->failed);
      if (call_.quiets) ok = impl::complete_all<impl::Thread>(context_);
      if (!call_.quiets && !mails()) impl::fence_system();
      ok &= failed == 0;
    }
    for (unsigned row = lane(); row < call_.letter_rows; row += blockDim.x) {
      const std::uint64_t start = sizeof(uint4) * row;
      own_letter(copies())[row] =
          load_row(static_cast<const unsigned char*>(call_.mail.from) + start, mail_bytes() - start);
    }
    ok = block.all(ok);
    barrier_ = barrier;
    return ok;
  }

  __device__ void mail_near_ranks() const {
    for (int turn = 1; turn < team_.size; ++turn) {
      unsigned char* workspace = seat_above(turn).workspace;
      for (unsigned row = lane(); workspace != nullptr && row < call_.letter_rows; row += blockDim.x)
        own_letter(workspace + offset_of(team_.mailbox(barrier_)))[row] = own_letter(copies())[row];
    }
    block.sync();
    if (lane() == 0) impl::fence_system();
  }

  __device__ std::uint64_t flag() const { return impl::first_flag(barrier_, call_.digest, false); }

  __device__ impl::Address address_of(const void* own) const {
    return {impl::Region::host_heap,
            static_cast<std::uint64_t>(static_cast<const unsigned char*>(own) - context_.heaps[0])};
  }
  __device__ impl::Command letter_for(int rank) const {
    impl::Command put = impl::command_for(impl::Opcode::put, rank,
                                          address_of(own_letter(team_.mailbox(barrier_))), mail_bytes());
    put.update = {impl::Operator::set, 8, address_of(team_.postmarks(barrier_) + team_.index), barrier_};
    return put;
  }

  __device__ bool mail_far_ranks() const {
    for (int turn = 1; turn < team_.size; ++turn) {
      const auto [workspace, rank] = seat_above(turn);
      if (workspace == nullptr &&
          !impl::put_proxied(block, context_, letter_for(rank), own_letter(copies()), false))
        return false;
    }
    return true;
  }

  /// The first thread gives the barrier's first flag, and each other a letter of one word to a far rank. They
  /// enter the ring together, so that the daemon sends them in one frame.
  __device__ bool tell_peer() const {
    const bool gives_flag = lane() == 0;
    const auto [workspace, rank] = seat_above(gives_flag ? 1 : lane());
    const void* word = &team_.meeting->flags[barrier_ % 2][0];
    if (gives_flag && workspace != nullptr)
      impl::store_relaxed(reinterpret_cast<std::uint64_t*>(workspace + offset_of(word)), flag());
    if (workspace != nullptr || !(gives_flag || (mails() && is_mail_a_word()))) return true;
    impl::Command put = gives_flag
                            ? impl::command_for(impl::Opcode::put, rank, address_of(word), sizeof put.local)
                            : letter_for(rank);
    put.local = gives_flag ? flag() : *reinterpret_cast<std::uint64_t*>(own_letter(copies()));
    return impl::submit(thread, context_, put, false);
  }

  __device__ bool agree() const {
    const impl::Met met = impl::exchange_flags(thread, context_, team_, barrier_, flag(), true);
    if (met == impl::Met::disagreed) impl::air_disagreement(thread, context_, team_, call_.signature);
    return met == impl::Met::agreed;
  }

  /// If that rank is making another call, `agree` fails the job, which ends this wait too.
  __device__ bool await_postmark(int index) const {
    return !mails() || index < 0 || index >= team_.size || call_.seats[index].workspace != nullptr ||
           impl::await_postmark<impl::Thread>(context_, team_, barrier_, index);
  }

  __device__ void read_letters() const {
    const auto* mailbox = reinterpret_cast<const uint4*>(team_.mailbox(barrier_));
    for (unsigned row = lane(); row < team_.size * call_.letter_rows; row += blockDim.x) {
      if (row - call_.own_letter * call_.letter_rows >= call_.letter_rows) copies()[row] = mailbox[row];
    }
    block.sync();
  }

  /// An element at a time, since fetching the code for more would take longer than it saves.
  __device__ void fold_letters() const {
    auto* to = static_cast<unsigned char*>(call_.mail.to);
    const auto* from = reinterpret_cast<unsigned char*>(copies());
    const std::uint64_t stride = sizeof(uint4) * call_.letter_rows;
    const int* groups = team_.nodes > 1 ? team_.node_starts : nullptr;
    const impl::Fold letters{to, mail_bytes(), team_.size, from, nullptr, stride, groups};
    impl::with_element_type(call_.mail.type, [&](auto element) {
      impl::fold_tiles<decltype(element), sizeof element>(block, context_, letters, call_.mail.reduce);
    });
  }

  const MeetingCall& call_;
  const impl::JobContext& context_;
  const impl::TeamTable& team_;
  std::uint64_t barrier_ = 0;
};

/// One thread's row of a fold. It has two loads in flight.
template <class T>
__device__ void fold_row(const FoldCall& call) {
  using Row = impl::Tile<T, 16>;
  const std::uint64_t start = (std::uint64_t{blockIdx.x} * blockDim.x + threadIdx.x) * sizeof(Row);
  if (start >= call.bytes) return;
  const std::uint64_t bytes = call.bytes - start;
  const bool has_failed = *call.failed != 0;
  typename Row::Wide sums[Row::kSize]{};
#pragma unroll 1
  for (int i = 0; i < call.operand_count; i += 2) {
    const int other = min(i + 1, call.operand_count - 1);
    const uint4 first = load_row(call.operands[i] + start, bytes);
    const uint4 second = load_row(call.operands[other] + start, bytes);
    impl::reinterpret<Row>(first).combine_into(sums, call.reduce, i == 0);
    if (other != i) impl::reinterpret<Row>(second).combine_into(sums, call.reduce, false);
  }
  const Row result = Row::result(sums);
#pragma unroll 1
  for (int i = 0; i < call.result_count && !has_failed; ++i)
    result.store(call.results[i] + start, bytes / sizeof(T));
}

}  // namespace farheap::client
