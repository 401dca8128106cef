// libfabric as loaded at run time, and the choice of a provider for a NIC.
#pragma once

#include <rdma/fabric.h>

#include "transports/transport.hpp"

namespace farheap::libfabric {

/// Owns one description of a provider.
using Info = std::unique_ptr<fi_info, void (*)(fi_info*)>;

/// A provider that can drive the requested NIC.
struct Provider {
  Info info;
  Traits traits;
  Medium medium;
  bool takes_dma_buf;
};

/// Loads libfabric and finds a provider that carries messages of `longest` bytes whole. Throws, with the
/// reason, if there is none.
Provider find_provider(const TransportRequest& request, std::size_t longest);

// The functions below may be called only after `find_provider` has loaded the library.
/// Calls `fi_fabric`, and returns its result.
int open_fabric(const Provider& provider, fid_fabric** fabric);
/// Returns libfabric's text for an error number of either sign.
std::string describe(long error);
/// Throws "libfabric cannot `action`" if `result` is negative.
void check(long result, std::string_view action);

}  // namespace farheap::libfabric
