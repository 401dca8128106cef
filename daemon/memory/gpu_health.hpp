// Notices when only a new process could use the node's GPUs. A process cannot recover from a sticky CUDA
// error, and never sees a GPU or a MIG instance that appears after it has initialised CUDA.
#pragma once

#include <atomic>
#include <functional>
#include <optional>
#include <string>

#include "daemon/memory/open_gpu.hpp"

namespace farheap::daemon {

/// Only the event loop may call it.
class GpuHealth {
 public:
  /// How the daemon can restart without ending its jobs.
  struct Restart {
    Task begin;
    /// Whether the new process would see the GPU with this UUID. It has a thread to itself, and must return
    /// soon once the flag is set.
    std::function<bool(const std::string&, const std::atomic<bool>&)> would_see_gpu;
  };
  using Refuse = std::function<void(const Failure&)>;

  explicit GpuHealth(EventLoop& loop) : searcher_(loop) {}

  /// Call it before the event loop runs.
  void allow_restart(Restart restart) { restart_ = std::move(restart); }
  /// Starts to look for a sticky error on the GPU.
  void check(OpenGpu& gpu);
  /// Handles a failure to open the GPU with that UUID. It calls `refuse`, unless a restart will help.
  void on_open_failure(const std::string& uuid, const Failure& failure, const Refuse& refuse);
  /// Why only a new process can use all GPUs. It is empty while this one can.
  const std::string& problem() const { return problem_; }
  /// Ends a search for a new GPU, and waits for its thread.
  void stop();

 private:
  void search_for(const std::string& uuid, const Failure& unseen, const Refuse& refuse);
  void report_problem(const std::string& problem);

  std::optional<Restart> restart_;
  std::string problem_;
  std::atomic<bool> is_stopping_ = false;
  SetupThread searcher_;
};

}  // namespace farheap::daemon
