// The transport over UCX: active messages, gets and flushed puts.
#pragma once

#include "transports/transport.hpp"

namespace farheap {

/// Does what `open_transport` does, for UCX.
std::unique_ptr<Transport> open_ucx_transport(const TransportRequest& request, BufferPool& pool);

}  // namespace farheap
