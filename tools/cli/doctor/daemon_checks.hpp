// The checks that ask the running daemon, and say so if there is none to ask.
#pragma once

#include "tools/cli/doctor/finding.hpp"
#include "tools/cli/doctor/system_info.hpp"

namespace farheap::cli {

/// Fills in the patient's status. Unless a daemon `is_needed`, it is no fault that none runs.
Findings check_daemon(SystemInfo& info, bool is_needed);
Findings check_nics(const SystemInfo& info);
/// Those of this process, which ranks would inherit, and those of the daemon.
Findings check_limits(const SystemInfo& info);
/// The patient has peers.
Findings check_transport(const SystemInfo& info);
Findings check_certificate(const SystemInfo& info);
Findings check_peers(const SystemInfo& info);

}  // namespace farheap::cli
