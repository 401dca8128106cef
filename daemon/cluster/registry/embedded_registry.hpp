// The registry that runs inside a daemon. It lists a node for as long as that node keeps announcing itself.
#pragma once

#include <memory>

#include "common/units.hpp"
#include "daemon/cluster/registry/registry.hpp"

namespace farheap::daemon {

/// Returns a registry that serves every node whose `registry` setting names this daemon. It keeps its state
/// only in memory, and drops a node that has been silent for `heartbeat_limit`.
std::unique_ptr<Registry> make_embedded_registry(MessageSender& message_sender, Duration heartbeat_limit);

}  // namespace farheap::daemon
