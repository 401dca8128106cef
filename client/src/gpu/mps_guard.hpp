// Keeps the end of this process from faulting the other clients of its MPS server.
//
// While a guard lives, the process has its GPU work stopped before it ends: by `exit`, by `exit_now`, or by a
// fatal signal for which the program has no handler. Without MPS a guard does nothing.
#pragma once

#include "common/cuda/gpu.hpp"
#include "farheap/impl/ring.hpp"

namespace farheap::client {

/// Guards the process for as long as it exists.
class MpsGuard {
 public:
  /// `ring` holds the status word that the kernels on `gpu` poll.
  MpsGuard(const cuda::Gpu& gpu, impl::Ring& ring);
  MpsGuard(const MpsGuard&) = delete;
  MpsGuard& operator=(const MpsGuard&) = delete;
  ~MpsGuard();

  bool is_under_mps() const { return ring_ != nullptr; }

 private:
  impl::Ring* ring_;  // null without MPS
};

/// Stops the process's GPU work under MPS, and then calls `_exit`. No other thread of the program sees its
/// GPU work end.
[[noreturn]] void exit_now(int status);

}  // namespace farheap::client
