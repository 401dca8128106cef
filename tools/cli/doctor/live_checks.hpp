// The doctor's checks that start real ranks and private daemons. They fork, so the calling process must have
// only one thread.
#pragma once

#include "tools/cli/doctor/finding.hpp"

namespace farheap::cli {

/// Has two ranks of the daemon at `socket` transfer and verify data, in host memory and on a GPU if there is
/// one.
Findings try_daemon(const std::string& socket);
/// Checks the file in FARHEAP_CONFIG if that is set, and then runs the same transfers on a private daemon.
Findings try_private_daemon();
/// Transfers and verifies data between two private daemons, once with libfabric and once with UCX.
Findings try_transports();
/// Checks the certificates in `directory` by starting a private daemon with them.
Findings try_certificates(const std::string& directory);

}  // namespace farheap::cli
