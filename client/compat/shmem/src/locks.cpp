// Locks, as a queue of PEs in which each waits on its own memory (Mellor-Crummey and Scott). So they are
// granted in the order of asking, and a PE that waits sends nothing.
#include "client/compat/shmem/src/access.hpp"
#include "client/compat/shmem/src/statics.hpp"
#include "client/compat/shmem/src/waits.hpp"

namespace farheap::shmem {
namespace {

/// The two halves of the program's `long`. Both hold a rank plus one, or 0 for none.
class Lock {
 public:
  explicit Lock(long* lock) : tail_(static_cast<std::uint32_t*>(in_heap(lock))), link_(tail_ + 1) {
    static_assert(sizeof *lock == 2 * sizeof *tail_);
  }

  void acquire() const {
    while (!try_to_want()) routines::wait_until(link_, SHMEM_CMP_EQ, 0U);
    const std::uint32_t before = fetched(SHMEM_CTX_DEFAULT, atomic::set(tail_, self_), owner());
    if (before == 0) {
      notify(self_, kGranted);
    } else {
      notify(before, self_);
    }
    routines::wait_until(link_, SHMEM_CMP_GE, kGranted);
  }

  bool try_acquire() const {
    if (!try_to_want()) return false;
    const bool was_free = fetched(SHMEM_CTX_DEFAULT, atomic::compare_swap(tail_, 0, self_), owner()) == 0;
    if (was_free) {
      notify(self_, kGranted);
    } else {
      stop_wanting();
    }
    return was_free;
  }

  void release() const {
    if (link() < kGranted) throw Failure(Code::invalid_argument, "this PE does not hold the lock");
    routines::quiet();
    if (fetched(SHMEM_CTX_DEFAULT, atomic::compare_swap(tail_, self_, 0), owner()) != self_) {
      routines::wait_until(link_, SHMEM_CMP_GT, kGranted | kWanted);
      notify(link() % kWanted, kGranted);
    }
    stop_wanting();
  }

 private:
  static constexpr std::uint32_t kGranted = 1U << 31U;
  static constexpr std::uint32_t kWanted = 1U << 30U;  // which keeps this PE's other threads out of the queue

  /// Locks are spread over the ranks by their place in the heap, which is the same on all.
  int owner() const {
    const std::uintptr_t place = reinterpret_cast<std::uintptr_t>(tail_) -
                                 reinterpret_cast<std::uintptr_t>(&Runtime::get().exit_state());
    return static_cast<int>(place / sizeof(long) % Runtime::size());
  }
  std::uint32_t link() const { return fetched(SHMEM_CTX_DEFAULT, atomic::read(link_), Runtime::rank()); }
  bool try_to_want() const {
    return fetched(SHMEM_CTX_DEFAULT, atomic::compare_swap(link_, 0, kWanted), Runtime::rank()) == 0;
  }
  void stop_wanting() const { apply(SHMEM_CTX_DEFAULT, atomic::set(link_, 0), Runtime::rank()); }
  void notify(std::uint32_t rank_plus_one, std::uint32_t bits) const {
    apply(SHMEM_CTX_DEFAULT, atomic::bit_or(link_, bits), static_cast<int>(rank_plus_one) - 1);
  }

  std::uint32_t* tail_;  // at the lock's owner: the last in the queue
  std::uint32_t* link_;  // at each PE: the next in the queue, and the two flags
  std::uint32_t self_ = Runtime::rank() + 1;
};

}  // namespace

void routines::set_lock(long* lock) { Lock(lock).acquire(); }

int routines::test_lock(long* lock) { return Lock(lock).try_acquire() ? 0 : 1; }

void routines::clear_lock(long* lock) { Lock(lock).release(); }

}  // namespace farheap::shmem
