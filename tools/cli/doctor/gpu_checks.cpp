#include "tools/cli/doctor/gpu_checks.hpp"

#include <unistd.h>

#include <fstream>

#include "common/cuda/gpu.hpp"
#include "common/failure.hpp"
#include "tools/terminal/figures.hpp"
#include "tools/terminal/table.hpp"

namespace farheap::cli {
namespace {

// Errors of cuda.h that only the doctor asks about.
constexpr cuda::Result kStubLibrary = 34;
constexpr cuda::Result kNoDevice = 100;
constexpr cuda::Result kSystemNotReady = 802;
constexpr cuda::Result kDriverMismatch = 803;
constexpr cuda::Result kMpsConnectionFailed = 805;

GpuInventory::Gpu describe_gpu(cuda::Ordinal ordinal) {
  const auto attribute = [&](int which) {
    int value = 0;
    return cuda::driver().device_attribute(&value, which, ordinal) == cuda::kSuccess ? value : 0;
  };
  std::array<char, 128> name{};
  cuda::check(cuda::driver().device_name(name.data(), name.size() - 1, ordinal), "read a GPU's name");
  return {
      .name = name.data(),
      .mode = static_cast<ComputeMode>(attribute(cuda::kComputeMode)),
      .shares_memory = attribute(cuda::kMapsVirtualMemory) != 0 && attribute(cuda::kExportsDescriptors) != 0,
      .is_under_mps = attribute(cuda::kMpsEnabled) != 0,
      .has_dma_buf = attribute(cuda::kDmaBufSupported) != 0,
      .is_mig_instance = cuda::Gpu::is_mig_instance(ordinal)};
}

const char* fix_for(cuda::Result error) {
  switch (error) {
    case kStubLibrary:
      return "take the CUDA Toolkit's stubs/ out of LD_LIBRARY_PATH";
    case kNoDevice:
      return "check CUDA_VISIBLE_DEVICES, and that you may open /dev/nvidia*. A container must be given the "
             "GPUs";
    case kSystemNotReady:
      return "start nvidia-fabricmanager, in the same version as the driver";
    case kDriverMismatch:
      return "libcuda and the kernel module differ, as after an upgrade: reboot, or load the module again";
    case kMpsConnectionFailed:
      return "start nvidia-cuda-mps-control, or correct CUDA_MPS_PIPE_DIRECTORY";
    default:
      return "see what `nvidia-smi` and `dmesg` say";
  }
}

Finding check_missing_cuda(const GpuInventory& inventory, const SystemInfo& info) {
  const bool finds_none =
      inventory.error == 0 || inventory.error == kNoDevice || inventory.error == kStubLibrary;
  if (finds_none && info.topology.gpus().empty())
    return {"driver", Verdict::skipped, "this machine has no NVIDIA GPU, so jobs have host memory only"};
  return finding_from("driver", finds_none ? Verdict::warning : Verdict::failed, inventory.problem,
                      fix_for(inventory.error));
}

/// Lists the GPUs that match, as in "GPU 0, 3". The result is empty if none does.
std::string gpus_that(const GpuInventory& inventory,
                      const std::function<bool(const GpuInventory::Gpu&)>& are_so) {
  std::vector<std::string> numbers;
  for (std::size_t i = 0; i < inventory.gpus.size(); ++i) {
    if (are_so(inventory.gpus[i])) numbers.push_back(cat(i));
  }
  return numbers.empty() ? "" : "GPU " + with_commas(numbers);
}

Finding check_driver(const GpuInventory& inventory) {
  const std::string unfit = gpus_that(inventory, [](const auto& gpu) { return !gpu.shares_memory; });
  if (!unfit.empty()) {
    return {"driver", Verdict::failed, unfit + " cannot share memory between processes",
            "use a physical GPU instead of a vGPU, or enable unified memory for the vGPU"};
  }
  constexpr int kFirstCudaWithSeveralInstances = 12080;
  const std::string instances = gpus_that(inventory, [](const auto& gpu) { return gpu.is_mig_instance; });
  if (!instances.empty() && inventory.cuda_version < kFirstCudaWithSeveralInstances) {
    return {
        "driver", Verdict::warning,
        instances + " is a MIG instance, and this driver shows a daemon only one instance and no whole GPU",
        "install driver 570 or later, or run a daemon for each instance"};
  }
  return {"driver", Verdict::ok,
          cat(inventory.version.empty() ? "CUDA" : "version " + inventory.version, " sees ",
              counted(inventory.gpus.size(), "GPU"), ": ", inventory.gpus.front().name)};
}

Finding check_compute_mode(const GpuInventory& inventory) {
  const std::string closed =
      gpus_that(inventory, [](const auto& gpu) { return gpu.mode == ComputeMode::prohibited; });
  const std::string exclusive = gpus_that(
      inventory, [](const auto& gpu) { return gpu.mode == ComputeMode::exclusive && !gpu.is_under_mps; });
  const std::string under_mps = gpus_that(inventory, [](const auto& gpu) { return gpu.is_under_mps; });
  if (!closed.empty()) {
    return {"compute-mode", Verdict::failed, "no process may use " + closed,
            "as root, run `nvidia-smi --compute-mode=DEFAULT`"};
  }
  if (!exclusive.empty()) {
    return {"compute-mode", Verdict::failed,
            cat("only one process may use ", exclusive, ", but both a rank and its daemon need it"),
            "as root, run `nvidia-smi --compute-mode=DEFAULT`, or run both under MPS"};
  }
  if (!under_mps.empty()) {
    return {"compute-mode", Verdict::warning,
            cat("MPS serves ", under_mps,
                ", so a rank that exits while its kernel runs destroys every MPS client's CUDA context"),
            "give jobs that must not harm each other their own GPUs. The daemon must use the same MPS server "
            "as its ranks"};
  }
  return {"compute-mode", Verdict::ok, "default, and no MPS: ranks that share a GPU take turns on it"};
}

Finding check_gpudirect(const GpuInventory& inventory, const SystemInfo& info) {
  if (!info.uses_rdma())
    return {"gpudirect", Verdict::skipped,
            "no RDMA NIC is in use, so GPU data for other nodes is staged in host memory"};
  const std::string unreachable = gpus_that(inventory, [](const auto& gpu) { return !gpu.has_dma_buf; });
  if (!unreachable.empty() && !inventory.has_peer_memory) {
    return {"gpudirect", Verdict::warning,
            cat("NICs cannot reach the memory of ", unreachable, ", so it is staged"),
            "install NVIDIA's open kernel driver, or run `modprobe nvidia-peermem`"};
  }
  if (info.has_peers() && info.status->daemon.stages_gpu_data()) {
    return finding_from(
        "gpudirect", Verdict::warning, "GPU data is " + info.status->daemon.gpudirect(),
        "leave the settings `bulk` and `gpudirect` at their defaults, and name a library that was "
        "built with CUDA in `ucx_library` or `libfabric_library`");
  }
  return {"gpudirect", Verdict::ok,
          cat("NICs can reach GPU memory, by ", unreachable.empty() ? "dma-buf" : "nvidia-peermem",
              info.has_peers() ? "" : ", if the daemon's library was built with CUDA")};
}

}  // namespace

GpuInventory discover_gpus() {
  GpuInventory inventory{.has_peer_memory = access("/sys/module/nvidia_peermem", F_OK) == 0};
  std::ifstream("/sys/module/nvidia/version") >> inventory.version;
  try {
    int count = 0;
    cuda::driver().version(&inventory.cuda_version);
    inventory.error = cuda::driver().init(0);
    if (inventory.error == cuda::kSuccess) inventory.error = cuda::driver().device_count(&count);
    if (inventory.error == cuda::kSuccess && count == 0) inventory.error = kNoDevice;
    cuda::check(inventory.error, "initialise CUDA");
    for (cuda::Ordinal ordinal = 0; ordinal < count; ++ordinal)
      inventory.gpus.push_back(describe_gpu(ordinal));
  } catch (const Failure& failure) {
    inventory.problem = failure.what();
  }
  return inventory;
}

Findings check_gpus(const GpuInventory& inventory, const SystemInfo& info) {
  if (inventory.problem.empty())
    return {check_driver(inventory), check_compute_mode(inventory), check_gpudirect(inventory, info)};
  return {check_missing_cuda(inventory, info),
          {"compute-mode", Verdict::skipped, "no GPU can be used"},
          {"gpudirect", Verdict::skipped, "no GPU can be used"}};
}

}  // namespace farheap::cli
