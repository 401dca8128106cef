// A GPU that the daemon has open, and the queues through which workers reach its memory.
#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "common/cuda/copy_stream.hpp"
#include "daemon/base/setup_thread.hpp"
#include "daemon/memory/gpu_paths.hpp"
#include "daemon/memory/peer_check.hpp"
#include "proto/delivery.hpp"

namespace farheap::daemon {

/// The daemon's context on one GPU. Every object that uses `device` must hold the `OpenGpu`, and be made and
/// destroyed on its `thread`.
struct OpenGpu {
  OpenGpu(EventLoop& loop, cuda::Ordinal ordinal) : device(ordinal), zeroing(device), thread(loop) {}

  cuda::Gpu device;
  cuda::CopyStream zeroing;
  std::unique_ptr<cuda::Kernels> delivery_kernel;  ///< This is null if it cannot be loaded.
  /// Whether the daemon counts on that kernel to run even while a rank's kernels fill the GPU.
  bool can_rely_on_kernel = false;
  std::shared_ptr<void> pinned_arenas;
  std::string description;
  std::string bus_id = device.bus_id();
  std::string uuid = device.uuid();
  GpuLinks links;  ///< These are only the links that the setting `gpu_peers` trusts.
  std::vector<std::string> all_bus_ids = cuda::Gpu::all_bus_ids();
  std::optional<TestMemory> test_memory;  ///< `PeerLinks` makes it.
  SetupThread thread;
};

class GpuDelivery;

/// The stream and the batches through which one worker reaches GPU memory. Each rank has one, and all memory
/// on a GPU that belongs to no job shares one.
struct GpuQueue {
  static constexpr std::size_t kBatches = 8;

  explicit GpuQueue(std::shared_ptr<OpenGpu> open) : gpu(std::move(open)), stream(gpu->device) {}

  std::span<delivery::Batch> batches() const {
    return {reinterpret_cast<delivery::Batch*>(batch_memory.data()), kBatches};
  }

  std::shared_ptr<OpenGpu> gpu;
  Mapping batch_memory = Mapping::anonymous(kBatches * sizeof(delivery::Batch));
  cuda::Pin batch_pin{gpu->device, batch_memory.data(), batch_memory.size()};
  cuda::CopyStream stream;
  /// Whether the queue's rank may let kernels apply atomics to its heap. It is set before a worker has the
  /// queue, and may be cleared later.
  std::atomic<bool> may_share_atomics = false;
  /// The worker makes it, and all users of the queue share it.
  std::weak_ptr<GpuDelivery> deliverer;
};

}  // namespace farheap::daemon
