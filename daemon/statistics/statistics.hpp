// The counters that outlast jobs: those of the workers, the totals of ended jobs, and the state of other
// daemons.
#pragma once

#include "daemon/cluster/rpc/message_sender.hpp"
#include "daemon/proxy/link/job_layout.hpp"
#include "daemon/statistics/metrics_snapshot.hpp"

namespace farheap::daemon {

/// Only the event loop may call this class. The workers update the counters that it gives them.
class Statistics {
 public:
  /// A peer that is down, or that shares no job with this node, stays in the metrics for this long.
  static constexpr Duration kRetention = std::chrono::minutes(10);

  /// If `is_enabled` is false, nothing is recorded about workers and peers, and the workers do not count.
  Statistics(bool is_enabled, std::size_t workers, std::size_t rails);

  /// Returns the counters that the worker at the layout's `own_index` updates for this job.
  JobStats stats_for(const JobLayout& layout);
  /// Adds an ended job to the totals. `failure` is empty if the job finished normally.
  void count_end(const Work& work, std::optional<Cause> failure);
  /// Records whether a daemon that this one has called is up.
  void on_peer_event(const PeerEvent& event, Clock::time_point now);
  /// Updates the state of peers from `members`, the nodes that the registry lists, and forgets peers after
  /// `kRetention`.
  void tick(const wire::Members& members, Clock::time_point now);

  /// Adds the counters to a snapshot, whose `nics` must have an entry for each rail already.
  void add_to(MetricsSnapshot& snapshot) const;

 private:
  struct Peer {
    std::vector<std::shared_ptr<ByteCounts<Counter64>>> flows;  // by worker
    Clock::time_point last_used;
  };

  /// A daemon that this one has called.
  struct Contact {
    std::string name;  // empty until the registry has listed it
    Incarnation listed_as{};
    bool is_up = false;
    Clock::time_point last_known;  // of the last event about it, or when it was last listed while up
  };

  void follow_registry(const wire::Members& members, Clock::time_point now);

  std::vector<std::shared_ptr<WorkerStats>> workers_;  // none unless it is wanted
  std::map<std::string, Peer> peers_;                  // by name
  std::map<std::string, Contact> contacts_;            // by address
  Work ended_;
  std::array<std::uint64_t, kCauseNames.size()> failures_{};
  MetricsSnapshot::Time started_ = std::chrono::system_clock::now();
};

}  // namespace farheap::daemon
