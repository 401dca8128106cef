// Makes a larger job from a running job and its replacements. client/src/elastic has their messages.
#pragma once

#include <memory>

#include "client/src/abi/job_handle.hpp"

namespace farheap::client {

/// Does what `farheap_admit` describes, and returns the larger job or null. That job uses `hooks`.
std::unique_ptr<farheap_job> admit_replacements(farheap_job& job, const Hooks& hooks);
/// Returns the job that has taken in this process.
std::unique_ptr<farheap_job> join_as_replacement(const Identity& identity);

}  // namespace farheap::client
