// The GPUs that this daemon has open. A context costs about 0.5 GiB, so each is opened on first need and
// closed a while after the last.
#pragma once

#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "daemon/base/settings.hpp"
#include "daemon/base/setup_thread.hpp"
#include "daemon/memory/gpu_paths.hpp"
#include "daemon/memory/scatterer.hpp"

namespace farheap::daemon {

/// Whatever uses `device` holds the `OpenGpu`, and is made and destroyed on its `thread`.
struct OpenGpu {
  OpenGpu(EventLoop& loop, cuda::Ordinal ordinal) : device(ordinal), zeroing(device), thread(loop) {}

  cuda::Gpu device;
  cuda::CopyStream zeroing;
  std::unique_ptr<cuda::Kernels> scatter_kernel;  ///< if it may be used
  std::shared_ptr<void> pinned_arenas;
  std::string description;
  std::string bus_id = device.bus_id();
  std::string uuid = device.uuid();
  GpuLinks links;  ///< only those that the setting `gpu_peers` trusts
  std::vector<std::string> all_bus_ids = cuda::Gpu::all_bus_ids();
  SetupThread thread;
};

class GpuAtomicEngine;

/// The queue through which one worker reaches GPU memory: a rank's, or all that belongs to no job.
struct GpuQueue {
  explicit GpuQueue(std::shared_ptr<OpenGpu> open) : gpu(std::move(open)), stream(gpu->device) {}

  std::shared_ptr<OpenGpu> gpu;
  cuda::CopyStream stream;
  Scatterer scatterer{stream, gpu->scatter_kernel.get()};
  std::weak_ptr<GpuAtomicEngine> atomics;  ///< the worker's own; all who use the port share it
};

class Gpus {
 public:
  using Opened = std::function<void(std::shared_ptr<GpuQueue>, const std::optional<Failure>&)>;

  Gpus(EventLoop& loop, const Settings& settings, const topology::Machine& machine);
  ~Gpus();

  /// `arena` stays pinned while any GPU is open. Call this before the first `open_gpu_queue`.
  void pin_while_open(std::span<std::byte> arena) { arenas_.push_back(arena); }
  void open_gpu_queue(const std::string& uuid, Opened done);
  void close_unused();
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

  // The opener's own.
  std::map<std::string, std::weak_ptr<OpenGpu>> opened_;
  std::weak_ptr<void> pinned_arenas_;
  SetupThread opener_;
};

}  // namespace farheap::daemon
