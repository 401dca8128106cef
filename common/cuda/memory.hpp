// Owners of GPU memory, GPU address space and pinned pages. The `Gpu` must outlive each of them.
#pragma once

#include <cstddef>
#include <map>

#include "common/cuda/gpu.hpp"
#include "common/descriptor.hpp"

namespace farheap::cuda {

/// Returns the unit of the sizes and addresses of shareable memory.
std::size_t mapping_granularity(const Gpu& gpu);

/// Returns GPU memory with unspecified contents, which lives until its last descriptor and mapping are gone.
Descriptor create_shareable_memory(const Gpu& gpu, std::size_t bytes);

/// Returns a descriptor for the memory from `cuMemCreate` that is mapped at `pointer`, or an empty one for
/// any other memory. Throws if the memory was not created to be shared.
Descriptor share_mapped_memory(const Gpu& gpu, const void* pointer);

/// Returns a dma-buf through which a NIC can reach whole pages of GPU memory, or an empty descriptor if the
/// driver cannot make one.
Descriptor export_dma_buf(const Gpu& gpu, void* data, std::size_t bytes);

/// A range of GPU address space, and the shareable memory placed in it.
class Reservation {
 public:
  Reservation(const Gpu& gpu, std::size_t bytes, std::size_t alignment = std::size_t{2} << 20U);
  Reservation(const Reservation&) = delete;
  Reservation& operator=(const Reservation&) = delete;
  ~Reservation();

  /// Maps the memory at `offset` in the range, for reading and writing.
  void place(std::size_t offset, const Descriptor& memory, std::size_t bytes);
  /// Unmaps what was placed at `offset`, if anything was, and keeps the addresses.
  void vacate(std::size_t offset);

  std::byte* data() const { return static_cast<std::byte*>(data_); }

 private:
  const Gpu& gpu_;
  void* data_ = nullptr;
  std::size_t size_;
  std::map<std::size_t, std::size_t> placed_;  // offset to size
};

/// GPU memory from `cuMemAlloc`.
class PrivateMemory {
 public:
  PrivateMemory(const Gpu& gpu, std::size_t bytes);
  PrivateMemory(const PrivateMemory&) = delete;
  PrivateMemory& operator=(const PrivateMemory&) = delete;
  ~PrivateMemory();

  std::byte* data() const { return static_cast<std::byte*>(data_); }

 private:
  const Gpu& gpu_;
  void* data_ = nullptr;
};

/// Another process's `PrivateMemory`, opened through its cuIpc handle.
class OpenedMemory {
 public:
  OpenedMemory(const Gpu& gpu, const IpcHandle& handle);
  OpenedMemory(const OpenedMemory&) = delete;
  OpenedMemory& operator=(const OpenedMemory&) = delete;
  ~OpenedMemory();

  std::byte* data() const { return static_cast<std::byte*>(data_); }
  std::size_t size() const { return size_; }

 private:
  const Gpu& gpu_;
  void* data_ = nullptr;
  std::size_t size_ = 0;
};

/// Keeps host memory pinned, and mapped for every GPU at the address that the host uses.
class Pin {
 public:
  Pin(const Gpu& gpu, void* data, std::size_t bytes);
  Pin(const Pin&) = delete;
  Pin& operator=(const Pin&) = delete;
  ~Pin();

 private:
  const Gpu& gpu_;
  void* data_;
};

}  // namespace farheap::cuda
