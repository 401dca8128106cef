// Formats the metrics for Prometheus. Their names and labels are public, and docs/metrics.md lists them.
#pragma once

#include <string>

#include "daemon/statistics/metrics_snapshot.hpp"

namespace farheap::daemon {

/// The HTTP content type of the text that `format_metrics` returns.
inline constexpr const char* kExpositionType = "text/plain; version=0.0.4; charset=utf-8";

/// At most this many jobs, peers and users get series of their own.
inline constexpr std::size_t kMaxListed = 256;
/// At most this many of the listed jobs belong to one user.
inline constexpr std::size_t kMaxListedPerUser = 64;

/// Returns the snapshot in Prometheus's text exposition format.
std::string format_metrics(const MetricsSnapshot& snapshot);

}  // namespace farheap::daemon
