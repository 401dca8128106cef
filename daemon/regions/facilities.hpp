// What the node lends to the parts that keep regions and serve endpoints.
#pragma once

#include "daemon/attach/clients.hpp"
#include "daemon/cluster/membership.hpp"
#include "daemon/memory/gpus.hpp"
#include "daemon/network/network.hpp"
#include "daemon/proxy/worker.hpp"
#include "daemon/statistics/statistics.hpp"
#include "proto/regions.hpp"

namespace farheap::daemon {

struct Facilities {
  /// One worker serves all ties: a region has one agent for atomics, and any tie may use any of its
  /// endpoint's exports, whose windows belong to one worker.
  static constexpr std::uint32_t kWorker = 0;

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
  Worker& worker;
  Statistics& statistics;

  bool is_self(const wire::Node& node) const { return node.incarnation() == self.incarnation(); }
  /// How long another daemon may take to answer. One that has just started needs part of that to settle.
  Duration patience() const { return 2 * settings.heartbeat_limit; }
};

}  // namespace farheap::daemon
