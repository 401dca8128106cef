// Says where a daemon's keeper comes from.
#pragma once

namespace farheap::daemon {

enum class KeeperMode {
  none,       ///< The daemon is part of another program, and its regions end with it.
  on_demand,  ///< The daemon starts a keeper when it needs one and none listens.
  external,   ///< The daemon waits for a keeper that something else starts, such as another pod.
};

}  // namespace farheap::daemon
