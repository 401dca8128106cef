#include "client/src/job/argument_checks.hpp"

#include <algorithm>

#include "farheap/impl/rma/batches.hpp"

namespace farheap::client {

bool ArgumentChecks::is_reachable(const void* local) const {
  return impl::locate(state_.context(), local, 1).region != impl::Region::none ||
         state_.heaps().gpu()->gpu().can_address(local);
}

void ArgumentChecks::check_reachable(const void* local, const char* role) const {
  if (is_reachable(local)) return;
  if (cuda::is_device_memory(local)) {
    throw Failure(Code::invalid_argument, role, " is memory of GPU ", cuda::Gpu::holding(local),
                  " to which this rank's GPU ", state_.heaps().gpu()->gpu().ordinal(),
                  " has no access; allocate it on the rank's GPU, or enable access to it");
  }
  throw Failure(Code::invalid_argument, role,
                " is not memory that a kernel can address; use a heap, GPU memory or pinned memory");
}

void ArgumentChecks::check_each(std::uint64_t count, bool puts, const TransferAt& at) const {
  for (std::uint64_t i = 0; i < count; ++i) {
    const auto [to, from, bytes, peer] = at(i);
    try {
      check_copy({to, from, bytes, peer, false}, puts ? to : from, puts ? "the destination" : "the source");
      check_local_buffer(puts ? from : to, bytes);
    } catch (const Failure& failure) {
      throw Failure(failure.code(), "transfer ", i, ": ", failure.what());
    }
  }
}

void ArgumentChecks::check_rows(const farheap_strided& rows, bool puts) const {
  const auto at = [&](std::uint64_t row) { return impl::row_of(rows, row); };
  check_each(std::min<std::uint64_t>(rows.count, 1), puts, at);
  if (rows.count <= 1 || rows.first.bytes == 0) return;
  const int to_rank = puts ? rows.first.rank : state_.rank();
  const int from_rank = puts ? state_.rank() : rows.first.rank;
  if (state_.heaps().live() != nullptr || !is_like_first_row(rows, rows.first.to, rows.to_stride, to_rank) ||
      !is_like_first_row(rows, rows.first.from, rows.from_stride, from_rank)) {
    check_each(rows.count, puts, at);
  }
}

/// Whether one side of all the rows is in one chunk that `rank` has, or starts and ends in the same kind of
/// memory outside the heaps.
bool ArgumentChecks::is_like_first_row(const farheap_strided& rows, const void* first, std::ptrdiff_t stride,
                                       int rank) const {
  std::ptrdiff_t distance = 0;
  if (__builtin_mul_overflow(rows.count - 1, stride, &distance)) return false;
  const auto* start = static_cast<const char*>(first);
  const char* last = start + distance;
  const impl::JobContext& context = state_.context();
  const impl::Address one = impl::locate(context, start, rows.first.bytes);
  const impl::Address other = impl::locate(context, last, rows.first.bytes);
  if (one.region != other.region) return false;
  if (one.region == impl::Region::none) return cuda::memory_type(start) == cuda::memory_type(last);

  const impl::Address lowest{one.region, std::min(one.offset, other.offset)};
  const std::uint64_t bytes = std::max(one.offset, other.offset) - lowest.offset + rows.first.bytes;
  return state_.heaps().holds(lowest, bytes, state_.rank()) &&
         (!impl::is_on_node(context, rank) || state_.heaps().holds(lowest, bytes, rank));
}

void ArgumentChecks::check_watch(const farheap_watch& watch) const {
  if (static_cast<unsigned>(watch.type) > FARHEAP_UINT64 ||
      static_cast<unsigned>(watch.need) > FARHEAP_SOME ||
      static_cast<unsigned>(watch.compare) > FARHEAP_AT_MOST) {
    throw Failure(Code::invalid_argument,
                  "a watch takes an integer type, and a need and a comparison of farheap.h");
  }
  if (watch.count == 0) return;
  const std::uint64_t width = impl::size_of(watch.type);
  const std::uint64_t bytes = std::min(watch.count, UINT64_MAX / 8) * width;  // cannot overflow
  const impl::Address words = check_symmetric(watch.words, bytes, "what is watched");
  if (words.offset % width != 0)
    throw Failure(Code::invalid_argument, "the watched words are not aligned to ", width, " bytes");
}

void ArgumentChecks::check_request(impl::Ticket request) const {
  if (request > impl::load_relaxed(&state_.context().producer->reserved))
    throw Failure(Code::invalid_argument, "the request is not of this job");
}

void ArgumentChecks::check_live(const void* pointer, std::uint64_t bytes, const char* role, int rank) const {
  const LiveAllocations* live = state_.heaps().live();
  const auto address = reinterpret_cast<std::uintptr_t>(pointer);
  if (bytes == 0 || impl::locate(state_.context(), pointer, 1).region == impl::Region::none ||
      impl::is_live(live->list(), address, bytes, rank)) {
    return;
  }
  throw Failure(Code::invalid_argument, role, " at rank ", rank, " (", bytes, " bytes at ", hex(address),
                ") ", live->describe_bad_access(address, bytes, rank));
}

void ArgumentChecks::throw_bad_rank(int rank) const {
  throw Failure(Code::invalid_argument, "there is no rank ", rank, " in this job; use one from 0 to ",
                state_.size() - 1);
}

void ArgumentChecks::throw_outside_registration(const impl::Copy& copy) const {
  if (!is_registered_in_job(*copy.registered))
    throw Failure(Code::invalid_argument, "the handle is not of memory registered in this job");
  throw Failure(Code::invalid_argument, copy.bytes, " bytes at offset ", copy.offset, " are not within the ",
                copy.registered->bytes, " that are registered");
}

void ArgumentChecks::throw_unmapped(const void* pointer, std::uint64_t bytes, const char* role) {
  throw Failure(Code::invalid_argument, role, " (", bytes, " bytes at ",
                hex(reinterpret_cast<std::uintptr_t>(pointer)),
                ") is not within an allocation of this job; pass this rank's own pointer into one");
}

void ArgumentChecks::throw_outside_team(int rank) {
  throw Failure(Code::invalid_argument, "rank ", rank,
                " is not in the team that allocated this memory; operations take ranks of the job");
}

void ArgumentChecks::throw_null_buffer(std::uint64_t bytes) {
  throw Failure(Code::invalid_argument, "the local buffer of ", bytes, " bytes is null");
}

void ArgumentChecks::throw_misaligned(const impl::Atomic& atomic, const char* role) {
  throw Failure(Code::invalid_argument, role, " at ", hex(reinterpret_cast<std::uintptr_t>(atomic.word)),
                " is not aligned to ", atomic.width, " bytes");
}

}  // namespace farheap::client
