// An open GPU, and scopes that change a thread's CUDA state.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "common/cuda/driver.hpp"

namespace farheap::cuda {

/// Retains a GPU's primary context, which is the one that the CUDA runtime uses too.
class Gpu {
 public:
  explicit Gpu(Ordinal ordinal);
  Gpu(const Gpu&) = delete;
  Gpu& operator=(const Gpu&) = delete;
  ~Gpu();

  /// Returns the calling thread's device, or the first device if the thread has chosen none.
  static Ordinal current();
  /// Returns the device that holds the memory, which must be device memory.
  static Ordinal holding(const void* pointer);
  /// Returns how many devices the process sees.
  static int count();
  /// Returns the device with that UUID, if the process sees it. Ordinals differ between processes, so they
  /// name a GPU to each other by its UUID.
  static std::optional<Ordinal> find(const std::string& uuid);
  /// Returns the UUIDs of all visible devices, indexed by ordinal.
  static std::vector<std::string> all_uuids();
  static bool is_mig_instance(Ordinal ordinal);

  /// Returns the PCI address of the calling thread's device, or "" if it has chosen none. It does not
  /// initialise CUDA.
  static std::string chosen_bus_id();
  /// Returns the PCI addresses of all visible devices, indexed by ordinal.
  static std::vector<std::string> all_bus_ids();

  Ordinal ordinal() const { return ordinal_; }
  Context context() const { return context_; }
  /// Returns the UUID as nvidia-smi prints it.
  std::string uuid() const;
  std::string name() const;
  /// Returns the PCI address, like 0000:3b:00.0.
  std::string bus_id() const;
  /// Returns a device attribute, or 0 if the driver does not know it.
  int attribute(int which) const;
  /// Returns whether this GPU's kernels can access the memory. A kernel faults if it touches pageable memory,
  /// or the memory of a GPU that is not its peer.
  bool can_address(const void* pointer) const;
  /// Returns whether the memory is this GPU's own, is not managed, and is open to its kernels.
  bool holds(const void* pointer) const;
  /// Returns whether its kernels are known to be time-sliced with those of other processes. Under MPS they
  /// are not.
  bool is_time_sliced() const {
    int under_mps = 1;
    return driver().device_attribute(&under_mps, kMpsEnabled, ordinal_) == kSuccess && under_mps == 0;
  }
  /// Returns whether a NIC's writes into its memory are visible, without a flush, to every GPU that maps that
  /// memory.
  bool orders_nic_writes() const { return attribute(kRdmaWriteOrdering) >= kToAllDevices; }
  /// Returns whether such writes are visible at all, with or without a flush.
  bool can_see_nic_writes() const {
    return orders_nic_writes() || (attribute(kRdmaFlushOptions) & kHostCanFlush) != 0;
  }

  /// Waits for all of this process's work on the GPU, and throws if that work has faulted.
  void finish() const;
  /// Waits in the same way, but does not throw, since work that has faulted is over too.
  void wait_idle() const;

 private:
  Ordinal ordinal_;
  Context context_ = nullptr;
};

/// Makes a GPU current on this thread for a scope. If that fails, so do the driver calls in the scope.
class Current {
 public:
  explicit Current(const Gpu& gpu) : pushed_(driver().push_context(gpu.context()) == kSuccess) {}
  Current(const Current&) = delete;
  Current& operator=(const Current&) = delete;
  ~Current() {
    Context ours = nullptr;
    if (pushed_) find_driver()->pop_context(&ours);
  }

 private:
  bool pushed_;
};

/// For a scope, lets this thread make calls that have nothing to do with a graph that is being captured.
class RelaxedCaptureScope {
 public:
  RelaxedCaptureScope() { driver().exchange_capture_mode(&mode_); }
  RelaxedCaptureScope(const RelaxedCaptureScope&) = delete;
  RelaxedCaptureScope& operator=(const RelaxedCaptureScope&) = delete;
  ~RelaxedCaptureScope() { find_driver()->exchange_capture_mode(&mode_); }

 private:
  int mode_ = kRelaxedCapture;
};

}  // namespace farheap::cuda
