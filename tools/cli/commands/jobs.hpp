// `farheap jobs`: the caller's jobs on a daemon, and who waits for whom in those that have stalled.
#pragma once

#include <string>

namespace farheap::cli {

/// It looks twice, a moment apart, and shows only the waits that have not changed.
std::string show_jobs(const std::string& socket, bool json);

}  // namespace farheap::cli
