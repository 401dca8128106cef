// Why a job has failed, as far as the node that noticed can tell.
#pragma once

#include <array>
#include <string_view>

#include "common/failure.hpp"

namespace farheap::daemon {

enum class Cause { rank_died, rank_error, node_lost, link_or_gpu, restart, other, remote };

inline constexpr std::array<std::string_view, 7> kCauseNames{
    "rank_died", "rank_error", "node_lost", "link_or_gpu", "restart", "other", "remote"};

/// For what a worker has thrown.
inline Cause cause_of(Code code) {
  if (code == Code::unavailable) return Cause::link_or_gpu;
  return code == Code::invalid_argument || code == Code::job_failed ? Cause::rank_error : Cause::other;
}

}  // namespace farheap::daemon
