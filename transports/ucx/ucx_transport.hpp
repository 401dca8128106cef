// The transport over UCX active messages.
#pragma once

#include "transports/transport.hpp"

namespace farheap {

/// The first call sets defaults in the environment, so make it before other threads start.
std::unique_ptr<Transport> open_ucx_transport(const std::string& interface, BufferPool& pool);

}  // namespace farheap
