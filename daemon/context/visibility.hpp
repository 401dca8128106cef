// The rule for which users may see a job or a region in reports and listings.
#pragma once

#include <sys/types.h>

namespace farheap::daemon {

/// Root sees everything, and any other user sees what that user owns.
inline bool may_see(uid_t asker, uid_t owner) { return asker == 0 || asker == owner; }

}  // namespace farheap::daemon
