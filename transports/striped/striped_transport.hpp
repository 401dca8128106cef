// Joins several transports on one NIC into one. A TCP connection moves only as much as one core can copy, so
// long messages go in turn to I/O threads, each with its own transport and connections. Everything else uses
// the primary transport, which the caller drives.
#pragma once

#include "common/units.hpp"
#include "transports/transport.hpp"

namespace farheap {

/// Each transport in `io_threads` gets a thread, and there may be none. Two peers use as many threads as both
/// have. The threads start when the result is first driven, on the CPUs of the thread that drives it. They
/// poll for `spin` after a long message.
std::unique_ptr<Transport> make_striped_transport(std::unique_ptr<Transport> primary,
                                                  std::vector<std::unique_ptr<Transport>> io_threads,
                                                  Duration spin);

/// Whether connecting to both addresses would make two connections between the same pair of underlying
/// transports.
bool share_a_connection(std::string_view first, std::string_view second);

}  // namespace farheap
