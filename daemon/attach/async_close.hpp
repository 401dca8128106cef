// Closing what a client has sent can take for ever: a socket may linger, a file's server may be the client,
// and the last descriptor of a large memory file frees all its pages. So the daemon keeps only descriptors
// that can be memory, and its event loop closes none.
#pragma once

#include "common/descriptor.hpp"
#include "daemon/quota/quotas.hpp"

namespace farheap::daemon {

/// While it lives, a signal ends this thread's waits within a millisecond. The kernel itself closes
/// descriptors that a socket has no room for, or that are unread when the socket closes, and a signal ends
/// their lingering.
class InterruptGuard {
 public:
  InterruptGuard();
  InterruptGuard(const InterruptGuard&) = delete;
  InterruptGuard& operator=(const InterruptGuard&) = delete;
  ~InterruptGuard();
};

/// Asks no file system.
bool may_be_memory(const Descriptor& descriptor);

/// Closes it on a thread of its own, which holds `reservation` until then.
void async_close(Descriptor descriptor, QuotaReservation reservation);

}  // namespace farheap::daemon
