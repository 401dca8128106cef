// Child processes that run the bodies of one test after another, so that each creates its CUDA context once.
// The driver creates one context at a time for the whole machine, and that dominates the time of GPU tests.
#pragma once

#include <cstddef>
#include <deque>
#include <type_traits>
#include <vector>

#include "common/descriptor.hpp"
#include "tools/launch/process.hpp"

namespace farheap::testing {

/// tests/run-on-gpu lowers this setting of the driver to make contexts quicker to create. Shared processes
/// unset it, since they create a context only once, and more queues let more of their work overlap.
inline constexpr const char* kGpuQueuesVariable = "CUDA_DEVICE_MAX_CONNECTIONS";

/// It forks processes as tasks need them, and kills them when it is cleared or destroyed.
class ProcessPool {
 public:
  /// Calls each task in a process of its own, all at once, and expects their assertions to hold. After any
  /// failure of the test, the processes are replaced.
  ///
  /// A task travels as its bytes to a process that was forked earlier. It may hold values and pointers to
  /// functions, but no pointer to data. It runs on a new thread, which has no current CUDA context, and must
  /// leave its process as it found it.
  template <class Task>
  void run(const std::vector<Task>& tasks) {
    static_assert(std::is_trivially_copyable_v<Task> && sizeof(Task) <= kMaxTaskBytes);
    for (std::size_t index = 0; index < tasks.size(); ++index)
      submit(index, &tasks[index], sizeof(Task), [](void* task) { (*static_cast<Task*>(task))(); });
    await_results(tasks.size());
  }

  /// Ends the processes. The next `run` forks new ones.
  void clear() { children_.clear(); }

 private:
  static constexpr std::size_t kMaxTaskBytes = 512;

  struct Request;
  struct Child {
    Child(int index, Descriptor ours, const Descriptor& theirs);

    Descriptor socket;
    cli::Process process;
  };

  static int serve(const Descriptor& socket);
  void submit(std::size_t index, const void* task, std::size_t bytes, void (*call)(void*));
  void await_results(std::size_t count);

  std::deque<Child> children_;
};

}  // namespace farheap::testing
