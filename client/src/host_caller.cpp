#include "client/src/host_caller.hpp"

#include <algorithm>
#include <thread>

#include "client/src/heaps.hpp"

namespace farheap::client {

using namespace std::chrono_literals;

void copy_with_gpu(GpuSide& side, void* to, const void* from, std::size_t bytes, bool from_gpu) {
  const std::scoped_lock lock(side.stream_mutex);
  if (from_gpu) {
    side.stream.copy(to, from, bytes);
  } else {
    side.stream.write(to, from, bytes);
  }
  side.stream.synchronize();
}

bool HostCaller::Pacer::pause() {
  constexpr int kSpins = 32;
  if (polls_ < kSpins) {
    if (++polls_ == kSpins) start_ = Clock::now();
#if defined(__x86_64__)
    __builtin_ia32_pause();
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

}  // namespace farheap::client
