// Works out on the host the addresses of transfers that take the direct path.
#pragma once

#include <optional>

#include "client/src/gpu/gpu_context.hpp"
#include "farheap/impl/rma/batches.hpp"

namespace farheap::client {

/// Transfers whose remote side has been replaced by the address at which it is mapped.
struct MappedRows {
  farheap_strided rows;
  impl::Region heap;  ///< of the remote side
  bool puts;

  /// Whether both sides are in the memory of the rank's own GPU.
  bool is_within_gpu(const impl::JobContext& context, GpuContext& gpu) const {
    if (heap != impl::Region::gpu_heap ||
        !gpu.is_shared_with(rows.first.rank, puts ? rows.first.to : rows.first.from))
      return false;
    const auto is_own = [&](const void* local) {
      const impl::Region region = impl::locate(context, local, 1).region;
      return region == impl::Region::none ? gpu.gpu().holds(local) : region == impl::Region::gpu_heap;
    };
    const farheap_transfer last = impl::row_of(rows, rows.count - 1);
    return is_own(puts ? rows.first.from : rows.first.to) &&
           is_own(static_cast<const char*>(puts ? last.from : last.to) + last.bytes - 1);
  }
};

/// Returns nothing if `rows` has no bytes, or its remote side is not within one heap that is mapped. The rank
/// must be in the job.
inline std::optional<MappedRows> map_rows(const impl::JobContext& context, farheap_strided rows, bool puts) {
  if (rows.count == 0 || rows.first.bytes == 0) return std::nullopt;
  const auto locate_remote = [&](const farheap_transfer& row) {
    return impl::locate(context, puts ? row.to : row.from, row.bytes);
  };
  const impl::Address first = locate_remote(rows.first);
  unsigned char* remote = impl::mapped(context, first, rows.first.rank);
  if (remote == nullptr || locate_remote(impl::row_of(rows, rows.count - 1)).region != first.region)
    return std::nullopt;
  if (puts) {
    rows.first.to = remote;
  } else {
    rows.first.from = remote;
  }
  return MappedRows{rows, first.region, puts};
}

/// Returns `copy` as a single row. It must not be of registered memory.
inline farheap_strided as_row(const impl::Copy& copy) {
  return {{copy.to, copy.from, copy.bytes, copy.rank}, 1, 0, 0};
}

}  // namespace farheap::client
