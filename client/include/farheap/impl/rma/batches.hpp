// Starts many non-blocking transfers in one call.
#pragma once

#include "farheap/impl/rma/operations.hpp"

namespace farheap::impl {

/// Starts one non-blocking put or get.
template <class Caller>
FARHEAP_INLINE bool start_transfer(Caller caller, const JobContext& context, const farheap_transfer& transfer,
                                   bool puts) {
  const Copy copy{transfer.to, transfer.from, transfer.bytes, transfer.rank, false};
  return puts ? put(caller.with_local(context, copy.from), context, copy)
              : get(caller.with_local(context, copy.to), context, copy);
}

/// Describes a get for `get_staged_run`. It has no bytes unless it is valid, is longer than `shortest`, and
/// has to go through the ring's staging buffers.
template <class Caller>
FARHEAP_INLINE StagedGet<Caller> as_staged_get(Caller caller, const JobContext& context,
                                               const farheap_transfer& get, std::uint64_t shortest) {
  const Address remote = locate(context, get.from, get.bytes);
  const bool is_staged = get.bytes > shortest && !is_checking<Caller>(context) &&
                         is_rank(context, get.rank) && remote.region != Region::none &&
                         mapped(context, remote, get.rank) == nullptr &&
                         locate(context, get.to, get.bytes).region == Region::none;
  if (!is_staged) return {caller};
  return {caller.with_local(context, get.to), get.to, remote, get.bytes, get.rank};
}

/// Starts the transfers `at(0)` to `at(count - 1)`. In a group of several threads, each short transfer is
/// made by one thread. The whole group makes each of the others.
template <class Caller, class At>
FARHEAP_INLINE bool transfer_each(Caller caller, const JobContext& context, std::uint64_t count, bool puts,
                                  At at) {
  const std::uint64_t longest_short = caller.lanes() > 1 ? 64 : 0;
  if (longest_short > 0) {
    caller.sync();
    bool ok = true;
    bool all_short = true;
    for (std::uint64_t i = caller.lane(); i < count && ok; i += caller.lanes()) {
      const farheap_transfer transfer = at(i);
      all_short = all_short && transfer.bytes <= longest_short;
      if (transfer.bytes <= longest_short) ok = start_transfer(caller.solo(), context, transfer, puts);
    }
    if (!caller.all(ok)) return false;
    if (caller.all(all_short)) return true;
  }
  for (std::uint64_t i = 0; i < count;) {
    const farheap_transfer transfer = at(i);
    const bool is_started = longest_short > 0 && transfer.bytes <= longest_short;
    const auto staged_at = [=, &context](std::uint64_t index) {
      return as_staged_get(caller, context, at(index), longest_short);
    };
    StagedRun run{true, 0};
    if (!puts && staged_at(i).bytes > 0) run = get_staged_run(caller, context, i, count, staged_at);
    if (!run.has_arrived) return false;
    if (!is_started && run.gets == 0 && !start_transfer(caller, context, transfer, puts)) return false;
    i += run.gets > 0 ? run.gets : 1;
  }
  return true;
}

/// Returns the transfer with index `row`.
FARHEAP_ANYWHERE farheap_transfer row_of(const farheap_strided& rows, std::uint64_t row) {
  const auto index = static_cast<std::ptrdiff_t>(row);
  return {static_cast<char*>(rows.first.to) + index * rows.to_stride,
          static_cast<const char*>(rows.first.from) + index * rows.from_stride, rows.first.bytes,
          rows.first.rank};
}

}  // namespace farheap::impl
