// How a daemon starts a keeper: as a second process of its own program, which shares nothing else with it.
#pragma once

#include <sys/types.h>

#include <optional>

#include "common/descriptor.hpp"
#include "daemon/base/settings.hpp"

namespace farheap::daemon {

/// What `ps` shows, so that a command which ends every farheapd by its name spares the keeper.
inline constexpr const char* kKeeperProgramName = "farheap-keeper";

/// Returns the id of the new child process, which listens on `socket`.
pid_t start_keeper(const Settings& settings, const Descriptor& socket);

/// The descriptor that `kLauncherPipeVariable` names, if that is a pipe.
std::optional<int> launcher_pipe();

}  // namespace farheap::daemon
