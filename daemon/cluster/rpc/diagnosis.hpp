// Finds out why a connection to an address fails. gRPC reports only that it failed, so this code connects by
// itself and observes the TLS handshake.
#pragma once

#include <string>

#include "daemon/cluster/rpc/tls_files.hpp"

namespace farheap::daemon {

/// Returns the cause as words to follow the peer's name, or an empty string if it finds no fault. `own` is
/// null without TLS. It blocks for up to a few seconds.
std::string diagnose(const std::string& address, PeerKind peer_kind, const TlsFiles* own);

}  // namespace farheap::daemon
