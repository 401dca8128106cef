// What the library has once the program has chosen its GPU: the state that kernels read, and the order
// between collectives on streams and on the host.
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

class GpuState {
 public:
  /// Binds the calling thread's GPU.
  GpuState();

  /// Whether it is clear which GPU that would be: the program has chosen one, or sees no other.
  static bool is_chosen();

  const farheap_nvshmem_kernel_state& state() const { return state_; }
  bool upload(farheap_nvshmem_upload to_module, const farheap_nvshmem_kernel_state& state);
  void upload(cuda::Module module);
  void upload_to_library(void* library);
  /// Tells kernels what a team's number now stands for, which may be nothing.
  void publish_team(int number);

  void run_on_stream(int team, const farheap_collective& collective, cuda::Stream stream);
  /// A team is in one collective at a time, so a host thread lets that of a stream finish before it starts
  /// its own.
  void await_streams(int team);
  void await_everything() const;
  /// For a collective that the GPU does faster than a host thread. It returns when that is done.
  void run_now(int team, const farheap_collective& collective);

  /// Lets kernels address host memory.
  void pin(void* buffer, std::size_t bytes);
  /// Returns whether `pin` was given it.
  bool unpin(void* buffer);
  void unpin_all();

 private:
  using Event = std::unique_ptr<cuda::OpaqueEvent, cuda::Result (*)(cuda::Event)>;

  cuda::Gpu gpu_;
  cuda::PrivateMemory teams_;
  farheap_nvshmem_kernel_state state_{};

  std::mutex mutex_;  // for the rest
  cuda::CopyStream stream_;
  std::map<int, Event> last_on_stream_;               // by team
  std::map<void*, std::unique_ptr<cuda::Pin>> pins_;  // null for memory that kernels could address already
};

}  // namespace farheap::nvshmem
