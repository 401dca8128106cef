#include "client/compat/shmem/src/waits.hpp"

#include <random>
#include <thread>

#include "client/compat/shmem/src/access.hpp"
#include "client/compat/shmem/src/statics.hpp"

namespace farheap::shmem {

Compare compare_for(int cmp) {
  static_assert(SHMEM_CMP_EQ == FARHEAP_EQUAL && SHMEM_CMP_NE == FARHEAP_NOT_EQUAL &&
                SHMEM_CMP_GT == FARHEAP_GREATER && SHMEM_CMP_GE == FARHEAP_AT_LEAST &&
                SHMEM_CMP_LT == FARHEAP_LESS && SHMEM_CMP_LE == FARHEAP_AT_MOST);
  if (cmp >= SHMEM_CMP_EQ && cmp <= SHMEM_CMP_LE) return static_cast<Compare>(cmp);
  throw Failure(Code::invalid_argument, "there is no comparison ", cmp, "; use one of SHMEM_CMP_*");
}

std::optional<std::size_t> wait_for_words(farheap_watch watch, std::uint64_t timeout_ns) {
  watch.words = in_heap(watch.words);
  std::size_t met = 0;
  const farheap_status status = farheap_wait_words(job(), &watch, timeout_ns, &met);
  if (status == FARHEAP_TIMED_OUT) {
    std::this_thread::yield();  // the program is polling, perhaps on the core that the daemon needs
    return std::nullopt;
  }
  must(status);
  return met;
}

/// A watch finds the first matching word. So that later words get a turn, this searches again from a random
/// index.
std::size_t wait_for_any_word(const farheap_watch& watch, std::size_t word_bytes, std::uint64_t timeout_ns) {
  std::size_t first = SIZE_MAX;
  farheap_watch rest = watch;
  rest.indices = &first;
  if (wait_for_words(rest, timeout_ns).value_or(0) == 0) return SIZE_MAX;

  thread_local std::minstd_rand generator;
  const std::size_t start = generator() % watch.count;
  if (start <= first) return first;
  std::size_t later = 0;
  rest.indices = &later;
  rest.count -= start;
  rest.words = static_cast<const std::byte*>(watch.words) + start * word_bytes;
  if (watch.values != nullptr) rest.values = static_cast<const std::byte*>(watch.values) + start * word_bytes;
  if (watch.skip != nullptr) rest.skip += start;
  return wait_for_words(rest, 0).value_or(0) > 0 ? start + later : first;
}

std::uint64_t routines::signal_fetch(const std::uint64_t* word) {
  const std::uint64_t value = atomic_fetch(SHMEM_CTX_DEFAULT, word, Runtime::rank());
  __atomic_thread_fence(__ATOMIC_ACQUIRE);  // pairs with the release of the signal, which follows its data
  return value;
}

/// The word may change again before it is read, and the value that is returned must meet the condition.
std::uint64_t routines::signal_wait_until(std::uint64_t* word, int cmp, std::uint64_t value) {
  for (;;) {
    wait_until(word, cmp, value);
    if (const std::uint64_t seen = signal_fetch(word); holds(compare_for(cmp), seen, value)) return seen;
  }
}

}  // namespace farheap::shmem
