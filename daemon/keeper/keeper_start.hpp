// Starts a keeper as a second process of the daemon's own program. The two processes share nothing else.
#pragma once

#include <sys/types.h>

#include <optional>

#include "common/descriptor.hpp"
#include "daemon/base/settings.hpp"

namespace farheap::daemon {

/// The name that `ps` shows. It differs from the daemon's, so that killing every farheapd by name spares the
/// keeper.
inline constexpr const char* kKeeperProgramName = "farheap-keeper";

/// Starts a keeper that listens on `socket`, and returns its process id. The caller must reap the child.
pid_t start_keeper(const Settings& settings, const Descriptor& socket);

/// A keeper that a daemon has started calls this before it opens anything.
void close_descriptors_of_daemon();

/// Returns the descriptor that `kLauncherPipeVariable` names, if it is a pipe. The keeper exits when that
/// pipe closes.
std::optional<int> launcher_pipe();

}  // namespace farheap::daemon
