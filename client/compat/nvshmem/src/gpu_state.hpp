// The library's state on the GPU that the program has chosen.
#pragma once

#include <map>
#include <memory>
#include <mutex>

#include "client/compat/runtime/runtime.hpp"
#include "common/cuda/copy_stream.hpp"
#include "nvshmem/library.h"

namespace farheap::nvshmem {

using compat::must;
using compat::Runtime;

/// Holds the job's state that kernels read.
class GpuState {
 public:
  /// Binds the calling thread's GPU.
  GpuState();

  /// Whether it is clear which GPU to bind: the program has chosen one, or only one is visible.
  static bool is_chosen();

  const farheap_nvshmem_kernel_state& state() const { return state_; }
  /// Adds to the state where the first peers' heaps are mapped. It does so only once, and returns whether
  /// this call has done it.
  bool add_peers();
  /// Copies `state` into a module through that module's function, and returns whether it could.
  bool upload(farheap_nvshmem_upload to_module, const farheap_nvshmem_kernel_state& state);
  /// Copies the state into a module that the program has loaded itself. Throws if the module has no such
  /// variable.
  void upload(cuda::Module module);
  /// The same for a `CUlibrary`.
  void upload_to_library(void* library);
  /// Tells kernels which team has this number, or that no team has it.
  void publish_team(int number);

  /// Waits for all of this process's work on the GPU.
  void await_everything() const;

  /// Lets kernels address host memory.
  void pin(void* buffer, std::size_t bytes);
  /// Undoes `pin`, and returns whether `buffer` had been pinned.
  bool unpin(void* buffer);
  /// Undoes every `pin`.
  void unpin_all();

 private:
  cuda::Gpu gpu_;
  cuda::PrivateMemory teams_;
  farheap_nvshmem_kernel_state state_{};

  std::mutex mutex_;  // for the rest
  cuda::CopyStream stream_;
  bool has_peers_ = false;
  std::map<void*, std::unique_ptr<cuda::Pin>> pins_;  // null for memory that kernels could address already
};

}  // namespace farheap::nvshmem
