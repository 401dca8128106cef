// Where a job's ranks are, as a worker needs to know it.
#pragma once

#include <string>
#include <vector>

#include "daemon/proxy/link/switchboard.hpp"
#include "daemon/proxy/stats/meters.hpp"

namespace farheap::daemon {

struct Port {
  std::string nic;
  std::string network;
  std::string address;  ///< empty if the NIC has never been up
  bool is_near;         ///< on the worker's NUMA node
};

/// A worker that serves ranks of the job. A node has several if its ranks use NICs on several NUMA nodes.
struct Station {
  std::string node;
  StationId id;
  std::vector<Port> ports;  ///< by rail
  bool takes_loans = false;
  bool never_pulls = false;

  bool takes_loan(bool is_put) const { return takes_loans && !(is_put && never_pulls); }
};

struct JobLayout {
  /// The station of a rank that has left, and whose memory went with its daemon.
  static constexpr std::uint32_t kLost = UINT32_MAX;

  JobId id;
  std::vector<Station> stations;
  std::uint32_t own_station;
  std::vector<std::uint32_t> station_of;  ///< by rank
  Meters meters;
  /// Whether frames are filled at once, so that no send reads memory which a failure has given back to its
  /// user.
  bool never_splices = false;

  const Station& own() const { return stations[own_station]; }
};

/// The NICs through which a rank's traffic leaves. The first takes its small operations.
struct Rails {
  std::vector<Rail> preferred;
  bool is_strict = false;  ///< whether the others stay unused even if none of these works
};

}  // namespace farheap::daemon
