// Closes descriptors that came from clients without blocking the event loop.
//
// Closing such a descriptor can take arbitrarily long: a socket may linger, the client may be the FUSE server
// of the file, and the last descriptor of a large memfd frees all its pages. So the daemon keeps only
// descriptors that can be memory, and closes the rest on other threads.
#pragma once

#include "common/descriptor.hpp"
#include "daemon/quota/quotas.hpp"

namespace farheap::daemon {

/// While a guard exists, a signal interrupts the calling thread every millisecond. The kernel itself closes
/// passed descriptors that do not fit in a receive call, or that are unread when a socket closes, and only a
/// signal stops it from lingering on them.
class InterruptGuard {
 public:
  InterruptGuard();
  InterruptGuard(const InterruptGuard&) = delete;
  InterruptGuard& operator=(const InterruptGuard&) = delete;
  ~InterruptGuard();
};

/// Returns whether the descriptor could be a memfd or exported GPU memory. It never waits for a file system.
bool may_be_memory(const Descriptor& descriptor);

/// Closes the descriptor on a new thread, which holds `reservation` until the close returns.
void async_close(Descriptor descriptor, QuotaReservation reservation);

}  // namespace farheap::daemon
