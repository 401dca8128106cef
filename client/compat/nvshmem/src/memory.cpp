// The exported calls that allocate and register memory.
#include "client/compat/nvshmem/src/modules.hpp"
#include "client/compat/nvshmem/src/outcomes.hpp"
#include "client/compat/nvshmem/src/shared_team.hpp"

using namespace farheap;
using namespace farheap::nvshmem;

namespace {

/// A rank that has no GPU goes into the allocation all the same, where every rank is told so.
Runtime& prepared() {
  Runtime& runtime = Runtime::get();
  try {
    gpu_state();
  } catch (const Failure& failure) {
    if (failure.code() != Code::unavailable || GpuState::is_chosen()) throw;
  }
  return runtime;
}

farheap_team* own_team() { return Runtime::get().teams().at(kOwnTeam); }

bool is_mapped(const void* pointer) {
  void* own = nullptr;
  return farheap_peer_pointer(Runtime::get().job(), pointer, Runtime::rank(), &own) == FARHEAP_OK;
}

/// The first memory in the heaps shows how the PEs reach each other.
void* note_new_memory(void* pointer) {
  if (pointer == nullptr) return nullptr;
  publish_peers();
  shrink_shared_team();
  return pointer;
}

void* allocate(const char* call, std::size_t bytes, std::size_t alignment) {
  return or_die(call,
                [&] { return note_new_memory(prepared().allocate(call, FARHEAP_GPU, bytes, alignment)); });
}

}  // namespace

void* nvshmem_malloc(size_t size) { return allocate(__func__, size, 0); }

void* nvshmem_calloc(size_t count, size_t size) {
  return allocate(__func__, compat::product(count, size), 0);
}

void* nvshmem_align(size_t alignment, size_t size) { return allocate(__func__, size, alignment); }

void* nvshmem_realloc(void* pointer, size_t size) {
  const char* call = __func__;
  return or_die(call, [&] {
    return note_new_memory(prepared().reallocate(call, own_team(), FARHEAP_GPU, pointer, size));
  });
}

void nvshmem_free(void* pointer) {
  if (pointer != nullptr) or_die(__func__, [&] { Runtime::get().release(own_team(), pointer); });
}

int nvshmemx_buffer_register(void* buffer, size_t size) {
  return or_status(__func__, [&] { gpu_state().pin(buffer, size); });
}

int nvshmemx_buffer_unregister(void* buffer) {
  return or_status(__func__, [&] {
    if (!gpu_state().unpin(buffer)) throw Failure(Code::invalid_argument, "the buffer is not registered");
  });
}

void nvshmemx_buffer_unregister_all() {
  if (GpuState* part = find_gpu_state()) part->unpin_all();
}

void* nvshmemx_buffer_register_symmetric(void* buffer, size_t size, int /*flags*/) {
  const char* call = __func__;
  return or_die(call, [&] { return note_new_memory(prepared().adopt(call, buffer, size)); });
}

int nvshmemx_buffer_unregister_symmetric(void* pointer, size_t size) {
  const char* call = __func__;
  return or_status(call, [&] {
    Runtime& runtime = Runtime::get();
    runtime.release(own_team(), pointer);
    // The job releases adopted memory during its next allocation, on all ranks at once, after their GPUs have
    // finished the work that they had begun. That takes a moment on a shared GPU. If a kernel keeps running,
    // it is left to a later allocation.
    const char* last = static_cast<char*>(pointer) + size - 1;
    for (int tries = 0; tries < 50 && is_mapped(last); ++tries) runtime.allocate(call, FARHEAP_GPU, 0);
  });
}
