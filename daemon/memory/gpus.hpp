// The GPUs that this daemon has open. A CUDA context costs about 0.5 GiB, so each GPU is opened on first use
// and closed a while after its last use.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "daemon/base/settings.hpp"
#include "daemon/memory/gpu_health.hpp"
#include "daemon/memory/link_override.hpp"
#include "daemon/memory/open_gpu.hpp"
#include "daemon/memory/peer_links.hpp"

namespace farheap::daemon {

/// Opens and closes GPUs on a set-up thread. Only the event loop may call it.
class Gpus {
 public:
  /// Receives either a queue or a failure, on the event loop.
  using Opened = std::function<void(std::shared_ptr<GpuQueue>, const std::optional<Failure>&)>;
  /// An origin and a target.
  using Pair = std::pair<std::shared_ptr<OpenGpu>, std::shared_ptr<OpenGpu>>;
  /// Receives either a path for each pair or a failure, on the event loop.
  using Found = std::function<void(const std::vector<GpuPath>&, const std::optional<Failure>&)>;

  Gpus(EventLoop& loop, const Settings& settings, const topology::Machine& machine);
  ~Gpus();

  /// Keeps `arena` pinned while any GPU is open. Call this before the first `open_gpu_queue`.
  void pin_while_open(std::span<std::byte> arena) { arenas_.push_back(arena); }
  /// Makes a new queue on the GPU with that UUID, and opens the GPU first if need be. If that needs a
  /// restart, `done` is never called, and the client repeats its request to the next daemon.
  void open_gpu_queue(const std::string& uuid, Opened done);
  /// Finds the paths between GPUs, and tests the links that are new.
  void find_paths(std::vector<Pair> pairs, const Found& done);
  const LinkOverride& link_override() const { return link_override_; }

  /// Closes the GPUs that nothing has used for the setting `gpu_linger`. Call this regularly.
  void close_unused();
  /// Starts to look for a sticky error on each open GPU. Call this regularly, and after a job has failed.
  void check_health();
  GpuHealth& health() { return health_; }
  const GpuHealth& health() const { return health_; }
  /// Returns the name and UUID of each open GPU.
  std::vector<std::string> describe() const;

 private:
  struct Entry {
    std::shared_ptr<OpenGpu> gpu;
    Clock::time_point last_used;
  };

  std::shared_ptr<OpenGpu> open(cuda::Ordinal ordinal);
  void load_delivery_kernel(OpenGpu& gpu) const;

  EventLoop& loop_;
  Duration linger_;
  Scatter scatter_;
  GpuPeers peers_;
  topology::PciTree pci_tree_;
  LinkOverride link_override_;
  std::vector<std::span<std::byte>> arenas_;
  std::map<std::string, Entry> open_;  // by UUID
  GpuHealth health_;

  // Only the thread of `opener_` uses these.
  std::map<cuda::Ordinal, std::weak_ptr<OpenGpu>> opened_;
  std::weak_ptr<void> pinned_arenas_;
  PeerLinks peer_links_;
  SetupThread opener_;
};

}  // namespace farheap::daemon
