// The daemon through which a rank joins: one that is named, one that stands, or else one of the user's own,
// which it starts if no other rank has.
//
// Jobs on one machine share an own daemon that opens no port. A job on several has an own daemon on each, and
// those form a cluster by its unique id.
#pragma once

#include <optional>
#include <string>

#include "client/src/base/process.hpp"
#include "client/src/bootstrap/address_probe.hpp"
#include "client/src/bootstrap/daemon_start.hpp"
#include "client/src/bootstrap/identity.hpp"
#include "client/src/bootstrap/rendezvous_file.hpp"

namespace farheap::client {

/// It must live until the join has ended. So long an own daemon stays, and so does rank 0's notice.
class DaemonLocator {
 public:
  explicit DaemonLocator(Identity identity);

  /// With the daemon's socket, and what is left of the time to join.
  const Identity& identity() const { return identity_; }
  /// Adds to the failure of a join what may have kept own daemons apart.
  Failure with_advice(const Failure& failure) const;

 private:
  struct Cluster {
    UniqueId id;
    std::optional<Route> route;  ///< to the registry, unless this machine's daemon is that
  };

  void settle();
  void meet_by_id(const UniqueId& id);
  void meet_at_home();
  std::optional<Cluster> find_cluster() const;
  void attach_to_cluster(const Cluster& cluster);
  void attach(const SpawnOptions& order, const std::string& purpose);
  bool try_to_hold(const std::string& socket);
  Backoff patience_with_ranks() const;
  void deduct(const Backoff& backoff);

  Identity identity_;
  std::string advice_;
  std::optional<RendezvousFile> notice_;
  std::optional<UninheritedDescriptor> hold_;  // a connection, which keeps a daemon from leaving
};

}  // namespace farheap::client
