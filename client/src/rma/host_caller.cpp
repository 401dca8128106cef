#include "client/src/rma/host_caller.hpp"

#include <algorithm>
#include <thread>

#include "proto/host_atomics.hpp"

namespace farheap::client {

using namespace std::chrono_literals;

std::uint64_t HostCaller::apply(void* word, const impl::Atomic& atomic) {
  const auto try_update =
      atomic.width == 8 ? try_update_host_word<std::uint64_t> : try_update_host_word<std::uint32_t>;
  std::uint64_t old = 0;
  while (!try_update(static_cast<std::byte*>(word), atomic.op, {atomic.operand, atomic.expected}, old))
    continue;
  return old;
}

bool HostCaller::Pacer::pause() {
  constexpr int kSpins = 32;
  if (polls_ < kSpins) {
    if (++polls_ == kSpins) start_ = Clock::now();
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    asm volatile("yield");
#endif
    return false;
  }
  if (elapsed_ < 2ms) {
    std::this_thread::yield();
  } else {
    std::this_thread::sleep_for(std::min<Duration>(elapsed_ / 32, 1ms));
  }
  elapsed_ = Clock::now() - start_;
  return true;
}

bool HostCaller::Pacer::sees_failure(const impl::JobContext& context) {
  if (impl::has_failed(context)) return true;
  if (elapsed_ - asked_ < Hooks::kPeriod) return false;
  asked_ = elapsed_;
  return static_cast<const HostContext&>(context).hooks.is_interrupted();
}

}  // namespace farheap::client
