// Keeps the daemon from writing into the memory of a rank that knows its job has failed.
//
// The rank may have given up on this daemon while the daemon was stopped, and may be copying from its arrays
// by the time the daemon runs again. Testing the rank's status word before each write would still let through
// the write that the stop interrupted. So on x86-64 the test and the write are one restartable sequence: if
// the kernel preempts or stops the thread within it, the thread goes back to the test.
#pragma once

#if defined(__x86_64__) && __has_include(<sys/rseq.h>)
#include <sys/rseq.h>
#define FARHEAP_HAS_RSEQ
#endif

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <cstring>

#include "daemon/proxy/link/unaligned.hpp"

namespace farheap::daemon {

/// This is thrown in place of a write. It is not a `Failure`, because the job's real cause is reported by
/// other means.
struct WriteRefused {};

/// Allows writes to a rank's memory as long as the rank's status word is 0.
class WriteGuard {
 public:
  /// Makes a guard that allows every write.
  WriteGuard() = default;
  /// `status` is the rank's status word, which outlives the guard.
  explicit WriteGuard(const std::uint64_t* status) : status_(status) {}

  bool is_open() const { return __atomic_load_n(status_, __ATOMIC_RELAXED) == 0; }
  /// Throws `WriteRefused` if writes are refused. Call this before a GPU, a NIC or an atomic instruction
  /// writes.
  void check() const {
    if (!is_open()) throw WriteRefused();
  }

  /// Copies to host memory, or throws `WriteRefused`. The bytes become visible after all earlier writes, and
  /// an aligned word is written whole, as a rank that waits on it expects.
  void write_host(std::byte* to, const std::byte* from, std::size_t bytes) const {
    std::atomic_thread_fence(std::memory_order_release);  // pairs with the acquire in that rank's wait
    const auto address = reinterpret_cast<std::uintptr_t>(to);
    if (bytes == 8 && address % 8 == 0) return write_word(to, load<std::uint64_t>(from));
    if (bytes == 4 && address % 4 == 0) return write_word(to, load<std::uint32_t>(from));
    if (bytes == 2 && address % 2 == 0) return write_word(to, load<std::uint16_t>(from));
    copy(to, from, bytes);
  }

 private:
  static constexpr std::uint64_t kNoFault = 0;

  template <class Word>
  void write_word(std::byte* to, Word word) const;
  void copy(std::byte* to, const std::byte* from, std::size_t bytes) const;

  const std::uint64_t* status_ = &kNoFault;
};

#ifdef FARHEAP_HAS_RSEQ

// Runs the instruction `write` unless the status word is set, and leaves that word in the operand `seen`.
// Label 3 is the sequence's `struct rseq_cs`, 1 to 2 its extent, and 4 where the kernel sends a thread that
// it has interrupted. The signature before that is the one with which glibc has registered the thread.
#define FARHEAP_UNLESS_FAILED(write)           \
  ".pushsection .data.rel.ro.local, \"aw?\"\n" \
  ".balign 32\n"                               \
  "3: .long 0, 0\n"                            \
  ".quad 1f, 2f - 1f, 4f\n"                    \
  ".popsection\n"                              \
  "jmp 4f\n"                                   \
  ".byte 0x0f, 0xb9, 0x3d\n"                   \
  ".long %c[signature]\n"                      \
  "4: leaq 3b(%%rip), %[seen]\n"               \
  "movq %[seen], %%fs:(%[sequence])\n"         \
  "1: movq (%[status]), %[seen]\n"             \
  "testq %[seen], %[seen]\n"                   \
  "jnz 2f\n" write                             \
  "\n"                                         \
  "2:\n"
#define FARHEAP_SEQUENCE_OPERANDS \
  [signature] "i"(RSEQ_SIG), [sequence] "r"(__rseq_offset + offsetof(rseq, rseq_cs)), [status] "r"(status_)

template <class Word>
void WriteGuard::write_word(std::byte* to, Word word) const {
  std::uint64_t seen = 0;
  asm volatile(FARHEAP_UNLESS_FAILED("mov %[word], (%[to])")
               : [seen] "=&r"(seen)
               : FARHEAP_SEQUENCE_OPERANDS, [word] "r"(word), [to] "r"(to)
               : "memory", "cc");
  if (seen != 0) throw WriteRefused();
}

/// The instruction keeps its progress in its registers, so after an interruption it goes on where it was.
inline void WriteGuard::copy(std::byte* to, const std::byte* from, std::size_t bytes) const {
  std::uint64_t seen = 0;
  asm volatile(FARHEAP_UNLESS_FAILED("rep movsb")
               : [seen] "=&r"(seen), "+&D"(to), "+&S"(from), "+&c"(bytes)
               : FARHEAP_SEQUENCE_OPERANDS
               : "memory", "cc");
  if (seen != 0) throw WriteRefused();
}

#undef FARHEAP_UNLESS_FAILED
#undef FARHEAP_SEQUENCE_OPERANDS
#else

template <class Word>
void WriteGuard::write_word(std::byte* to, Word word) const {
  check();
  std::atomic_ref(*reinterpret_cast<Word*>(to)).store(word, std::memory_order_relaxed);
}

inline void WriteGuard::copy(std::byte* to, const std::byte* from, std::size_t bytes) const {
  check();
  std::memcpy(to, from, bytes);
}

#endif

}  // namespace farheap::daemon
