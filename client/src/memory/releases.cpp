#include "client/src/memory/releases.hpp"

#include <algorithm>
#include <thread>

#include "common/failure.hpp"
#include "common/units.hpp"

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

  /// An idle GPU needs a moment to say so. A busy GPU is not waited for, because its kernel may be waiting
  /// for this thread.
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

void Releases::add_live(const void* pointer, const wire::Extent& extent, bool is_workspace) {
  const std::scoped_lock lock(mutex_);
  live_[pointer] = {extent, is_workspace};
}

void Releases::note_departure(const void* workspace) {
  const std::scoped_lock lock(mutex_);
  if (const auto entry = live_.find(workspace); entry != live_.end()) entry->second.is_workspace = false;
}

bool Releases::release(const void* pointer) {
  const std::scoped_lock lock(mutex_);
  auto entry = live_.extract(pointer);
  if (!entry) return false;
  auto& released = entry.mapped().is_workspace ? released_workspaces_ : released_arrays_;
  released.push_back(std::move(entry.mapped().extent));
  return true;
}

bool Releases::is_idle(const cuda::Gpu& gpu) {
  const cuda::Current current(gpu);
  int capture = 0;
  if (cuda::driver().record_context_event == nullptr) return false;
  if (cuda::driver().is_capturing(nullptr, &capture) != cuda::kSuccess) return false;
  try {
    return Checkpoint(gpu).is_passed();
  } catch (const Failure&) {
    return false;  // a release cannot fail, and the next allocation will meet the same error
  }
}

std::vector<wire::Extent> Releases::take_settled(const cuda::Gpu* gpu) {
  std::unique_lock lock(mutex_);
  Batch latest{nullptr, std::exchange(released_arrays_, {})};
  std::ranges::move(released_workspaces_, std::back_inserter(latest.extents));
  released_workspaces_.clear();
  marked_ = 0;
  lock.unlock();
  if (!latest.extents.empty()) {
    for (const wire::Extent& extent : latest.extents) settling_bytes_ += extent.bytes();
    settling_.push_back(std::move(latest));
  }
  // Making a checkpoint fails during a graph capture. The next call then tries again for those batches.
  if (gpu != nullptr) {
    for (auto batch = settling_.rbegin(); batch != settling_.rend() && !batch->checkpoint; ++batch)
      batch->checkpoint = std::make_shared<Checkpoint>(*gpu);
  }

  std::vector<wire::Extent> settled;
  while (!settling_.empty() && (gpu == nullptr || settling_.front().checkpoint->is_passed())) {
    for (wire::Extent& extent : settling_.front().extents) {
      settling_bytes_ -= extent.bytes();
      settled.push_back(std::move(extent));
    }
    settling_.pop_front();
  }
  return settled;
}

std::vector<wire::Extent> Releases::take_completed(const std::function<std::uint64_t()>& started,
                                                   std::uint64_t completed) {
  const std::scoped_lock lock(mutex_);
  const std::uint64_t latest = started();
  if (completed < mark_) return {};
  const auto end = completed >= latest ? released_arrays_.end() : released_arrays_.begin() + marked_;
  std::vector<wire::Extent> taken(released_arrays_.begin(), end);
  released_arrays_.erase(released_arrays_.begin(), end);
  marked_ = released_arrays_.size();
  mark_ = latest;
  return taken;
}

}  // namespace farheap::client
