// The keeper is a process that holds the descriptors of a daemon's published regions, so that their memory
// outlives the daemon. It maps nothing, opens no GPU, and serves one daemon of its own user at a time.
#pragma once

#include "common/descriptor.hpp"
#include "daemon/base/settings.hpp"

namespace farheap::daemon {

/// Who started the keeper. This decides where its socket comes from, and when it exits.
enum class KeeperStart {
  by_daemon,    ///< It inherits the socket, removes the file, and ends when it has no region and no daemon.
  by_systemd,   ///< It behaves the same, but systemd owns the socket's file.
  by_operator,  ///< It makes the socket, and runs until a signal ends it.
};

/// Runs the keeper until it should exit. `signals` is a signalfd, and any signal on it except SIGHUP ends the
/// keeper.
void run_keeper(const Settings& settings, KeeperStart start, const Descriptor& signals);

}  // namespace farheap::daemon
