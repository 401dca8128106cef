#include "client/src/job/registrations.hpp"

#include <mutex>
#include <utility>

#include "client/src/memory/sharing.hpp"

namespace farheap::client {

farheap_remote Registrations::register_memory(void* pointer, std::uint64_t bytes) {
  state_.check();
  if (bytes == 0) refuse_to_share("it has no bytes");
  if (impl::locate(state_.context(), pointer, 1).region != impl::Region::none)
    refuse_to_share("it is in a heap, which ranks reach by pointer");
  const Shared shared = cuda::is_device_memory(pointer) ? share_gpu_memory(state_.gpu().gpu(), pointer, bytes)
                                                        : share_host_memory(pointer, bytes);
  wire::Request request;
  *request.mutable_register_memory() = shared.memory;

  const std::scoped_lock lock(state_.control_mutex());
  for (const auto& [memory, size] : shared.pieces) offer(memory, size);
  return send_registration(request);
}

farheap_remote Registrations::register_new(std::uint64_t bytes, void*& pointer, farheap_cuda_ipc& ipc) {
  const cuda::Gpu& device = state_.gpu().gpu();
  wire::Request request;
  request.mutable_register_memory()->set_bytes(bytes);
  request.mutable_register_memory()->mutable_new_cuda_ipc();
  std::string handle;
  std::unique_lock lock(state_.control_mutex());
  const farheap_remote remote = send_registration(request, &handle);
  handle.copy(ipc.opaque, sizeof ipc.opaque);
  try {
    auto opened = std::make_unique<cuda::OpenedMemory>(device, impl::reinterpret<cuda::IpcHandle>(ipc));
    pointer = opened->data();
    regions_[remote.region] = std::move(opened);
  } catch (const Failure&) {
    lock.unlock();
    deregister(remote);
    throw;
  }
  return remote;
}

void Registrations::deregister(const farheap_remote& remote) {
  state_.check();
  const std::scoped_lock lock(state_.control_mutex());
  const bool is_own = remote.job == state_.context().job_tag && remote.rank == state_.rank();
  if (!is_own || !regions_.contains(remote.region)) {
    throw Failure(Code::invalid_argument,
                  "the handle is not of memory that this rank has registered, or is stale");
  }
  regions_.erase(remote.region);
  wire::Request request;
  request.set_deregister(remote.region);
  state_.connection().send(request);
  state_.receive("was deregistering memory");
}

void Registrations::offer(const Descriptor& memory, std::uint64_t bytes) {
  wire::Request request;
  request.set_offer(bytes);
  state_.connection().send(request, memory.get());
  state_.receive("was registering memory");
}

farheap_remote Registrations::send_registration(const wire::Request& request, std::string* cuda_ipc) {
  state_.connection().send(request);
  const wire::Registered registered = state_.receive("was registering memory").reply.registered();
  regions_.try_emplace(registered.region());
  if (cuda_ipc != nullptr) *cuda_ipc = registered.cuda_ipc();
  return {state_.context().job_tag, request.register_memory().bytes(), registered.region(), state_.rank()};
}

}  // namespace farheap::client
