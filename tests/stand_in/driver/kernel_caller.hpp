// A kernel of one thread as the caller of the operations in farheap/impl/rma/operations.hpp.
#pragma once

#include <thread>

#include "common/units.hpp"
#include "tests/stand_in/driver/accesses.hpp"

namespace farheap::stand_in {

/// Has the members of `impl::GpuCaller`, and makes its accesses under the rules.
struct KernelCaller {
  static constexpr bool kOnGpu = true;

  class Pacer {
   public:
    static constexpr bool kSleeps = false;
    static constexpr unsigned kEagerPolls = 1;

    static bool pause() {
      std::this_thread::sleep_for(std::chrono::microseconds(20));
      return true;
    }
    static bool sees_failure(const impl::JobContext& context) { return impl::has_failed(context); }
    std::uint64_t elapsed_ns() const { return Duration(Clock::now() - start_).count(); }

   private:
    Clock::time_point start_ = Clock::now();
  };

  KernelCaller solo() const { return *this; }
  KernelCaller with_local(const impl::JobContext& /*context*/, const void* /*local*/) const { return *this; }
  static unsigned lane() { return 0; }
  static unsigned lanes() { return 1; }
  static void sync() {}
  static bool all(bool vote) { return vote; }
  static std::uint64_t share(std::uint64_t value) { return value; }

  void copy_out(void* to, impl::Region /*region*/, const void* local, std::uint64_t bytes) const {
    move_bytes(Engine::compute, gpu, to, local, bytes);
  }
  void copy_in(void* local, const void* from, impl::Region region, std::uint64_t bytes) const {
    copy_out(local, region, from, bytes);
  }
  std::uint64_t read_word(const void* local, std::uint64_t bytes) const {
    std::uint64_t word = 0;
    move_bytes(Engine::copy, gpu, &word, local, bytes);
    return word;
  }
  void write_word(void* local, std::uint64_t value, unsigned width) const {
    move_bytes(Engine::copy, gpu, local, &value, width);
  }
  std::uint64_t apply(void* word, const impl::Atomic& atomic) const {
    return apply_atomic(gpu, word, atomic);
  }
  void signal(void* word, const impl::Atomic& atomic) const { apply(word, atomic); }

  static std::uint64_t staging_limit(impl::Region /*heap*/) { return impl::kLongestSmallTransfer; }
  static impl::Ticket take_tickets(impl::Ticket* reserved, std::uint64_t count) {
    return __atomic_fetch_add(reserved, count, __ATOMIC_RELAXED);
  }
  template <class Read>
  static bool poll_once(impl::ProducerState& /*producer*/, Read read) {
    return read();
  }
  static void notify(const impl::JobContext& /*context*/) {}

  int gpu;
};

}  // namespace farheap::stand_in
