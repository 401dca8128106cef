// The entry points that allocate, map, share and describe memory.
#include <fcntl.h>

#include <bit>
#include <cstring>

#include "tests/stand_in/driver/address_space.hpp"
#include "tests/stand_in/driver/devices.hpp"
#include "tests/stand_in/driver/stream.hpp"

namespace farheap::stand_in {
namespace {

/// What a `cuda::Allocation` points to.
using MemoryHandle = std::shared_ptr<PhysicalMemory>;

/// The contents of a `cuda::IpcHandle`.
struct SharedFile {
  pid_t process;
  int descriptor;
};

std::span<std::byte> span_of(void* start, std::size_t bytes) {
  return {static_cast<std::byte*>(start), bytes};
}

Range range_at(const void* address) {
  std::optional<Range> range = AddressSpace::get().find(address);
  require(range.has_value());
  return std::move(range).value();
}

Result allocate(void** address, std::size_t bytes, Range::Kind kind) {
  return answer([&](Devices& devices) {
    const int gpu = devices.current_gpu();
    *address = AddressSpace::get().place(kind, PhysicalMemory::create(gpu, bytes), gpu);
  });
}

int describe(const Devices& devices, const Range& range, int attribute) {
  switch (attribute) {
    case cuda::kPointerMemoryType:
      return range.memory ? cuda::kDeviceMemory : cuda::kHostMemory;
    case cuda::kPointerIsManaged:
      return range.kind == Range::Kind::managed ? 1 : 0;
    case cuda::kPointerDevice:  // where the memory was allocated, and not who has access to it
      return devices.ordinal_of(range.memory ? range.memory->gpu : range.context_gpu);
    case cuda::kPointerAccess:
      return Devices::stack().depth > 0 && range.is_open_to(Devices::stack().top().gpu) ? cuda::Access().flags
                                                                                        : 0;
    default:
      throw Refusal{cuda::kInvalidValue};
  }
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): these are the driver's names
extern "C" {

Result cuMemGetInfo_v2(std::size_t* free, std::size_t* total) {
  return answer([&](Devices& devices) {
    devices.current_gpu();
    *free = devices.node().memory;
    *total = devices.node().memory;
  });
}

Result cuMemAlloc_v2(void** address, std::size_t bytes) {
  return allocate(address, bytes, Range::Kind::allocated);
}

Result cuMemAllocManaged(void** address, std::size_t bytes, unsigned /*flags*/) {
  return allocate(address, bytes, Range::Kind::managed);
}

Result cuMemAllocAsync(void** address, std::size_t bytes, cuda::Stream /*stream*/) {
  return allocate(address, bytes, Range::Kind::pooled);
}

Result cuMemFree_v2(void* address) {
  return answer([&](Devices&) {
    const Range range = range_at(address);
    require(range.kind == Range::Kind::allocated || range.kind == Range::Kind::managed ||
            range.kind == Range::Kind::pooled);
    for (const Stream::Mark& end : Stream::ends_of_context(range.context_gpu)) end.wait();
    AddressSpace::get().remove(address, range.kind);
  });
}

Result cuMemFreeAsync(void* address, cuda::Stream stream) {
  return answer([&](Devices&) {
    Stream::of(stream).submit([address] { AddressSpace::get().remove(address, Range::Kind::pooled); });
  });
}

Result cuMemGetAllocationGranularity(std::size_t* bytes, const cuda::AllocationProperties* /*properties*/,
                                     int /*option*/) {
  return answer([&](Devices& devices) { *bytes = devices.node().granularity; });
}

Result cuMemCreate(MemoryHandle** handle, std::size_t bytes, const cuda::AllocationProperties* properties,
                   unsigned long long /*flags*/) {
  return answer([&](Devices& devices) {
    const int gpu = devices.gpu_at(properties->location.device);
    devices.check_health(gpu);
    require(bytes % devices.node().granularity == 0);
    *handle = new MemoryHandle(PhysicalMemory::create(gpu, bytes));
  });
}

Result cuMemRelease(MemoryHandle* handle) {
  return answer([&](Devices&) { delete handle; });
}

Result cuMemExportToShareableHandle(int* descriptor, MemoryHandle* handle, int type,
                                    unsigned long long /*flags*/) {
  return answer([&](Devices&) {
    require(type == cuda::kPosixDescriptor);
    *descriptor = dup((*handle)->file.get());
    require(*descriptor >= 0, cuda::kOutOfMemory);
  });
}

Result cuMemImportFromShareableHandle(MemoryHandle** handle, std::intptr_t descriptor, int type) {
  return answer([&](Devices&) {
    require(type == cuda::kPosixDescriptor);
    Descriptor file(fcntl(static_cast<int>(descriptor), F_DUPFD_CLOEXEC, 0));
    *handle = new MemoryHandle(PhysicalMemory::import(std::move(file)));
  });
}

Result cuMemRetainAllocationHandle(MemoryHandle** handle, const void* address) {
  return answer([&](Devices&) {
    const Range range = range_at(address);
    require(range.kind == Range::Kind::mapped);
    *handle = new MemoryHandle(range.memory);
  });
}

Result cuMemAddressReserve(void** start, std::size_t bytes, std::size_t alignment, void* /*hint*/,
                           unsigned long long /*flags*/) {
  return answer([&](Devices&) { *start = AddressSpace::get().reserve(bytes, alignment); });
}

Result cuMemAddressFree(void* start, std::size_t /*bytes*/) {
  return answer([&](Devices&) { AddressSpace::get().free_reservation(start); });
}

Result cuMemMap(void* start, std::size_t bytes, std::size_t offset, MemoryHandle* handle,
                unsigned long long /*flags*/) {
  return answer([&](Devices&) {
    require(offset == 0);
    AddressSpace::get().map(span_of(start, bytes), *handle);
  });
}

Result cuMemUnmap(void* start, std::size_t bytes) {
  return answer([&](Devices&) {
    for (std::span rest = span_of(start, bytes); !rest.empty();) {
      const std::size_t mapped = range_at(rest.data()).addresses.size();
      require(mapped <= rest.size());
      AddressSpace::get().remove(rest.data(), Range::Kind::mapped);
      rest = rest.subspan(mapped);
    }
  });
}

Result cuMemSetAccess(void* start, std::size_t bytes, const cuda::Access* grants, std::size_t count) {
  return answer([&](Devices& devices) {
    for (const cuda::Access& grant : std::span(grants, count))
      AddressSpace::get().grant_access(span_of(start, bytes), devices.gpu_at(grant.location.device));
  });
}

Result cuMemHostRegister_v2(void* start, std::size_t bytes, unsigned /*flags*/) {
  return answer(
      [&](Devices& devices) { AddressSpace::get().pin(span_of(start, bytes), devices.current_gpu()); });
}

Result cuMemHostUnregister(void* start) {
  return answer([&](Devices&) { AddressSpace::get().remove(start, Range::Kind::pinned); });
}

Result cuMemHostGetDevicePointer_v2(void** seen_by_gpu, void* host, unsigned /*flags*/) {
  return answer([&](Devices&) {
    require(range_at(host).kind == Range::Kind::pinned);
    *seen_by_gpu = host;
  });
}

Result cuPointerGetAttributes(unsigned count, const int* attributes, void** values, const void* address) {
  return answer([&](Devices& devices) {
    const std::optional<Range> range = AddressSpace::get().find(address);
    for (unsigned i = 0; i < count; ++i)
      *static_cast<int*>(values[i]) = range ? describe(devices, *range, attributes[i]) : 0;
  });
}

Result cuMemGetAddressRange_v2(void** start, std::size_t* bytes, const void* address) {
  return answer([&](Devices& devices) {
    devices.current_gpu();
    const Range range = range_at(address);
    *start = range.addresses.data();
    *bytes = range.addresses.size();
  });
}

Result cuMemGetHandleForAddressRange(int* /*descriptor*/, void* /*start*/, std::size_t /*bytes*/,
                                     int /*type*/, unsigned long long /*flags*/) {
  return kNotSupported;
}

Result cuIpcGetMemHandle(cuda::IpcHandle* handle, void* start) {
  return answer([&](Devices&) {
    const Range range = range_at(start);
    require(range.kind == Range::Kind::allocated);
    const SharedFile file{getpid(), range.memory->file.get()};
    *handle = {};
    std::memcpy(handle->bytes.data(), &file, sizeof file);
  });
}

Result cuIpcOpenMemHandle_v2(void** start, cuda::IpcHandle handle, unsigned /*flags*/) {
  return answer([&](Devices& devices) {
    SharedFile file{};
    std::memcpy(&file, handle.bytes.data(), sizeof file);
    require(file.process != getpid(), kInvalidContext);
    const std::string path = cat("/proc/", file.process, "/fd/", file.descriptor);
    MemoryHandle memory = PhysicalMemory::import(Descriptor(open(path.c_str(), O_RDWR | O_CLOEXEC)));
    const int gpu = devices.current_gpu();
    require(devices.node().link(gpu, memory->gpu) != Link::none, kPeerAccessUnsupported);
    *start = AddressSpace::get().place(Range::Kind::opened, std::move(memory), gpu);
  });
}

Result cuIpcCloseMemHandle(void* start) {
  return answer([&](Devices&) { AddressSpace::get().remove(start, Range::Kind::opened); });
}

}  // extern "C"
// NOLINTEND(readability-identifier-naming)

}  // namespace farheap::stand_in
