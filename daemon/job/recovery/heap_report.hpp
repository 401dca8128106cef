// Sends the allocation tables of this node's ranks to the job's new coordinator, where `HeapRecovery`
// rebuilds the heaps from them.
#pragma once

#include "daemon/job/recovery/pause_state.hpp"
#include "daemon/job/state/job_state.hpp"

namespace farheap::daemon {

/// Sends one page in each turn of the event loop, since a table can have thousands of pages, and then lists
/// the ranks that have left. It stops early if the job ends, pauses again or gets another roster. `pause`
/// must live as long as `job`.
void report_heaps(const JobState& job, const PauseState& pause);

}  // namespace farheap::daemon
