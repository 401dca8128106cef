// The NVIDIA driver, compute modes and MPS, and GPUDirect.
#pragma once

#include "tools/cli/doctor/finding.hpp"
#include "tools/cli/doctor/system_info.hpp"

namespace farheap::cli {

enum class ComputeMode { shared = 0, prohibited = 2, exclusive = 3 };  ///< as CUDA numbers them

struct GpuInventory {
  struct Gpu {
    std::string name;
    ComputeMode mode = ComputeMode::shared;
    bool shares_memory = true;  ///< as descriptors, which is how the daemon hands it out
    bool is_under_mps = false;
    bool has_dma_buf = false;
  };

  std::string problem;  ///< why CUDA cannot be used, if it cannot
  int error = 0;        ///< CUDA's number for that; 0 if the driver is missing or too old
  std::string version;
  std::vector<Gpu> gpus;
  bool has_peer_memory = false;  ///< nvidia-peermem is loaded
};

/// Initialises CUDA, but opens no GPU.
GpuInventory discover_gpus();
Findings check_gpus(const GpuInventory& inventory, const SystemInfo& info);

}  // namespace farheap::cli
