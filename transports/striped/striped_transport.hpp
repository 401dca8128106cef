// Several transports on one NIC, as one. TCP moves only as much as one core can copy, so long messages are
// dealt out to strands, each with its own thread and connections. All else is the core's, which the caller
// drives.
#pragma once

#include "common/units.hpp"
#include "transports/transport.hpp"

namespace farheap {

/// There may be no strands. Between two braids, as many are used as both have. Their threads start when the
/// result is first driven, on the CPUs of the thread that does so, and poll for `spin` after a long message.
std::unique_ptr<Transport> make_striped_transport(std::unique_ptr<Transport> primary,
                                                  std::vector<std::unique_ptr<Transport>> io_threads,
                                                  Duration spin);

/// Whether far ends for two addresses would need two connections from one transport to another.
bool share_a_connection(std::string_view first, std::string_view second);

}  // namespace farheap
