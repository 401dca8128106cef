// A host thread as the caller of the operations in farheap/impl/rma/operations.hpp.
#pragma once

#include <sys/eventfd.h>

#include <cstring>

#include "client/src/base/hooks.hpp"
#include "client/src/gpu/gpu_context.hpp"
#include "common/prefetch.hpp"
#include "common/units.hpp"
#include "farheap/impl/rma/operations.hpp"

namespace farheap::client {

/// The context of host threads. It includes the hooks, because the context is all that a wait receives.
struct HostContext : impl::JobContext {
  Hooks hooks;
};

/// Has the same members as the callers in a kernel, for a group of one thread. It copies GPU memory through
/// the driver.
class HostCaller {
 public:
  static constexpr bool kOnGpu = false;

  /// Spins briefly, then yields, and then sleeps for a fraction of the time already waited. A peer's store
  /// wakes no thread, so a wait cannot block on anything better.
  class Pacer {
   public:
    static constexpr bool kSleeps = true;
    static constexpr unsigned kEagerPolls = 1;

    /// Pauses, and returns whether it is time to check the clock and the status.
    bool pause();
    /// Whether the job has failed or the wait is interrupted. `context` must be a `HostContext`.
    bool sees_failure(const impl::JobContext& context);
    std::uint64_t elapsed_ns() const { return static_cast<std::uint64_t>(elapsed_.count()); }

   private:
    int polls_ = 0;
    Clock::time_point start_;
    Duration elapsed_{};
    Duration asked_{};  // when it last asked the hooks
  };

  /// `gpu` is null until the rank has bound one.
  HostCaller(int doorbell, GpuContext* gpu, bool local_on_gpu)
      : doorbell_(doorbell), local_on_gpu_(local_on_gpu), gpu_(gpu) {}

  HostCaller solo() const { return *this; }
  /// Returns this caller, set up for an operation whose local buffer is at `local`.
  HostCaller with_local(const impl::JobContext& context, const void* local) const {
    return {doorbell_, gpu_, is_on_gpu(context, local)};
  }
  /// Whether the driver must copy that memory.
  static bool is_on_gpu(const impl::JobContext& context, const void* pointer) {
    const impl::Region heap = impl::locate(context, pointer, 1).region;
    return heap == impl::Region::none ? cuda::is_device_memory(pointer) : heap == impl::Region::gpu_heap;
  }
  /// Whether a host thread can use plain loads and stores there.
  static bool can_touch(const impl::JobContext& context, const void* pointer) {
    const impl::Region heap = impl::locate(context, pointer, 1).region;
    return heap == impl::Region::none ? cuda::is_host_accessible(pointer) : heap == impl::Region::host_heap;
  }

  static unsigned lane() { return 0; }
  static unsigned lanes() { return 1; }
  static void sync() {}
  static bool all(bool vote) { return vote; }
  static std::uint64_t share(std::uint64_t value) { return value; }

  void copy_out(void* to, impl::Region region, const void* local, std::uint64_t bytes) const {
    copy(to, region == impl::Region::gpu_heap, local, local_on_gpu_, bytes);
  }
  void copy_in(void* local, const void* from, impl::Region region, std::uint64_t bytes) const {
    copy(local, local_on_gpu_, from, region == impl::Region::gpu_heap, bytes);
  }
  std::uint64_t read_word(const void* local, std::uint64_t bytes) const {
    std::uint64_t word = 0;
    if (bytes > 0) copy(&word, false, local, local_on_gpu_, bytes);
    return word;
  }
  void write_word(void* local, std::uint64_t value, unsigned width) const {
    copy(local, local_on_gpu_, &value, false, width);
  }

  /// Applies an atomic to host memory, and returns the old value. The atomic is a release, so it also serves
  /// as a signal.
  static std::uint64_t apply(void* word, const impl::Atomic& atomic);
  static void signal(void* word, const impl::Atomic& atomic) { apply(word, atomic); }

  /// Up to this size the thread stages heap memory itself. It never stages GPU memory, which the daemon
  /// copies just as fast without making the thread wait.
  static std::uint64_t staging_limit(impl::Region heap) {
    return heap == impl::Region::host_heap ? impl::kLongestSmallTransfer : 0;
  }

  static impl::Ticket take_tickets(impl::Ticket* reserved, std::uint64_t count) {
    return __atomic_fetch_add(reserved, count, __ATOMIC_RELAXED);
  }
  template <class Read>
  static bool poll_once(impl::ProducerState& /*producer*/, Read read) {
    return read();
  }
  /// Rings the doorbell if the daemon's worker is asleep.
  void notify(const impl::JobContext& context) const {
    if (must_ring(context)) eventfd_write(doorbell_, 1);
  }
  /// Call it after publishing a command. Each time the worker goes to sleep, it returns true to exactly one
  /// caller.
  static bool must_ring(const impl::JobContext& context) {
    impl::fence_system();  // pairs with the fence in `RingReader::set_asleep`
    // The fence has had to wait for the slot's cache line, which the daemon had read. Prefetching a later
    // slot shortens that wait for a later command.
    prefetch_for_writing(
        &context.ring->slots[impl::Ring::index(impl::load_relaxed(&context.producer->reserved) + 8)]);
    std::uint64_t* asleep = &context.ring->asleep;
    return impl::load_relaxed(asleep) != 0 && __atomic_exchange_n(asleep, 0, __ATOMIC_RELAXED) != 0;
  }

 protected:
  void copy(void* to, bool to_gpu, const void* from, bool from_gpu, std::size_t bytes) const {
    if (to_gpu || from_gpu) {
      gpu_->copy(to, from, bytes, from_gpu);
    } else if (!try_copy_word<std::uint64_t>(to, from, bytes) &&
               !try_copy_word<std::uint32_t>(to, from, bytes)) {
      std::memmove(to, from, bytes);
    }
  }

 private:
  template <class Word>
  static bool try_copy_word(void* to, const void* from, std::size_t bytes) {
    const std::uintptr_t addresses =
        reinterpret_cast<std::uintptr_t>(to) | reinterpret_cast<std::uintptr_t>(from);
    if (bytes != sizeof(Word) || addresses % sizeof(Word) != 0) return false;
    __atomic_store_n(static_cast<Word*>(to),
                     __atomic_load_n(static_cast<const Word*>(from), __ATOMIC_RELAXED), __ATOMIC_RELAXED);
    return true;
  }

  int doorbell_;
  bool local_on_gpu_;
  GpuContext* gpu_;
};

}  // namespace farheap::client
