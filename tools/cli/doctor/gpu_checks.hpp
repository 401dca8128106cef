// The doctor's checks of the NVIDIA driver, of compute modes and MPS, and of GPUDirect.
#pragma once

#include "tools/cli/doctor/finding.hpp"
#include "tools/cli/doctor/system_info.hpp"

namespace farheap::cli {

/// A GPU's compute mode, with CUDA's numbers.
enum class ComputeMode { shared = 0, prohibited = 2, exclusive = 3 };

/// What the driver says about this machine's GPUs.
struct GpuInventory {
  struct Gpu {
    std::string name;
    ComputeMode mode = ComputeMode::shared;
    bool shares_memory = true;  ///< It can export memory as file descriptors, which the daemon needs.
    bool is_under_mps = false;
    bool has_dma_buf = false;
    bool is_mig_instance = false;
  };

  std::string problem;  ///< Why CUDA cannot be used. It is empty if CUDA works.
  int error = 0;        ///< CUDA's code for that problem, or 0 if the driver is missing or too old.
  std::string version;
  int cuda_version = 0;  ///< The newest CUDA that the driver is for, like 12080.
  std::vector<Gpu> gpus;
  bool has_peer_memory = false;  ///< The kernel module nvidia-peermem is loaded.
};

/// Queries the driver. This initialises CUDA, but creates no context on any GPU.
GpuInventory discover_gpus();
/// Returns one finding each for the driver, the compute mode and GPUDirect.
Findings check_gpus(const GpuInventory& inventory, const SystemInfo& info);

}  // namespace farheap::cli
