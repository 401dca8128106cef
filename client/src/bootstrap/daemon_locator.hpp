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

  void locate();
  void locate_by_id(const UniqueId& id);
  void locate_by_file();
  std::optional<Cluster> find_cluster() const;
  void attach_to_cluster(const Cluster& cluster);
  void attach(const SpawnOptions& options, const std::string& purpose);
  bool try_to_connect(const std::string& socket);
  Backoff join_backoff() const;
  void deduct_from_join_timeout(const Backoff& backoff);

  Identity identity_;
  std::string advice_;
  std::optional<RendezvousFile> rendezvous_file_;
  std::optional<UninheritedDescriptor> connection_;  // a connection, which keeps a daemon from leaving
};

}  // namespace farheap::client
