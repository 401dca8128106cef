// The registry that keeps its state in etcd. Every daemon of the cluster runs one.
#pragma once

#include <memory>

#include "daemon/base/event_loop.hpp"
#include "daemon/base/settings.hpp"
#include "daemon/cluster/registry/registry.hpp"

namespace farheap::daemon {

/// Returns a registry that serves the node `self` from the etcd that the `registry` setting names. It throws
/// if the files in `etcd_tls_dir` are invalid, and does not wait for etcd to answer.
std::unique_ptr<Registry> make_etcd_registry(EventLoop& loop, MessageSender& message_sender,
                                             const Settings& settings, const wire::Node& self);

}  // namespace farheap::daemon
