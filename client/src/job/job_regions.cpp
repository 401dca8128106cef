// A job's registration and adoption of its rank's own memory.
#include "client/src/job/job.hpp"
#include "client/src/memory/sharing.hpp"

namespace farheap::client {

farheap_remote Job::enlist(const wire::Request& request, std::string* cuda_ipc) {
  link_.send(request);
  const wire::Registered registered = receive("was registering memory").reply.registered();
  regions_[registered.region()];
  if (cuda_ipc != nullptr) *cuda_ipc = registered.cuda_ipc();
  return {context().job_tag, request.register_memory().bytes(), registered.region(), rank()};
}

farheap_remote Job::register_memory(void* pointer, std::uint64_t bytes) {
  check();
  if (bytes == 0) refuse_to_share("it has no bytes");
  if (impl::locate(context(), pointer, 1).region != impl::Region::none)
    refuse_to_share("it is in a heap, which ranks reach by pointer");
  const Shared shared = cuda::is_device_memory(pointer) ? share_gpu_memory(gpu().gpu(), pointer, bytes)
                                                        : share_host_memory(pointer, bytes);
  wire::Request request;
  *request.mutable_register_memory() = shared.memory;

  const std::scoped_lock lock(control_mutex_);
  for (const auto& [memory, size] : shared.pieces) offer(memory, size);
  return enlist(request);
}

void Job::offer(const Descriptor& memory, std::uint64_t bytes) {
  wire::Request request;
  request.set_offer(bytes);
  link_.send(request, memory.get());
  receive("was registering memory");
}

Descriptor Job::share_whole(const AllocParams& wanted) {
  void* own = *wanted.adopted;
  if (wanted.bytes == 0 || wanted.bytes % kChunkStep != 0)
    refuse_to_share(cat("it has ", wanted.bytes, " bytes, and a heap adopts only multiples of ",
                        format_size(kChunkStep)));
  if (impl::locate(context(), own, 1).region != impl::Region::none)
    refuse_to_share("it is in a heap already");
  Shared shared = wanted.memory == FARHEAP_GPU ? share_gpu_memory(heaps_->gpu()->gpu(), own, wanted.bytes)
                                               : share_host_memory(own, wanted.bytes);
  if (shared.pieces.size() != 1 || shared.memory.offset() != 0 ||
      (wanted.memory == FARHEAP_GPU && shared.pieces[0].second != wanted.bytes)) {
    refuse_to_share("a heap adopts only the whole of one cuMemCreate allocation, or a memfd from its start");
  }
  return std::move(shared.pieces[0].first);
}

farheap_remote Job::register_new(std::uint64_t bytes, void*& pointer, farheap_cuda_ipc& ipc) {
  const cuda::Gpu& device = gpu().gpu();
  wire::Request request;
  request.mutable_register_memory()->set_bytes(bytes);
  request.mutable_register_memory()->mutable_new_cuda_ipc();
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
  if (remote.job != context().job_tag || remote.rank != rank() || regions_.erase(remote.region) == 0) {
    throw Failure(Code::invalid_argument,
                  "the handle is not of memory that this rank has registered, or is stale");
  }
  wire::Request request;
  request.set_deregister(remote.region);
  link_.send(request);
  receive("was deregistering memory");
}

}  // namespace farheap::client
