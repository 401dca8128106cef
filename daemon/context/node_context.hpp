// The parts of the daemon that both jobs and regions use.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "daemon/attach/clients.hpp"
#include "daemon/cluster/membership.hpp"
#include "daemon/memory/gpus.hpp"
#include "daemon/network/network.hpp"
#include "daemon/proxy/worker.hpp"
#include "daemon/statistics/statistics.hpp"
#include "proto/regions.hpp"

namespace farheap::daemon {

/// The node owns all of these parts, and they outlive its jobs and regions.
struct NodeContext {
  /// The index of the one worker that serves all endpoints' sessions. There is only one because a region has
  /// one `GpuDelivery` for their atomics, and because a session may use any export of its endpoint, whose NIC
  /// registrations belong to one worker.
  static constexpr std::uint32_t kSessionWorker = 0;

  const Settings& settings;
  const wire::Node& self;
  EventLoop& loop;
  MessageSender& message_sender;
  Clients& clients;
  const Membership& membership;
  const Quotas& quotas;
  Gpus& gpus;
  SetupThread& host_setup;
  const Network& network;
  const std::vector<std::unique_ptr<Worker>>& workers;
  Worker& session_worker;  ///< The worker at `kSessionWorker`.
  Statistics& statistics;

  bool is_self(const wire::Node& node) const { return node.incarnation() == self.incarnation(); }
  /// How long another daemon may take to answer. A daemon that has just started needs part of that time to
  /// learn the state of the cluster.
  Duration reply_timeout() const { return 2 * settings.heartbeat_limit; }
};

}  // namespace farheap::daemon
