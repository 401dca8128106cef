// Turns the enrolments of all of a job's ranks into its roster, and finds things in that.
#pragma once

#include <map>
#include <optional>

#include "daemon/proxy/link/job_layout.hpp"
#include "proto/frame.hpp"
#include "proto/peer.pb.h"

namespace farheap::daemon {

/// `ranks` is by rank, and those that it lacks are lost. The ranks of a new job on one node all get the
/// first's station, and so need no NIC. Throws if the ranks' daemons cannot exchange data.
wire::Roster make_roster(const std::map<std::uint32_t, wire::JoinRequest>& ranks, bool is_new = true);

/// Its `own_index` is the first.
JobLayout make_layout(JobId id, const wire::Roster& roster);

/// Where the daemon of this incarnation stands among the roster's nodes, if it does.
std::optional<std::uint32_t> find_node(const wire::Roster& roster, std::uint64_t incarnation);

/// Whether `team` is empty, which means all, or lists ranks of a job of `size` in rising order with `member`
/// among them.
bool is_team_of(Rank member, const google::protobuf::RepeatedField<std::uint32_t>& team, int size);

}  // namespace farheap::daemon
