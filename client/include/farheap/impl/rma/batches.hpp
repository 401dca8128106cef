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

/// Starts the transfers `at(0)` to `at(count - 1)`. Each short transfer is made by one thread of the group,
/// and each long transfer by the whole group.
template <class Caller, class At>
FARHEAP_INLINE bool transfer_each(Caller caller, const JobContext& context, std::uint64_t count, bool puts,
                                  At at) {
  const auto is_short = [&](const farheap_transfer& transfer) {
    return transfer.bytes <= 64 || caller.lanes() == 1;
  };
  caller.sync();
  bool ok = true;
  bool all_short = true;
  for (std::uint64_t i = caller.lane(); i < count && ok; i += caller.lanes()) {
    const farheap_transfer transfer = at(i);
    all_short = all_short && is_short(transfer);
    if (is_short(transfer)) ok = start_transfer(caller.solo(), context, transfer, puts);
  }
  if (!caller.all(ok)) return false;
  if (caller.all(all_short)) return true;
  for (std::uint64_t i = 0; i < count; ++i) {
    const farheap_transfer transfer = at(i);
    if (!is_short(transfer) && !start_transfer(caller, context, transfer, puts)) return false;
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
