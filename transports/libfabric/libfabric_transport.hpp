// The transport over libfabric's reliable datagram endpoints, for the providers tcp, verbs, efa and cxi.
#pragma once

#include "transports/transport.hpp"

namespace farheap {

/// Does what `open_transport` does, for libfabric.
std::unique_ptr<Transport> open_libfabric_transport(const TransportRequest& request, BufferPool& pool);

}  // namespace farheap
