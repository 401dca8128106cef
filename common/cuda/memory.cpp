#include "common/cuda/memory.hpp"

#include <fcntl.h>

#include "common/units.hpp"

namespace farheap::cuda {
namespace {

/// A handle on physical memory. Mappings and descriptors hold the memory by themselves.
struct Handle {
  Handle() = default;
  Handle(const Handle&) = delete;
  Handle& operator=(const Handle&) = delete;
  ~Handle() {
    if (value != 0) find_driver()->release(value);
  }

  Allocation value = 0;
};

}  // namespace

std::size_t mapping_granularity(const Gpu& gpu) {
  AllocationProperties properties;
  properties.location.device = gpu.ordinal();
  std::size_t bytes = 0;
  check(driver().granularity(&bytes, &properties, kLeastGranularity), "ask how a GPU maps memory");
  return bytes;
}

Descriptor create_shareable_memory(const Gpu& gpu, std::size_t bytes) {
  const Current current(gpu);
  AllocationProperties properties;
  properties.location.device = gpu.ordinal();
  properties.rdma_capable = gpu.attribute(kRdmaWithMappedMemory) != 0 ? 1 : 0;
  Handle handle;
  const Result result = driver().create(&handle.value, bytes, &properties, 0);
  if (result == kOutOfMemory) {
    std::size_t free = 0;
    std::size_t total = 0;
    driver().memory_info(&free, &total);
    throw Failure(Code::exhausted, gpu.uuid(), " has ", format_size(free), " free of ", format_size(total),
                  " and ", format_size(bytes), " are needed; free GPU memory or allocate less");
  }
  check(result, cat("allocate ", format_size(bytes), " of GPU memory"));
  int number = -1;
  check(driver().export_handle(&number, handle.value, kPosixDescriptor, 0), "share GPU memory");
  fcntl(number, F_SETFD, FD_CLOEXEC);
  return Descriptor(number);
}

Descriptor share_mapped_memory(const Gpu& gpu, const void* pointer) {
  const Current current(gpu);
  Handle handle;
  if (driver().retain_handle(&handle.value, pointer) != kSuccess) return {};
  int number = -1;
  if (driver().export_handle(&number, handle.value, kPosixDescriptor, 0) != kSuccess) {
    throw Failure(Code::invalid_argument,
                  "the GPU memory cannot be exported; give cuMemCreate the handle type ",
                  "CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, and register it in the process that made it");
  }
  fcntl(number, F_SETFD, FD_CLOEXEC);
  return Descriptor(number);
}

Descriptor export_dma_buf(const Gpu& gpu, void* data, std::size_t bytes) {
  const Current current(gpu);
  int number = -1;
  if (gpu.attribute(kDmaBufSupported) == 0 ||
      driver().export_range(&number, data, bytes, kDmaBuf, 0) != kSuccess)
    return {};
  fcntl(number, F_SETFD, FD_CLOEXEC);
  return Descriptor(number);
}

OpenedMemory::OpenedMemory(const Gpu& gpu, const IpcHandle& handle) : gpu_(gpu) {
  const Current current(gpu_);
  check(driver().open_ipc(&data_, handle, kLazyPeerAccess),
        "open a cuIpc handle, which takes a shared IPC namespace");
  void* base = nullptr;
  if (driver().address_range(&base, &size_, data_) == kSuccess)
    size_ -= data() - static_cast<std::byte*>(base);
}

OpenedMemory::~OpenedMemory() {
  const Current current(gpu_);
  find_driver()->close_ipc(data_);
}

Reservation::Reservation(const Gpu& gpu, std::size_t bytes, std::size_t alignment) : gpu_(gpu), size_(bytes) {
  const Current current(gpu_);
  check(driver().reserve_addresses(&data_, bytes, alignment, nullptr, 0),
        cat("reserve ", format_size(bytes), " of GPU address space"));
}

Reservation::~Reservation() {
  const Current current(gpu_);
  for (const auto& [offset, bytes] : placed_) find_driver()->unmap(data() + offset, bytes);
  find_driver()->free_addresses(data_, size_);
}

void Reservation::place(std::size_t offset, const Descriptor& memory, std::size_t bytes) {
  const Current current(gpu_);
  Handle handle;
  check(driver().import_handle(&handle.value, memory.get(), kPosixDescriptor), "import GPU memory");
  check(driver().map(data() + offset, bytes, 0, handle.value, 0), "map GPU memory");
  placed_[offset] = bytes;
  Access access;
  access.location.device = gpu_.ordinal();
  check(driver().set_access(data() + offset, bytes, &access, 1), cat("map memory into ", gpu_.uuid()));
}

void Reservation::vacate(std::size_t offset) {
  const auto entry = placed_.extract(offset);
  if (entry.empty()) return;
  const Current current(gpu_);
  check(driver().unmap(data() + offset, entry.mapped()), "unmap GPU memory");
}

PrivateMemory::PrivateMemory(const Gpu& gpu, std::size_t bytes) : gpu_(gpu) {
  const Current current(gpu_);
  check(driver().allocate(&data_, bytes), cat("allocate ", format_size(bytes), " of GPU memory"));
}

PrivateMemory::~PrivateMemory() {
  const Current current(gpu_);
  find_driver()->free(data_);
}

Pin::Pin(const Gpu& gpu, void* data, std::size_t bytes) : gpu_(gpu), data_(data) {
  const Current current(gpu_);
  check(driver().pin(data, bytes, kPortableAndMapped), cat("pin ", format_size(bytes), " of host memory"));
  void* seen_by_gpu = nullptr;
  if (driver().pinned_device_address(&seen_by_gpu, data, 0) != kSuccess || seen_by_gpu != data) {
    driver().unpin(data);
    throw Failure(Code::unavailable, gpu.uuid(), " cannot use host addresses for pinned memory, ",
                  "which farheap needs; use a native 64-bit Linux driver");
  }
}

Pin::~Pin() {
  const Current current(gpu_);
  find_driver()->unpin(data_);
}

}  // namespace farheap::cuda
