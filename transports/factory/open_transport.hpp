// Opens a transport of whichever library is asked for. Only this folder knows all the implementations.
#pragma once

#include <memory>

#include "transports/transport.hpp"

namespace farheap {

/// Opens a transport that uses one NIC and no other. Throws, with the reason, if the library cannot drive the
/// NIC.
///
/// The transport takes nothing from `pool` until it is used, so any thread may open one. But the first call
/// for a library sets defaults in the environment, so make that call before other threads read the
/// environment.
std::unique_ptr<Transport> open_transport(const TransportRequest& request, BufferPool& pool);

}  // namespace farheap
