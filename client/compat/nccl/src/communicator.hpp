// One rank of a communicator. Each communicator is a job of its own, so it fails and ends without the others.
#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <optional>
#include <shared_mutex>
#include <span>
#include <vector>

#include "client/compat/nccl/src/launch.hpp"
#include "client/compat/nccl/src/premultipliers.hpp"
#include "common/cuda/gpu.hpp"

namespace farheap::nccl {

/// Returns the calling thread's GPU, or nothing on a machine without one.
std::optional<cuda::Ordinal> current_device();

class Communicator {
 public:
  using Join = std::function<farheap_status(farheap_job**)>;

  /// Takes the job that `join` makes. With a `device`, operations run on streams of that GPU.
  Communicator(std::optional<cuda::Ordinal> device, const Join& join);
  Communicator(const Communicator&) = delete;
  Communicator& operator=(const Communicator&) = delete;
  ~Communicator() { release_streams(); }

  /// Returns when all `size` ranks have called it with this id. `machines` is 0 if it is not known.
  static std::shared_ptr<Communicator> join(const ncclUniqueId& id, int rank, int size,
                                            std::optional<cuda::Ordinal> device, std::size_t machines);
  /// Every rank calls it. Returns null for NCCL_SPLIT_NOCOLOR.
  std::shared_ptr<Communicator> split(int color, int key);
  /// The ranks that are not `excluded` call it. If it `aborts`, this communicator fails first.
  std::shared_ptr<Communicator> shrink(std::span<const int> excluded, bool aborts);

  int rank() const { return farheap_rank(job_.get()); }
  int size() const { return farheap_size(job_.get()); }
  std::optional<cuda::Ordinal> device() const { return gpu_ ? std::optional(gpu_->ordinal()) : std::nullopt; }
  bool has_failed() const { return farheap_check(job_.get()) != FARHEAP_OK; }
  Premultipliers& premultipliers() { return premultipliers_; }

  /// Whether running these on a GPU would make the host wait for other ranks, which `connect` does instead.
  bool needs_connecting(std::span<const Operation> operations) const;
  void connect(std::span<const Operation> operations);
  void run(std::span<const Operation> operations);
  /// Lets streams go on past an operation that has failed.
  void release_streams();
  /// Waits for this rank's operations, and leaves. It does not matter if the communicator has failed.
  void leave();
  /// Fails the communicator on every rank, which ends its operations.
  void abandon();

 private:
  std::vector<int> all_ranks() const;
  std::shared_ptr<Communicator> form(const std::vector<int>& ranks);
  static void hold_streams(const char* reason, void* communicator);

  std::optional<cuda::Gpu> gpu_;
  std::atomic<bool> holds_streams_ = false;
  std::unique_ptr<farheap_job, void (*)(farheap_job*)> job_{nullptr, farheap_close};
  std::shared_mutex calls_;  // No thread may be inside a call of the job when it is left.
  Premultipliers premultipliers_;
  StreamLauncher launcher_;
  std::vector<std::atomic<bool>> is_connected_;  // by rank
};

}  // namespace farheap::nccl
