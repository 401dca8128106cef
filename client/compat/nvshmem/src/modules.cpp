#include "client/compat/nvshmem/src/modules.hpp"

#include <pthread.h>

#include <atomic>

namespace farheap::nvshmem {
namespace {

struct Modules {
  std::mutex mutex;
  std::map<farheap_nvshmem_upload, bool> is_current;
  /// A module that fails is tried once more, at the program's next call. With -rdc, CUDA knows a shared
  /// library's module only when the last of its translation units has been constructed.
  std::atomic<bool> has_new_module = false;
  std::atomic<GpuState*> gpu = nullptr;
};

Modules& modules() {
  static Modules* const instance = [] {
    pthread_atfork(nullptr, nullptr, [] { modules().gpu = nullptr; });
    return new Modules;  // outlives the modules, which unregister in their static destructors
  }();
  return *instance;
}

void update_stale_modules(GpuState& gpu) {
  for (auto& [upload, is_current] : modules().is_current)
    is_current = is_current || gpu.upload(upload, gpu.state());
}

}  // namespace

GpuState* find_gpu_state() { return modules().gpu; }

GpuState& gpu_state() {
  if (GpuState* gpu = find_gpu_state(); gpu != nullptr && !modules().has_new_module) return *gpu;
  Runtime::get();
  const std::scoped_lock lock(modules().mutex);
  GpuState* gpu = find_gpu_state() != nullptr ? find_gpu_state() : new GpuState;
  update_stale_modules(*gpu);
  modules().has_new_module = false;
  modules().gpu = gpu;
  return *gpu;
}

GpuState* gpu_state_if_chosen() {
  return find_gpu_state() != nullptr || GpuState::is_chosen() ? &gpu_state() : nullptr;
}

void publish_peers() {
  const std::scoped_lock lock(modules().mutex);
  GpuState* gpu = find_gpu_state();
  if (gpu == nullptr || !gpu->add_peers()) return;
  for (auto& [upload, is_current] : modules().is_current) is_current = false;
  update_stale_modules(*gpu);
}

void drop_gpu_state() {
  const std::scoped_lock lock(modules().mutex);
  const std::unique_ptr<GpuState> gpu(modules().gpu.exchange(nullptr));
  for (auto& [upload, is_current] : modules().is_current) {
    if (std::exchange(is_current, false) && gpu) gpu->upload(upload, {});
  }
}

void register_module(farheap_nvshmem_upload upload) {
  const std::scoped_lock lock(modules().mutex);
  modules().is_current[upload] = false;
  modules().has_new_module = true;
  if (GpuState* gpu = find_gpu_state()) update_stale_modules(*gpu);
}

void unregister_module(farheap_nvshmem_upload upload) {
  const std::scoped_lock lock(modules().mutex);
  modules().is_current.erase(upload);
}

}  // namespace farheap::nvshmem
