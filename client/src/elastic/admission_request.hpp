// A replacement's side of an admission: it asks the job's rank 0, and waits for an invitation.
#pragma once

#include "client/src/base/backoff.hpp"
#include "client/src/elastic/invitation.hpp"

namespace farheap::client {

/// Returns once the job has invited this process. It follows the job through any regrouping, and throws when
/// the time of `backoff` is over.
Invitation request_admission(const Identity& identity, const Backoff& backoff);

}  // namespace farheap::client
