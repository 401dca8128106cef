// The names, labels and meanings of the metrics. docs/metrics.md lists them, and none can be taken back.
#pragma once

#include <string>

#include "daemon/statistics/metrics_snapshot.hpp"

namespace farheap::daemon {

inline constexpr const char* kExpositionType = "text/plain; version=0.0.4; charset=utf-8";

/// How many jobs, peers and users have series of their own; and how many of the jobs may be one user's.
inline constexpr std::size_t kMaxListed = 256;
inline constexpr std::size_t kMaxListedPerUser = 64;

/// In Prometheus's text format.
std::string format_metrics(const MetricsSnapshot& snapshot);

}  // namespace farheap::daemon
