// Builds a job's roster from the join requests of its ranks, and looks things up in a roster.
#pragma once

#include <map>
#include <optional>

#include "daemon/proxy/link/job_layout.hpp"
#include "proto/frame.hpp"
#include "proto/peer.pb.h"

namespace farheap::daemon {

/// Builds a roster from requests that are indexed by rank, and marks the missing ranks as lost. If a new job
/// has only one node, all its ranks get the first rank's worker, so that the job needs no NIC. It throws if
/// the ranks' daemons cannot exchange data.
wire::Roster make_roster(const std::map<std::uint32_t, wire::JoinRequest>& ranks, bool is_new = true);

/// Converts a roster to the form that workers use. The caller must set `own_index`, which starts as 0.
JobLayout make_layout(JobId id, const wire::Roster& roster);

/// Returns the index of the daemon with this incarnation among the roster's nodes, or nothing.
std::optional<std::uint32_t> find_node(const wire::Roster& roster, std::uint64_t incarnation);

/// Returns whether `team` is a valid team of a job of `size` ranks, and contains `member`. A team lists its
/// ranks in rising order, and an empty list means all ranks.
bool is_team_of(Rank member, const google::protobuf::RepeatedField<std::uint32_t>& team, int size);

}  // namespace farheap::daemon
