// Registration and adoption: finding out what kind of memory a pointer is into, and sharing it with the
// daemon.
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include <cinttypes>
#include <filesystem>
#include <fstream>

#include "client/src/job.hpp"

namespace farheap::client {
namespace {

struct Shared {
  wire::Request request;
  std::vector<std::pair<Descriptor, std::uint64_t>> pieces;  // with their sizes
};

[[noreturn]] void refuse(const std::string& why) {
  throw Failure(Code::invalid_argument, "cannot register the memory: ", why);
}

Descriptor reopen(dev_t device, ino_t inode) {
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd")) {
    const int number = std::stoi(entry.path().filename());
    if (struct stat status{};
        fstat(number, &status) == 0 && status.st_dev == device && status.st_ino == inode) {
      return Descriptor::checked(fcntl(number, F_DUPFD_CLOEXEC, 0), "share a file");
    }
  }
  refuse(
      "no descriptor of its file is open; map a file from memfd_create, and keep that open until it is "
      "registered");
}

void share_host_memory(std::uintptr_t address, std::uint64_t bytes, Shared& shared) {
  std::ifstream maps("/proc/self/maps");
  for (std::string line; std::getline(maps, line);) {
    std::uint64_t start = 0;
    std::uint64_t end = 0;
    std::uint64_t offset = 0;
    std::uint64_t inode = 0;
    std::array<char, 5> mode{};
    unsigned major = 0;
    unsigned minor = 0;
    const int fields = std::sscanf(line.c_str(), "%" SCNx64 "-%" SCNx64 " %4s %" SCNx64 " %x:%x %" SCNu64,
                                   &start, &end, mode.data(), &offset, &major, &minor, &inode);
    if (fields != 7 || address < start || address >= end) continue;
    if (mode[3] != 's')
      refuse("it is private to this process; map a memfd with MAP_SHARED, or allocate from the host heap");
    if (mode[1] != 'w') refuse("it is read-only; map it with PROT_WRITE");
    if (bytes > end - address) refuse("it runs past the end of its mapping");

    Descriptor file = reopen(makedev(major, minor), inode);
    fcntl(file.get(), F_ADD_SEALS, F_SEAL_SHRINK);  // the daemon says what to do if this fails
    shared.request.mutable_enlist()->mutable_host_file();
    shared.request.mutable_enlist()->set_offset(offset + (address - start));
    shared.pieces.emplace_back(std::move(file), 0);
    return;
  }
  refuse(cat("nothing is mapped at ", hex(address)));
}

void share_gpu_memory(const cuda::Gpu& gpu, std::byte* pointer, std::uint64_t bytes, Shared& shared) {
  const cuda::Current current(gpu);
  wire::Register& request = *shared.request.mutable_enlist();
  for (std::byte* next = pointer; static_cast<std::uint64_t>(next - pointer) < bytes;) {
    void* base = nullptr;
    std::size_t size = 0;
    if (cuda::driver().address_range(&base, &size, next) != cuda::kSuccess)
      refuse("it runs past the end of its allocation");
    if (next == pointer) request.set_offset(pointer - static_cast<std::byte*>(base));
    if (Descriptor piece = cuda::share_mapped_memory(gpu, next)) {
      request.mutable_gpu_pieces();
      shared.pieces.emplace_back(std::move(piece), size);
      next = static_cast<std::byte*>(base) + size;
      continue;
    }
    cuda::IpcHandle handle{};
    if (next != pointer || bytes > size - request.offset()) refuse("it runs past the end of its allocation");
    if (cuda::driver().ipc_handle(&handle, base) != cuda::kSuccess) {
      refuse(
          "it has no cuIpc handle, as managed and pool memory do not; use cudaMalloc, cuMemCreate or "
          "register_new");
    }
    request.set_cuda_ipc(std::string(handle.bytes.begin(), handle.bytes.end()));
    return;
  }
}

}  // namespace

