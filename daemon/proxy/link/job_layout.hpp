// Where a job's ranks are, as a worker needs to know it.
#pragma once

#include <string>
#include <vector>

#include "daemon/proxy/link/link_table.hpp"
#include "daemon/proxy/stats/worker_stats.hpp"

namespace farheap::daemon {

struct NicAddress {
  std::string nic;
  std::string network;
  std::string address;  ///< empty if the NIC has never been up
  bool is_near;         ///< on the worker's NUMA node
};

/// A worker that serves ranks of the job. A node has several if its ranks use NICs on several NUMA nodes.
struct WorkerAddress {
  std::string node;
  WorkerId id;
  std::vector<NicAddress> nics;  ///< by rail
  bool supports_rndv = false;
  bool never_pulls = false;

  bool supports_rndv_for(bool is_put) const { return supports_rndv && !(is_put && never_pulls); }
};

struct JobLayout {
  /// The station of a rank that has left, and whose memory went with its daemon.
  static constexpr std::uint32_t kLost = UINT32_MAX;

  JobId id;
  std::vector<WorkerAddress> workers;
  std::uint32_t own_index;
  std::vector<std::uint32_t> worker_index_of;  ///< by rank
  JobStats stats;
  /// Whether frames are filled at once, so that no send reads memory which a failure has given back to its
  /// user.
  bool no_zero_copy = false;

  const WorkerAddress& own() const { return workers[own_index]; }
};

/// The NICs through which a rank's traffic leaves. The first takes its small operations.
struct Rails {
  std::vector<Rail> preferred;
  bool is_strict = false;  ///< whether the others stay unused even if none of these works
};

}  // namespace farheap::daemon
