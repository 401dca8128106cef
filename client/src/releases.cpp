#include "client/src/releases.hpp"

#include <thread>

#include "common/failure.hpp"
#include "common/units.hpp"
#include "proto/limits.hpp"

namespace farheap::client {

class Releases::Checkpoint {
 public:
  explicit Checkpoint(const cuda::Gpu& gpu) : driver_(cuda::driver()) {
    const cuda::Current current(gpu);
    if (driver_.record_context_event == nullptr) {
      gpu.finish();
      return;
    }
    cuda::Event event = nullptr;
    cuda::check(driver_.create_event(&event, cuda::kEventWithoutTiming), "create a CUDA event");
    event_ = {event, driver_.destroy_event};
    cuda::check(driver_.record_context_event(gpu.context(), event), "mark GPU work");
  }

  /// An idle GPU needs a moment to say so. A busy one is not waited for: its kernel may be waiting for us.
  bool is_passed() const {
    while (event_ && driver_.query_event(event_.get()) == cuda::kNotReady) {
      if (Clock::now() - made_ > std::chrono::milliseconds(10)) return false;
      std::this_thread::yield();
    }
    return true;
  }

 private:
  const cuda::Driver& driver_;
  std::unique_ptr<cuda::OpaqueEvent, cuda::Result (*)(cuda::Event)> event_{nullptr, nullptr};
  Clock::time_point made_ = Clock::now();
};

void Releases::add_live(const void* pointer, const wire::Extent& extent) {
  const std::scoped_lock lock(mutex_);
  live_[pointer] = extent;
}

bool Releases::release(const void* pointer) {
  const std::scoped_lock lock(mutex_);
  auto entry = live_.extract(pointer);
  if (entry) released_.push_back(std::move(entry.mapped()));
  return !entry.empty();
}

bool Releases::is_idle(const cuda::Gpu& gpu) {
  const cuda::Current current(gpu);
  int capture = 0;
  if (cuda::driver().record_context_event == nullptr ||
      cuda::driver().is_capturing(nullptr, &capture) != cuda::kSuccess)
    return false;
  try {
    return Checkpoint(gpu).is_passed();
  } catch (const Failure&) {
    return false;  // a release cannot fail, and the next allocation will meet the same error
  }
}

std::vector<wire::Extent> Releases::take_settled(const cuda::Gpu* gpu) {
  std::unique_lock lock(mutex_);
  Batch latest{nullptr, std::exchange(released_, {})};
  lock.unlock();
  if (!latest.extents.empty()) {
    if (gpu != nullptr) latest.checkpoint = std::make_shared<Checkpoint>(*gpu);
    settling_.push_back(std::move(latest));
  }

  std::vector<wire::Extent> settled;
  while (!settling_.empty() && settled.size() < kMaxReleasesPerRequest) {
    Batch& oldest = settling_.front();
    if (oldest.checkpoint && !oldest.checkpoint->is_passed()) break;
    oldest.checkpoint.reset();
    settled.push_back(std::move(oldest.extents.back()));
    oldest.extents.pop_back();
    if (oldest.extents.empty()) settling_.pop_front();
  }
  return settled;
}

}  // namespace farheap::client
