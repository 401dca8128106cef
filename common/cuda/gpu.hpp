// An open GPU: a hold on its primary context, which is the one that the CUDA runtime uses too.
#pragma once

#include <string>
#include <vector>

#include "common/cuda/driver.hpp"

namespace farheap::cuda {

class Gpu {
 public:
  explicit Gpu(Ordinal ordinal);
  Gpu(const Gpu&) = delete;
  Gpu& operator=(const Gpu&) = delete;
  ~Gpu();

  /// The calling thread's device, or the first if it has chosen none.
  static Ordinal current();
  static Ordinal holding(const void* pointer);
  /// Ordinals differ between processes, so a GPU is named by its UUID.
  static Ordinal find(const std::string& uuid);

  /// The PCI address of the calling thread's device, or nothing if it has chosen none. Initialises nothing.
  static std::string chosen_bus_id();
  /// By ordinal.
  static std::vector<std::string> all_bus_ids();

  Ordinal ordinal() const { return ordinal_; }
  Context context() const { return context_; }
  /// As nvidia-smi prints it.
  std::string uuid() const;
  std::string name() const;
  /// Like 0000:3b:00.0.
  std::string bus_id() const;
  int attribute(int which) const;
  /// Whether its kernels can. Those that touch pageable memory, or a GPU that is not their peer, fault.
  bool can_address(const void* pointer) const;
  /// Whether its kernels are known to take turns with other processes', which under MPS they do not.
  bool is_time_sliced() const {
    int under_mps = 1;
    return driver().device_attribute(&under_mps, kMpsEnabled, ordinal_) == kSuccess && under_mps == 0;
  }
  /// Whether what a NIC has written into its memory is visible by itself to every GPU that maps that memory.
  bool orders_nic_writes() const { return attribute(kRdmaWriteOrdering) >= kToAllDevices; }
  bool can_see_nic_writes() const {
    return orders_nic_writes() || (attribute(kRdmaFlushOptions) & kHostCanFlush) != 0;
  }

  /// Waits for all of this process's work on it.
  void finish() const;
  /// Likewise, but if that work has faulted it is over too.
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
