#include "tests/stand_in/driver/stream.hpp"

#include <iostream>
#include <map>
#include <random>
#include <thread>

#include "common/text.hpp"
#include "tests/stand_in/driver/devices.hpp"

namespace farheap::stand_in {
namespace {

struct StreamTable {
  std::recursive_mutex mutex;
  std::map<const void*, std::shared_ptr<Stream>> by_handle;
  std::map<int, Stream*> defaults;  // by GPU
  std::uint64_t last_id = 0;
};

StreamTable& stream_table() {
  static auto* const table = new StreamTable;
  return *table;
}

}  // namespace

bool Stream::Mark::is_reached() const {
  const std::scoped_lock lock(stream->mutex_);
  return stream->finished_ >= count;
}

void Stream::Mark::wait() const {
  std::unique_lock lock(stream->mutex_);
  stream->changed_.wait(lock, [this] { return stream->finished_ >= count; });
}

Stream& Stream::create(int gpu) {
  const auto stream = std::make_shared<Stream>(gpu);
  const std::scoped_lock lock(stream_table().mutex);
  stream->id_ = ++stream_table().last_id;
  stream_table().by_handle[stream.get()] = stream;
  std::thread([stream] { stream->run(); }).detach();
  return *stream;
}

Stream& Stream::of(cuda::Stream handle) {
  constexpr std::uintptr_t kLastDefaultHandle = 2;
  StreamTable& table = stream_table();
  const std::scoped_lock lock(table.mutex);
  if (reinterpret_cast<std::uintptr_t>(handle) > kLastDefaultHandle) {
    require(table.by_handle.contains(handle), kInvalidHandle);
    return *table.by_handle[handle];
  }
  const int gpu = Devices::get().current_gpu();
  if (!table.defaults.contains(gpu)) table.defaults[gpu] = &create(gpu);
  return *table.defaults[gpu];
}

std::vector<Stream::Mark> Stream::ends_of_context(int gpu) {
  const std::scoped_lock lock(stream_table().mutex);
  std::vector<Mark> ends;
  for (const auto& [handle, stream] : stream_table().by_handle) {
    if (stream->gpu_ == gpu) ends.push_back(stream->end());
  }
  return ends;
}

void Stream::submit(std::function<void()> work) {
  const Result fault = Devices::get().context_of(gpu_).fault;
  require(fault == cuda::kSuccess, fault);
  const std::scoped_lock lock(mutex_);
  queue_.push_back(std::move(work));
  ++submitted_;
  changed_.notify_all();
}

Stream::Mark Stream::end() {
  const std::scoped_lock lock(mutex_);
  return {shared_from_this(), submitted_};
}

void Stream::destroy() {
  const std::scoped_lock lock(mutex_);
  is_destroyed_ = true;
  changed_.notify_all();
}

void Stream::run() {
  constexpr unsigned kWorksForOnePause = 16;
  constexpr unsigned kLongestPauseUs = 200;
  std::minstd_rand random(id_);
  std::unique_lock lock(mutex_);
  for (;;) {
    changed_.wait(lock, [this] { return !queue_.empty() || is_destroyed_; });
    if (queue_.empty()) break;
    const std::function<void()> work = std::move(queue_.front());
    queue_.pop_front();
    lock.unlock();
    if (random() % kWorksForOnePause == 0)
      std::this_thread::sleep_for(std::chrono::microseconds(random() % kLongestPauseUs));
    perform(work);
    lock.lock();
    ++finished_;
    changed_.notify_all();
  }
  lock.unlock();
  const std::scoped_lock table_lock(stream_table().mutex);
  stream_table().by_handle.erase(this);
}

void Stream::perform(const std::function<void()>& work) const {
  Devices& devices = Devices::get();
  try {
    devices.check_health(gpu_);
    work();
  } catch (const Refusal&) {
    if (devices.context_of(gpu_).fault == cuda::kSuccess)
      std::cerr << cat("libcuda stand-in: GPU ", gpu_, " made an access that is not allowed\n");
    devices.set_fault(gpu_, kIllegalAddress);
  }
}

}  // namespace farheap::stand_in
