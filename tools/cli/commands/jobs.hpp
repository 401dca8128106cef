// `farheap jobs`: lists the caller's jobs on a daemon, and shows which ranks a stalled job is waiting for.
#pragma once

#include <string>

namespace farheap::cli {

/// Returns the list to print. It samples the jobs twice, 200 ms apart, and reports only the waits that are in
/// both samples.
std::string show_jobs(const std::string& socket, bool json);

}  // namespace farheap::cli
