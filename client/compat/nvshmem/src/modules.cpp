#include "client/compat/nvshmem/src/modules.hpp"

#include <pthread.h>

#include <atomic>

namespace farheap::nvshmem {
namespace {

struct Modules {
  std::mutex mutex;
  std::map<farheap_nvshmem_upload, bool> is_told;
  /// A module that fails is tried once more, at the program's next call. With -rdc, CUDA knows a shared
  /// library's module only when the last of its translation units has been constructed.
  std::atomic<bool> has_news = false;
  std::atomic<GpuPart*> part = nullptr;
};

Modules& modules() {
  static Modules* const instance = [] {
    pthread_atfork(nullptr, nullptr, [] { modules().part = nullptr; });
    return new Modules;  // outlives the modules, which withdraw in their static destructors
  }();
  return *instance;
}

void tell_the_rest(GpuPart& part) {
  for (auto& [upload, is_told] : modules().is_told) is_told = is_told || part.upload(upload, part.state());
}

}  // namespace

GpuPart* find_gpu_part() { return modules().part; }

GpuPart& gpu_part() {
  if (GpuPart* part = find_gpu_part(); part != nullptr && !modules().has_news) return *part;
  Runtime::get();
  const std::scoped_lock lock(modules().mutex);
  GpuPart* part = find_gpu_part() != nullptr ? find_gpu_part() : new GpuPart;
  tell_the_rest(*part);
  modules().has_news = false;
  modules().part = part;
  return *part;
}

GpuPart* gpu_part_if_chosen() {
  return find_gpu_part() != nullptr || GpuPart::is_chosen() ? &gpu_part() : nullptr;
}

void drop_gpu_part() {
  const std::scoped_lock lock(modules().mutex);
  const std::unique_ptr<GpuPart> part(modules().part.exchange(nullptr));
  for (auto& [upload, is_told] : modules().is_told) {
    if (std::exchange(is_told, false) && part) part->upload(upload, {});
  }
}

void enrol(farheap_nvshmem_upload upload) {
  const std::scoped_lock lock(modules().mutex);
  modules().is_told[upload] = false;
  modules().has_news = true;
  if (GpuPart* part = find_gpu_part()) tell_the_rest(*part);
}

void withdraw(farheap_nvshmem_upload upload) {
  const std::scoped_lock lock(modules().mutex);
  modules().is_told.erase(upload);
}

}  // namespace farheap::nvshmem
