// The part of the metrics that outlasts jobs: the workers' meters, what ended jobs did, and the state of
// peers. It belongs to the event loop.
#pragma once

#include "daemon/cluster/rpc/message_sender.hpp"
#include "daemon/proxy/link/job_layout.hpp"
#include "daemon/statistics/metrics_snapshot.hpp"

namespace farheap::daemon {

class Statistics {
 public:
  /// A peer stays down, and one with no job keeps its counts, for this long after the last news of it.
  static constexpr Duration kRetention = std::chrono::minutes(10);

  /// Unless it `is_enabled` it keeps nothing, and workers count nothing for it.
  Statistics(bool is_enabled, std::size_t workers, std::size_t rails);

  /// For the worker whose own station the layout names.
  JobStats stats_for(const JobLayout& layout);
  /// `failure` is empty if the job has finished.
  void count_end(const Work& work, std::optional<Cause> failure);
  void on_peer_event(const PeerEvent& event, Clock::time_point now);
  /// `members` are the nodes that the registry lists.
  void tick(const wire::Members& members, Clock::time_point now);

  /// `snapshot` has its NICs.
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
    Clock::time_point last_known;  // when there was last news of it, or it was last listed while up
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
