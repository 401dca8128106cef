// Hands operations to libfarheap: on their streams, or on the calling thread if the machine has no GPU.
#pragma once

#include <memory>
#include <mutex>
#include <span>

#include "client/compat/nccl/src/operation.hpp"
#include "common/cuda/driver.hpp"

namespace farheap::nccl {

/// Runs the collectives in order, and then all sends and receives at the same time.
void run_on_host(farheap_team* team, std::span<const Operation> operations);

/// Queues operations in that same order. The communicator's GPU must be current.
class StreamLauncher {
 public:
  void launch(farheap_team* team, std::span<const Operation> operations);

 private:
  struct DestroyEvent {
    void operator()(cuda::Event event) const { cuda::driver().destroy_event(event); }
  };
  using OwnedEvent = std::unique_ptr<cuda::OpaqueEvent, DestroyEvent>;

  static OwnedEvent make_event();
  static OwnedEvent record_event(cuda::Stream stream);
  /// Calls `queue`. A team keeps its calls in order across streams, except for graphs, so that is done here.
  template <class Queue>
  void in_order(cuda::Stream stream, Queue queue);

  std::mutex mutex_;
  unsigned long long capture_ = 0;  // CUDA's id for the capture that `last_captured_` is of
  OwnedEvent last_captured_;
  OwnedEvent last_end_;  // From the first capture on, every call and every replay records it, and waits for
                         // it first.
};

}  // namespace farheap::nccl
