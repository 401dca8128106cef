// The GPUs that this daemon has open. A CUDA context costs about 0.5 GiB, so each GPU is opened on first use
// and closed a while after its last use.
#pragma once

#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "common/cuda/copy_stream.hpp"
#include "daemon/base/settings.hpp"
#include "daemon/base/setup_thread.hpp"
#include "daemon/memory/gpu_paths.hpp"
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
  /// queue.
  bool may_share_atomics = false;
  /// The worker makes it, and all users of the queue share it.
  std::weak_ptr<GpuDelivery> deliverer;
};

/// Opens and closes GPUs on a set-up thread. Only the event loop may call it.
class Gpus {
 public:
  /// Receives either a queue or a failure, on the event loop.
  using Opened = std::function<void(std::shared_ptr<GpuQueue>, const std::optional<Failure>&)>;

  Gpus(EventLoop& loop, const Settings& settings, const topology::Machine& machine);
  ~Gpus();

  /// Keeps `arena` pinned while any GPU is open. Call this before the first `open_gpu_queue`.
  void pin_while_open(std::span<std::byte> arena) { arenas_.push_back(arena); }
  /// Makes a new queue on the GPU with that UUID, and opens the GPU first if need be.
  void open_gpu_queue(const std::string& uuid, Opened done);
  /// Closes the GPUs that nothing has used for the setting `gpu_linger`. Call this regularly.
  void close_unused();
  /// Returns the name and UUID of each open GPU.
  std::vector<std::string> describe() const;

 private:
  struct Entry {
    std::shared_ptr<OpenGpu> gpu;
    Clock::time_point last_used;
  };

  std::shared_ptr<OpenGpu> open(const std::string& uuid);

  EventLoop& loop_;
  Duration linger_;
  Scatter scatter_;
  GpuPeers peers_;
  topology::PciTree pci_tree_;
  std::vector<std::span<std::byte>> arenas_;
  std::map<std::string, Entry> open_;  // by UUID

  // Only the thread of `opener_` uses these.
  std::map<std::string, std::weak_ptr<OpenGpu>> opened_;
  std::weak_ptr<void> pinned_arenas_;
  SetupThread opener_;
};

}  // namespace farheap::daemon