farheap_remote Job::enlist(const wire::Request& request, std::string* cuda_ipc) {
  link_.send(request);
  const wire::Registered registered = receive("was registering memory").reply.registered();
  regions_[registered.region()];
  if (cuda_ipc != nullptr) *cuda_ipc = registered.cuda_ipc();
  return {table().job_tag, request.enlist().bytes(), registered.region(), rank()};
}

farheap_remote Job::register_memory(void* pointer, std::uint64_t bytes) {
  check();
  if (bytes == 0) refuse("it has no bytes");
  if (impl::locate(table(), pointer, 1).region != impl::Region::none)
    refuse("it is in a heap, which ranks reach by pointer");
  Shared shared;
  shared.request.mutable_enlist()->set_bytes(bytes);
  if (cuda::is_device_memory(pointer)) {
    share_gpu_memory(gpu().gpu(), static_cast<std::byte*>(pointer), bytes, shared);
  } else {
    share_host_memory(reinterpret_cast<std::uintptr_t>(pointer), bytes, shared);
  }

  const std::scoped_lock lock(control_mutex_);
  for (const auto& [memory, size] : shared.pieces) offer(memory, size);
  return enlist(shared.request);
}

void Job::offer(const Descriptor& memory, std::uint64_t bytes) {
  wire::Request request;
  request.set_offer(bytes);
  link_.send(request, memory.get());
  receive("was registering memory");
}

void Job::offer_whole(const Wanted& wanted) {
  auto* own = static_cast<std::byte*>(*wanted.adopted);
  if (wanted.bytes == 0 || wanted.bytes % kChunkStep != 0)
    refuse(cat("it has ", wanted.bytes, " bytes, and a heap adopts only multiples of ",
               format_size(kChunkStep)));
  if (impl::locate(table(), own, 1).region != impl::Region::none) refuse("it is in a heap already");
  Shared shared;
  if (wanted.memory == FARHEAP_GPU) {
    share_gpu_memory(heaps_->gpu()->gpu(), own, wanted.bytes, shared);
  } else {
    share_host_memory(reinterpret_cast<std::uintptr_t>(own), wanted.bytes, shared);
  }
  if (shared.pieces.size() != 1 || shared.request.enlist().offset() != 0 ||
      (wanted.memory == FARHEAP_GPU && shared.pieces[0].second != wanted.bytes)) {
    refuse("a heap adopts only the whole of one cuMemCreate allocation, or a memfd from its start");
  }
  offer(shared.pieces[0].first, wanted.bytes);
}

farheap_remote Job::register_new(std::uint64_t bytes, void*& pointer, farheap_cuda_ipc& ipc) {
  const cuda::Gpu& device = gpu().gpu();
  wire::Request request;
  request.mutable_enlist()->set_bytes(bytes);
  request.mutable_enlist()->mutable_new_cuda_ipc();
  std::string handle;
  std::unique_lock lock(control_mutex_);
  const farheap_remote remote = enlist(request, &handle);
  handle.copy(ipc.opaque, sizeof ipc.opaque);
  try {
    auto& opened = regions_[remote.region] =
        std::make_unique<cuda::OpenedMemory>(device, impl::reinterpret<cuda::IpcHandle>(ipc));
    pointer = opened->data();
  } catch (const Failure&) {
    lock.unlock();
    deregister(remote);
    throw;
  }
  return remote;
}

void Job::deregister(const farheap_remote& remote) {
  check();
  const std::scoped_lock lock(control_mutex_);
  if (remote.job != table().job_tag || remote.rank != rank() || regions_.erase(remote.region) == 0) {
    throw Failure(Code::invalid_argument,
                  "the handle is not of memory that this rank has registered, or is stale");
  }
  wire::Request request;
  request.set_deregister(remote.region);
  link_.send(request);
  receive("was deregistering memory");
}

}  // namespace farheap::client
