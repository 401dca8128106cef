// Keeps the end of this process from faulting the other clients of its MPS server.
//
// While a guard lives, the process has its GPU work stopped before it ends: by `exit`, by `exit_now`, or by a
// fatal signal for which the program has no handler. Without MPS a guard does nothing.
#pragma once

#include "common/cuda/gpu.hpp"
#include "farheap/impl/ring.hpp"

namespace farheap::client {

class MpsGuard {
 public:
  /// `ring` has the status word that the kernels on `gpu` watch.
  MpsGuard(const cuda::Gpu& gpu, impl::Ring& ring);
  MpsGuard(const MpsGuard&) = delete;
  MpsGuard& operator=(const MpsGuard&) = delete;
  ~MpsGuard();

 private:
  impl::Ring* ring_;  // null without MPS
};

/// Like `_exit`. No other thread of the program sees its GPU work end.
[[noreturn]] void exit_now(int status);

}  // namespace farheap::client
