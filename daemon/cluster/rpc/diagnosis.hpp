// Finds out why no connection to an address can be made. gRPC says only that it failed, so this dials by
// itself and watches the handshake.
#pragma once

#include <string>

#include "daemon/cluster/rpc/tls_files.hpp"

namespace farheap::daemon {

/// Returns words to follow the other side's name, or none if it finds no fault. `own` is null without TLS.
/// Blocks for up to a few seconds.
std::string diagnose(const std::string& address, PeerKind peer_kind, const TlsFiles* own);

}  // namespace farheap::daemon
