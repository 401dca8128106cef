#include "client/src/memory/sharing.hpp"

#include <fcntl.h>

#include "client/src/memory/mapped_file.hpp"
#include "common/cuda/memory.hpp"

namespace farheap::client {

void refuse_to_share(const std::string& why) {
  throw Failure(Code::invalid_argument, "cannot register the memory: ", why);
}

Shared share_host_memory(const void* pointer, std::uint64_t bytes) {
  const auto address = reinterpret_cast<std::uintptr_t>(pointer);
  const std::optional<MappedRange> mapping = find_mapping(address);
  if (!mapping) refuse_to_share(cat("nothing is mapped at ", hex(address)));
  if (!mapping->is_shared)
    refuse_to_share(
        "it is private to this process; map a memfd with MAP_SHARED, or let farheap allocate the memory");
  if (!mapping->is_writable) refuse_to_share("it is read-only; map it with PROT_WRITE");
  if (bytes > mapping->end - address) refuse_to_share("it runs past the end of its mapping");
  Descriptor file = reopen_file(*mapping);
  if (!file) {
    refuse_to_share(
        "no descriptor of its file is open; map a file from memfd_create, and keep that open until it is "
        "registered");
  }
  fcntl(file.get(), F_ADD_SEALS, F_SEAL_SHRINK);  // the daemon says what to do if this fails

  Shared shared;
  shared.memory.set_bytes(bytes);
  shared.memory.mutable_host_file();
  shared.memory.set_offset(mapping->file_offset + (address - mapping->start));
  shared.pieces.emplace_back(std::move(file), 0);
  return shared;
}

Shared share_gpu_memory(const cuda::Gpu& gpu, void* own, std::uint64_t bytes) {
  // Paths, atomics and the flush of a NIC's writes are all chosen for `gpu`.
  if (cuda::is_device_memory(own) && cuda::Gpu::holding(own) != gpu.ordinal()) {
    refuse_to_share(cat("it is on GPU ", cuda::Gpu::holding(own), ", and this rank uses GPU ", gpu.ordinal(),
                        "; allocate it there, or choose its GPU before the first use of GPU memory"));
  }
  auto* const pointer = static_cast<std::byte*>(own);
  Shared shared;
  shared.memory.set_bytes(bytes);
  const cuda::Current current(gpu);
  wire::Register& request = shared.memory;
  for (std::byte* next = pointer; static_cast<std::uint64_t>(next - pointer) < bytes;) {
    void* base = nullptr;
    std::size_t size = 0;
    if (cuda::driver().address_range(&base, &size, next) != cuda::kSuccess)
      refuse_to_share("it runs past the end of its allocation");
    if (next == pointer) request.set_offset(pointer - static_cast<std::byte*>(base));
    if (Descriptor piece = cuda::share_mapped_memory(gpu, next)) {
      request.mutable_gpu_pieces();
      shared.pieces.emplace_back(std::move(piece), size);
      next = static_cast<std::byte*>(base) + size;
      continue;
    }
    cuda::IpcHandle handle{};
    if (next != pointer || bytes > size - request.offset())
      refuse_to_share("it runs past the end of its allocation");
    if (cuda::driver().ipc_handle(&handle, base) != cuda::kSuccess) {
      refuse_to_share(
          "it has no cuIpc handle, as managed and pool memory do not; use cudaMalloc or cuMemCreate, or let "
          "farheap allocate the memory");
    }
    request.set_cuda_ipc(std::string(handle.bytes.begin(), handle.bytes.end()));
    break;
  }
  return shared;
}

}  // namespace farheap::client
