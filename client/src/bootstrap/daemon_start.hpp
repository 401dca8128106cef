// Starts farheapd as an own daemon, from a process that may have threads, a GPU and signal handlers. The
// daemon's half is daemon/app/daemonizer.cpp.
#pragma once

#include <string>
#include <vector>

#include "client/src/base/backoff.hpp"
#include "common/descriptor.hpp"

namespace farheap::client {

struct SpawnOptions {
  std::string socket;
  std::string idle_exit;  ///< unless the variable of that setting is set
  std::vector<std::string> flags;
  std::string secret;  ///< of its cluster, if it has one
};

/// Returns when it is ready, and throws with its own words if it fails. It shares `lock` from then on.
void start_daemon(const SpawnOptions& options, const Descriptor& lock, const Backoff& backoff);

}  // namespace farheap::client
