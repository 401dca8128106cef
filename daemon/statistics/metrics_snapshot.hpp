// Plain copies of the values behind the metrics and the health probes. They share no memory with the daemon,
// so another thread can format them.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "daemon/proxy/stats/worker_stats.hpp"
#include "daemon/quota/quotas.hpp"
#include "daemon/statistics/cause.hpp"

namespace farheap::daemon {

/// Counts what ranks have asked of the proxy. The fields are those of `Traffic`.
struct Work {
  std::uint64_t operations = 0;
  std::uint64_t put_bytes = 0;
  std::uint64_t got_bytes = 0;
  std::uint64_t gpudirect_bytes = 0;
  std::uint64_t gpu_staged_bytes = 0;
  std::uint64_t deferred_commands = 0;

  void operator+=(const Work& more) {
    operations += more.operations;
    put_bytes += more.put_bytes;
    got_bytes += more.got_bytes;
    gpudirect_bytes += more.gpudirect_bytes;
    gpu_staged_bytes += more.gpu_staged_bytes;
    deferred_commands += more.deferred_commands;
  }
};

/// The metrics of one job, counting only its ranks on this node.
struct JobSnapshot {
  std::string name;
  uid_t uid = 0;
  std::uint32_t run = 0;  ///< It tells jobs of one name apart, and is the same on all nodes of the job.
  std::uint64_t serial = 0;
  bool is_paused = false;
  std::uint64_t ranks = 0;
  std::uint64_t host_heap_bytes = 0;
  std::uint64_t gpu_heap_bytes = 0;
  std::uint64_t ring_depth = 0;  ///< of its deepest ring
  std::uint64_t full_rings = 0;
  Work work;
};

/// The metrics of one NIC.
struct NicSnapshot {
  std::string name;
  bool is_up = false;
  ByteCounts<std::uint64_t> flow;
};

/// The values of all metrics at one moment. The event loop fills it in.
struct MetricsSnapshot {
  using Time = std::chrono::system_clock::time_point;

  std::string node;
  std::string transport;
  Time started;
  std::optional<Time> certificate_expiry;

  bool is_listed = false;
  std::uint64_t cluster_nodes = 0;
  std::map<std::string, bool> peers_up;
  std::map<std::string, ByteCounts<std::uint64_t>> peer_flows;
  std::vector<NicSnapshot> nics;
  std::uint64_t rejected_frames = 0;

  Work work;  ///< It includes the jobs that have ended.
  std::array<Latencies<std::uint64_t>, 2> latencies;
  std::vector<JobSnapshot> jobs;
  std::array<std::uint64_t, kCauseNames.size()> failures{};
  std::map<Code, std::uint64_t> refusals;
  Quotas::Usage usage;
};

/// Says whether a daemon can take jobs, and in a few words what it is doing. The summary names no job and no
/// user.
struct DaemonHealth {
  bool is_ready = false;
  std::string summary;
  bool is_alive = true;  ///< false if only a restart will help
};

}  // namespace farheap::daemon
