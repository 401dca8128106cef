// The stream's collectives on a small team, where the host has worked out the signature and every address.
// One thread of a GPU would take longer over those than over all the rest. They keep to the steps of
// impl/collectives.hpp, so the other ranks may be callers of any kind.
#pragma once

#include "client/src/kernel_calls.hpp"
#include "farheap/device.cuh"

namespace farheap::client {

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
      : call_(call), table_(call.table), team_(call.team) {}

  __device__ bool run() {
    if (!get_ready()) return false;
    if (mails()) mail_near_ranks();
    if (!block.all(lane() >= team_.size || tell_peer()) || !impl::led(block, [&] { return agree(); }))
      return false;
    if (!mails()) return true;
    if (team_.nodes > 1 && !block.all(await_postmark())) return false;
    read_letters();
    const farheap_collective& mail = call_.mail;
    const impl::Fold letters{
        static_cast<unsigned char*>(mail.to),         mail.count, team_.size,
        reinterpret_cast<unsigned char*>(copies()),   nullptr,    sizeof(uint4) * call_.letter_rows,
        team_.nodes > 1 ? team_.node_starts : nullptr};
    impl::for_each_element_type([&](auto element) {
      using T = decltype(element);
      if (mail.type == impl::type_of<T>()) impl::fold_tiles<T>(block, table_, letters, mail.reduce);
    });
    return true;
  }

 private:
  static __device__ int lane() { return threadIdx.x; }
  __device__ bool mails() const { return call_.letter_rows > 0; }
  __device__ std::uint64_t mail_bytes() const { return call_.mail.count * call_.mail.element_bytes; }
  /// Of the mailbox, in shared memory.
  static __device__ uint4* copies() {
    extern __shared__ uint4 rows[];
    return rows;
  }
  __device__ uint4* own_letter(void* mailbox) const {
    return static_cast<uint4*>(mailbox) + call_.own_letter * call_.letter_rows;
  }
  /// The seat `turn` places above this rank's.
  __device__ int index_above(int turn) const {
    return team_.index + turn - (team_.index + turn < team_.size ? 0 : team_.size);
  }
  __device__ std::uint64_t offset_of(const void* own) const {
    return static_cast<const unsigned char*>(own) - reinterpret_cast<unsigned char*>(team_.meeting);
  }

  /// The fences pair with the acquires of the flags.
  __device__ bool get_ready() {
    __shared__ std::uint64_t barrier;
    bool is_well = true;
    if (lane() == blockDim.x - 1) barrier = impl::next_barrier(thread, team_);
    if (lane() == 0) {
      const std::uint64_t failed = impl::load_relaxed(&table_.cursor->failed);
      if (call_.quiets) is_well = impl::complete_all<impl::Thread>(table_);
      if (!call_.quiets && !mails()) impl::fence_system();
      is_well &= failed == 0;
    }
    for (unsigned row = lane(); row < call_.letter_rows; row += blockDim.x) {
      const std::uint64_t start = sizeof(uint4) * row;
      own_letter(copies())[row] =
          load_row(static_cast<const unsigned char*>(call_.mail.from) + start, mail_bytes() - start);
    }
    is_well = block.all(is_well);
    barrier_ = barrier;
    return is_well;
  }

  __device__ void mail_near_ranks() const {
    if (team_.nodes == team_.size) return;
    for (int turn = 1; turn < team_.size; ++turn) {
      unsigned char* workspace = call_.seats[index_above(turn)].workspace;
      for (unsigned row = lane(); workspace != nullptr && row < call_.letter_rows; row += blockDim.x)
        own_letter(workspace + offset_of(team_.mailbox(barrier_)))[row] = own_letter(copies())[row];
    }
    block.sync();
    if (lane() == 0) impl::fence_system();
  }

  __device__ std::uint64_t flag() const { return impl::first_flag(barrier_, call_.digest, false); }

  /// The first thread gives the barrier's first flag, and each other a letter to a far rank. They enter the
  /// ring together, so that the daemon sends them in one frame.
  __device__ bool tell_peer() const {
    const bool gives_flag = lane() == 0;
    const auto [workspace, rank] = call_.seats[index_above(gives_flag ? 1 : lane())];
    const std::uint64_t offset =
        offset_of(gives_flag ? static_cast<void*>(&team_.meeting->flags[barrier_ % 2][0])
                             : own_letter(team_.mailbox(barrier_)));
    if (workspace != nullptr && gives_flag)
      impl::store_relaxed(reinterpret_cast<std::uint64_t*>(workspace + offset), flag());
    if (workspace != nullptr || (!gives_flag && !mails())) return true;

    __shared__ std::uint64_t word;
    if (gives_flag) word = flag();
    impl::Command command =
        impl::command_for(impl::Verb::put, rank, address(offset), gives_flag ? sizeof word : mail_bytes());
    if (!gives_flag)
      command.update = {impl::Operator::set, 8, address(offset_of(team_.postmarks(barrier_) + team_.index)),
                        barrier_};
    return impl::put_proxied(thread, table_, command,
                             gives_flag ? static_cast<void*>(&word) : own_letter(copies()), false);
  }
  __device__ impl::Address address(std::uint64_t offset) const {
    return {impl::Region::host_heap,
            offset + (reinterpret_cast<unsigned char*>(team_.meeting) - table_.heaps[0])};
  }

  __device__ bool agree() const {
    const impl::Met met = impl::exchange_flags(thread, table_, team_, barrier_, flag(), true);
    if (met == impl::Met::disagreed) impl::air_disagreement(thread, table_, team_, call_.signature);
    return met == impl::Met::agreed;
  }

  __device__ bool await_postmark() const {
    return lane() >= team_.size || call_.seats[lane()].workspace != nullptr ||
           impl::await_postmark<impl::Thread>(table_, team_, barrier_, lane());
  }

  __device__ void read_letters() const {
    const auto* mailbox = reinterpret_cast<const uint4*>(team_.mailbox(barrier_));
    for (unsigned row = lane(); row < team_.size * call_.letter_rows; row += blockDim.x) {
      if (row - call_.own_letter * call_.letter_rows >= call_.letter_rows) copies()[row] = mailbox[row];
    }
    block.sync();
  }

  const MeetingCall& call_;
  const impl::Table& table_;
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
  const Row result = Row::rounded(sums);
#pragma unroll 1
  for (int i = 0; i < call.result_count && !has_failed; ++i)
    result.store(call.results[i] + start, bytes / sizeof(T));
}

}  // namespace farheap::client
