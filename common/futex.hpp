// Lets a thread sleep until another process changes a word in shared memory.
#pragma once

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <cstdint>
#include <ctime>

namespace farheap {

/// Sleeps if the word still holds `seen`. It may return before the word has changed, and does so after
/// `timeout` unless that is null.
inline void await_futex(std::uint32_t& word, std::uint32_t seen, const timespec* timeout) {
  syscall(SYS_futex, &word, FUTEX_WAIT, seen, timeout, nullptr, 0);
}

/// Adds 1 to the word, wakes a thread that awaits it, and returns the new value. It never blocks.
inline std::uint32_t advance_futex(std::uint32_t& word) {
  const std::uint32_t value = std::atomic_ref(word).fetch_add(1) + 1;
  syscall(SYS_futex, &word, FUTEX_WAKE, 1, nullptr, nullptr, 0);
  return value;
}

}  // namespace farheap
