// The doctor's checks that use the running daemon's status. Without a daemon, each checks what it can.
#pragma once

#include "tools/cli/doctor/finding.hpp"
#include "tools/cli/doctor/system_info.hpp"

namespace farheap::cli {

/// Checks that a daemon answers, and stores its status in `info`. A missing daemon is a failure only if it
/// `is_needed`.
Findings check_daemon(SystemInfo& info, bool is_needed);
/// Checks that some NIC can carry data to other nodes, and reports the chosen NICs that cannot.
Findings check_nics(const SystemInfo& info);
/// Checks the resource limits of the daemon, and those of this process, which ranks would inherit.
Findings check_limits(const SystemInfo& info);
/// Reports the daemon's transport, and any better one that it could not open. `info.has_peers()` must be
/// true.
Findings check_transport(const SystemInfo& info);
/// Checks that the daemon has a certificate if it needs one, that it is not about to expire, and that its
/// files are usable.
Findings check_certificate(const SystemInfo& info);
/// Checks that the registry and every other node answer this node's daemon.
Findings check_peers(const SystemInfo& info);

}  // namespace farheap::cli
