// Streams. Each has a thread, which pauses at random before some of its work.
#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <vector>

#include "tests/stand_in/driver/errors.hpp"

namespace farheap::stand_in {

/// Any thread may use it.
class Stream : public std::enable_shared_from_this<Stream> {
 public:
  /// A point in a stream's work.
  struct Mark {
    std::shared_ptr<Stream> stream;
    std::uint64_t count;

    bool is_reached() const;
    void wait() const;
  };

  /// Makes a stream of the GPU's context, which lives until `destroy` and the end of its work.
  static Stream& create(int gpu);
  /// Returns the stream of that handle. The default streams are that of the current context.
  static Stream& of(cuda::Stream handle);
  /// Returns the end of the work of each stream of the GPU's context.
  static std::vector<Mark> ends_of_context(int gpu);

  explicit Stream(int gpu) : gpu_(gpu) {}

  int gpu() const { return gpu_; }
  std::uint64_t id() const { return id_; }
  /// Queues the work. If it throws a `Refusal`, the context has faulted, and drops its later work.
  void submit(std::function<void()> work);
  Mark end();
  void destroy();

 private:
  void run();
  void perform(const std::function<void()>& work) const;

  const int gpu_;
  std::uint64_t id_ = 0;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<std::function<void()>> queue_;
  std::uint64_t submitted_ = 0;
  std::uint64_t finished_ = 0;
  bool is_destroyed_ = false;
};

}  // namespace farheap::stand_in
