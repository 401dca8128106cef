// The causes of a job's failure that the metrics distinguish.
#pragma once

#include <array>
#include <string_view>

#include "common/failure.hpp"

namespace farheap::daemon {

/// Why a job has failed, as far as the node that noticed can tell.
enum class Cause { rank_died, rank_error, node_lost, link_or_gpu, restart, other, remote };

/// The values of the metrics' `cause` label, in the order of `Cause`.
inline constexpr std::array<std::string_view, 7> kCauseNames{
    "rank_died", "rank_error", "node_lost", "link_or_gpu", "restart", "other", "remote"};

/// Returns the cause for a failure that a worker has thrown.
inline Cause cause_of(Code code) {
  if (code == Code::unavailable) return Cause::link_or_gpu;
  return code == Code::invalid_argument || code == Code::job_failed ? Cause::rank_error : Cause::other;
}

}  // namespace farheap::daemon
