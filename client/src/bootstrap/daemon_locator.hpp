// Finds the daemon through which a process joins a job or attaches an endpoint. It prefers a socket that the
// user has named, and then a persistent daemon. Otherwise it uses an auto-started daemon, which it starts if
// no other process has.
//
// Jobs on one machine share an auto-started daemon that opens no port. A job on several machines has an
// auto-started daemon on each, and those daemons form a cluster by the job's unique id.
#pragma once

#include <optional>
#include <string>

#include "client/src/base/process.hpp"
#include "client/src/bootstrap/address_probe.hpp"
#include "client/src/bootstrap/daemon_start.hpp"
#include "client/src/bootstrap/identity.hpp"
#include "client/src/bootstrap/rendezvous_file.hpp"

namespace farheap::client {

/// Keep it alive until the join has ended. It keeps an auto-started daemon from exiting, and it keeps rank
/// 0's rendezvous file in place.
class DaemonLocator {
 public:
  /// Finds or starts the daemon, and throws if that fails or takes longer than the join timeout.
  explicit DaemonLocator(Identity identity);

  /// The identity, with the daemon's socket and with what is left of the join timeout.
  const Identity& identity() const { return identity_; }
  /// If a join has timed out, adds to its failure what may have kept the auto-started daemons from finding
  /// each other.
  Failure with_advice(const Failure& failure) const;

 private:
  struct Cluster {
    UniqueId id;
    std::optional<Route> route;  ///< The route to the registry, unless this machine's daemon is the registry.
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
  std::optional<UninheritedDescriptor> connection_;  // it keeps the daemon from exiting
};

}  // namespace farheap::client
