// Tells a worker where the ranks of a job are, and how to reach them.
#pragma once

#include <string>
#include <vector>

#include "daemon/proxy/link/link_table.hpp"
#include "daemon/proxy/stats/worker_stats.hpp"

namespace farheap::daemon {

/// One NIC of a worker, as peers address it.
struct NicAddress {
  std::string nic;
  std::string network;  ///< NICs on the same network need no router between them.
  std::string address;  ///< This is empty if the NIC has never been up.
  bool is_near;         ///< Whether the NIC is on the worker's NUMA node.
};

/// A worker that serves ranks of the job. A node has several if its ranks use NICs on several NUMA nodes.
struct WorkerAddress {
  std::string node;
  WorkerId id;
  std::vector<NicAddress> nics;  ///< These are indexed by rail.
  bool supports_rndv = false;
  bool never_pulls = false;  ///< Its RMA can only write, so it takes rendezvous only for gets.

  /// Whether a put to this worker, or else a get from it, may use rendezvous.
  bool supports_rndv_for(bool is_put) const { return supports_rndv && !(is_put && never_pulls); }
};

/// A job as one of its workers sees it. A worker index is a position in `workers`.
struct JobLayout {
  /// The worker index of a rank that has left, and whose memory went with its daemon.
  static constexpr std::uint32_t kLost = UINT32_MAX;

  JobId id;
  std::vector<WorkerAddress> workers;
  std::uint32_t own_index;                     ///< The worker that this layout is for.
  std::vector<std::uint32_t> worker_index_of;  ///< This is indexed by rank.
  JobStats stats;
  /// Forbids zero-copy sends, so that no send can read memory that a failure has given back to its user.
  bool no_zero_copy = false;

  const WorkerAddress& own() const { return workers[own_index]; }
};

/// The NICs through which a rank's traffic leaves. The first one carries its small operations.
struct Rails {
  std::vector<Rail> preferred;
  bool is_strict = false;  ///< If set, other NICs stay unused even if none of these works.
};

}  // namespace farheap::daemon
