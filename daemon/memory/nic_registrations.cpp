#include "daemon/memory/nic_registrations.hpp"

#include <sys/resource.h>

#include <atomic>

#include "common/cuda/memory.hpp"
#include "common/units.hpp"
#include "proto/frame.hpp"

namespace farheap::daemon {
namespace {

std::span<std::byte> whole_pages(std::span<std::byte> memory) {
  const auto page = static_cast<std::uint64_t>(getpagesize());
  const std::uint64_t before = reinterpret_cast<std::uintptr_t>(memory.data()) % page;
  return {memory.data() - before, round_up(before + memory.size(), page)};
}

/// The bytes of host memory that all registrations pin. This needs a limit, because a rank can register a
/// sparse file of any size, and a NIC then takes all of its pages.
std::atomic<std::uint64_t> pinned_in_all = 0;

std::uint64_t most_pinned() {
  return static_cast<std::uint64_t>(sysconf(_SC_PHYS_PAGES)) * getpagesize() / 2;
}

bool has_peer_memory() {
  return access("/sys/module/nvidia_peermem", F_OK) == 0 ||
         access("/sys/kernel/mm/memory_peers", F_OK) == 0 || access("/sys/module/efa_nv_peermem", F_OK) == 0;
}

std::string why_no_gpudirect(const RegistrationPlan& plan, const cuda::Gpu& gpu) {
  if (!plan.no_gpudirect.empty()) return plan.no_gpudirect;
  if (gpu.attribute(cuda::kRdmaWithMappedMemory) == 0) return "the GPU or its driver has no GPUDirect RDMA";
  // UCX would register the memory all the same, and then copy it through the host.
  if (plan.pins && gpu.attribute(cuda::kDmaBufSupported) == 0 && !has_peer_memory())
    return "the driver has neither dma-buf nor peer memory; load nvidia-peermem, or use the open kernel "
           "driver";
  return gpu.can_see_nic_writes() ? "" : "the driver cannot make a NIC's writes visible to kernels";
}

std::string advise(bool on_gpu, std::uint64_t bytes) {
  if (on_gpu) return "load nvidia-peermem, or use the open kernel driver, which has dma-buf";
  rlimit limit{};
  if (getrlimit(RLIMIT_MEMLOCK, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY)
    return "see the kernel's log";
  return cat("the daemon's memlock limit is ", format_size(limit.rlim_cur), " and this needs ",
             format_size(bytes), " more, so raise it (ulimit -l, LimitMEMLOCK)");
}

}  // namespace

void NicRegistrations::open(const RegistrationPlan& plan, std::span<std::byte> memory, const cuda::Gpu* gpu) {
  gpu_ = gpu;
  std::string obstacle = plan.no_rma;
  if (obstacle.empty() && gpu != nullptr) obstacle = why_no_gpudirect(plan, *gpu);
  if (obstacle.empty() && gpu == nullptr && plan.pins) {
    pinned_ = memory.size();
    const std::uint64_t total = pinned_in_all.fetch_add(pinned_) + pinned_;
    if (total > most_pinned())
      obstacle = cat("NICs may pin half of the host's memory, which is ", format_size(most_pinned()));
  }
  try {
    if (obstacle.empty()) return register_memory(plan, memory);
  } catch (const Failure& failure) {
    obstacle = cat(failure.what(), "; ", advise(gpu != nullptr, memory.size()));
  }
  close();
  transfer_mode_ = cat(gpu != nullptr ? "staged: " : "messages: ", obstacle);
}

void NicRegistrations::register_memory(const RegistrationPlan& plan, std::span<std::byte> memory) {
  MemoryDesc desc{memory};
  std::optional<cuda::Current> current;
  Descriptor dma_buf;  // a registration holds it by itself
  if (gpu_ != nullptr) {
    current.emplace(*gpu_);
    memory = whole_pages(memory);
    dma_buf = cuda::export_dma_buf(*gpu_, memory.data(), memory.size());
    desc = {memory, gpu_->ordinal(), dma_buf.get()};
  }
  for (Transport* transport : plan.transports) {
    const auto& registration =
        registrations_.emplace_back(transport != nullptr ? transport->register_memory(desc) : nullptr);
    if (!registration) continue;
    if (registration->key().size() > frame::kLongestKey)
      throw Failure(Code::internal, "its key is too long for a frame");
    transfer_mode_ = gpu_ != nullptr ? cat("GPUDirect by ", registration->method()) : "RMA";
  }
}

void NicRegistrations::close() {
  std::optional<cuda::Current> current;
  if (gpu_ != nullptr) current.emplace(*gpu_);
  registrations_.clear();
  pinned_in_all -= std::exchange(pinned_, 0);
}

}  // namespace farheap::daemon
