// Starts an auto-started daemon, from a process that may have threads, a GPU and signal handlers. The
// daemon's half of the start is its `Daemonizer`.
#pragma once

#include <string>
#include <vector>

#include "client/src/base/backoff.hpp"
#include "common/descriptor.hpp"

namespace farheap::client {

/// What the daemon is started with.
struct SpawnOptions {
  std::string socket;
  std::string idle_exit;  ///< The value of --idle-exit, which is used unless FARHEAP_IDLE_EXIT is set.
  std::vector<std::string> flags;
  std::string secret;  ///< The secret of the daemon's cluster, if it has one.
};

/// Starts farheapd, and returns when it is ready. If it fails, the error quotes its output. The daemon gets a
/// copy of `lock`, and holds it until it has exited.
void start_daemon(const SpawnOptions& options, const Descriptor& lock, const Backoff& backoff);

}  // namespace farheap::client
