// A process can be started with standard input, output or error closed. The next descriptor that it opens
// then gets that number, and whatever the program prints goes into a daemon's socket or into shared memory.
#pragma once

#include <fcntl.h>
#include <unistd.h>

namespace farheap {

/// Occupies the numbers of the standard descriptors that are closed. Reading and writing them still fails.
inline void reserve_standard_descriptors() {
  for (int number = STDIN_FILENO; number <= STDERR_FILENO; ++number) {
    if (fcntl(number, F_GETFD) >= 0) continue;
    const int placeholder = open("/", O_PATH | O_CLOEXEC);
    if (placeholder > STDERR_FILENO) close(placeholder);  // another thread was quicker
  }
}

}  // namespace farheap
