// What a test can do to a process from outside, and see of it.
#pragma once

#include <sys/resource.h>
#include <sys/types.h>

namespace farheap::testing {

/// A process can raise its soft limit again by itself, but not beyond its hard limit.
enum class LimitKind { soft, soft_and_hard };

/// Sets how many descriptors the process may have. 0 stands for the calling process.
void limit_descriptors(pid_t process, rlim_t most, LimitKind kind = LimitKind::soft);

/// Returns once the thread, which may be of another process, sleeps in a system call.
void await_blocked(pid_t thread);

}  // namespace farheap::testing
