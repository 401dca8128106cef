// The farheapd program, apart from its choice of transport.
#pragma once

#include "transports/transport.hpp"

namespace farheap::daemon {

/// Runs until SIGTERM or SIGINT. Returns 0 then, 2 for bad settings and 1 for any other failure.
int run_program(int argc, char** argv, const TransportFactory& open_transport);

}  // namespace farheap::daemon
