// Describes this node's part in a job to the command-line tool, to the ranks and to the metrics.
#pragma once

#include <string>
#include <vector>

#include "daemon/job/job_history.hpp"
#include "daemon/job/state/job_state.hpp"

namespace farheap::daemon {

/// Returns the job's entry in `farheap status`. `pause_reason` is empty while the job runs.
wire::JobStatus job_status(const JobState& job, const std::string& pause_reason);

/// Returns the job's record without the reports of its ranks.
JobRecord job_outline(const JobState& job);

/// Returns the job's record with a report for each rank of this node.
JobRecord job_record(const JobState& job);

/// Returns how far each rank of this node has come in its collective calls.
std::vector<wire::RankProgress> job_progress(const JobState& job);

/// Returns the job's metrics.
JobSnapshot job_snapshot(const JobState& job, bool is_paused);

/// Says which GPU, CPUs and NICs the rank uses, in words for the rank's log.
wire::Placement describe_placement(const JobState& job, const RankState& state);

}  // namespace farheap::daemon
