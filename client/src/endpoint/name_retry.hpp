// Waits for a region or an endpoint that another process has not published yet.
#pragma once

#include <algorithm>
#include <cstdint>

#include "client/src/base/backoff.hpp"

namespace farheap::client {

/// Calls `attempt` until it returns, and returns its result. A failure which says that the name is missing or
/// cannot be reached is retried for up to `timeout_ns`. Any other failure is thrown at once.
template <class Attempt>
auto retry_until_found(const Hooks& hooks, std::uint64_t timeout_ns, Attempt attempt) {
  const Backoff backoff(hooks, Duration(std::min(timeout_ns, std::uint64_t{1} << 61U)));
  for (;;) {
    try {
      return attempt();
    } catch (const Failure& failure) {
      const bool may_appear = failure.code() == Code::not_found || failure.code() == Code::forbidden ||
                              failure.code() == Code::stale || failure.code() == Code::peer_lost;
      if (!may_appear || !backoff.pause()) throw;
    }
  }
}

}  // namespace farheap::client
