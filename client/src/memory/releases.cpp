#include "client/src/memory/releases.hpp"

#include <algorithm>
#include <thread>
#include <utility>

#include "common/failure.hpp"
#include "common/units.hpp"

namespace farheap::client {

std::vector<wire::Extent> join_extents(std::vector<Allocation> allocations) {
  std::ranges::sort(allocations, {},
                    [](const Allocation& each) { return std::pair(each.answer, each.extent.offset()); });
  std::vector<wire::Extent> joined;
  std::uint64_t last_answer = 0;
  for (Allocation& next : allocations) {
    const bool continues_last = !joined.empty() && next.answer == last_answer &&
                                next.extent.offset() == joined.back().offset() + joined.back().bytes();
    if (continues_last) {
      joined.back().set_bytes(joined.back().bytes() + next.extent.bytes());
    } else {
      joined.push_back(std::move(next.extent));
    }
    last_answer = next.answer;
  }
  return joined;
}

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

void Releases::add_live(const void* pointer, Allocation allocation) {
  const std::scoped_lock lock(mutex_);
  live_[pointer] = std::move(allocation);
}

void Releases::note_departure(const void* workspace) {
  const std::scoped_lock lock(mutex_);
  if (const auto entry = live_.find(workspace); entry != live_.end())
    entry->second.kind = Allocation::Kind::large;
}

bool Releases::release(const void* pointer) {
  const std::scoped_lock lock(mutex_);
  auto entry = live_.extract(pointer);
  if (!entry) return false;
  Allocation& allocation = entry.mapped();
  if (allocation.kind == Allocation::Kind::small) {
    small_bytes_ += allocation.extent.bytes();
  } else {
    ++others_;
  }
  auto& released = allocation.kind == Allocation::Kind::workspace ? released_workspaces_ : released_arrays_;
  released.push_back(std::move(allocation));
  return true;
}

void Releases::note_taken(const std::vector<Allocation>& taken) {
  for (const Allocation& allocation : taken) {
    if (allocation.kind == Allocation::Kind::small) {
      small_bytes_ -= allocation.extent.bytes();
    } else {
      --others_;
    }
  }
}

std::size_t Releases::live() const {
  const std::scoped_lock lock(mutex_);
  return live_.size();
}

bool Releases::has_only_small(std::uint64_t bytes) const {
  const std::scoped_lock lock(mutex_);
  return others_ == 0 && small_bytes_ <= bytes;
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

std::vector<Allocation> Releases::take_settled(const cuda::Gpu* gpu) {
  std::unique_lock lock(mutex_);
  Batch latest{nullptr, std::exchange(released_arrays_, {})};
  std::ranges::move(released_workspaces_, std::back_inserter(latest.allocations));
  released_workspaces_.clear();
  marked_ = 0;
  lock.unlock();
  if (!latest.allocations.empty()) {
    for (const Allocation& allocation : latest.allocations) settling_bytes_ += allocation.extent.bytes();
    settling_.push_back(std::move(latest));
  }
  // Making a checkpoint fails during a graph capture. The next call then tries again for those batches.
  if (gpu != nullptr) {
    for (auto batch = settling_.rbegin(); batch != settling_.rend() && !batch->checkpoint; ++batch)
      batch->checkpoint = std::make_shared<Checkpoint>(*gpu);
  }

  std::vector<Allocation> settled;
  while (!settling_.empty() && (gpu == nullptr || settling_.front().checkpoint->is_passed())) {
    for (Allocation& allocation : settling_.front().allocations) {
      settling_bytes_ -= allocation.extent.bytes();
      settled.push_back(std::move(allocation));
    }
    settling_.pop_front();
  }
  lock.lock();
  note_taken(settled);
  return settled;
}

std::vector<Allocation> Releases::take_completed(const std::function<std::uint64_t()>& started,
                                                 std::uint64_t completed) {
  const std::scoped_lock lock(mutex_);
  const std::uint64_t latest = started();
  if (completed < mark_) return {};
  const auto end = completed >= latest ? released_arrays_.end() : released_arrays_.begin() + marked_;
  std::vector<Allocation> taken(released_arrays_.begin(), end);
  released_arrays_.erase(released_arrays_.begin(), end);
  marked_ = released_arrays_.size();
  mark_ = latest;
  note_taken(taken);
  return taken;
}

}  // namespace farheap::client
