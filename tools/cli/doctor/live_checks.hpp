// The checks that try the real thing: they start ranks, and private daemons on loopback. The calling process
// must have one thread.
#pragma once

#include "tools/cli/doctor/finding.hpp"

namespace farheap::cli {

/// Has two ranks of that daemon move checked data, in host memory and in a GPU's if there is one.
Findings try_daemon(const std::string& socket);
/// Checks the settings of the environment, and then does the same.
Findings try_private_daemon();
/// Moves checked data between two daemons, with each library.
Findings try_transports();
/// Starts a daemon with them.
Findings try_certificates(const std::string& directory);

}  // namespace farheap::cli
