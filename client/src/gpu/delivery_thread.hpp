// Launches the delivery kernel in the rank's own CUDA context when the daemon asks for it. There the kernel
// runs beside the program's kernels, where a kernel of the daemon would wait for their time slice to end.
//
// Nothing depends on a launch, because the daemon has other ways while none is running.
#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>

#include "client/src/gpu/gpu_context.hpp"
#include "common/cuda/kernels.hpp"
#include "common/cuda/memory.hpp"
#include "common/mapping.hpp"
#include "proto/delivery.hpp"

namespace farheap::client {

/// Any thread may use it. If the library has no kernels, it does nothing.
class DeliveryThread {
 public:
  using OnFault = std::function<void(const std::string& reason)>;

  /// `ring` is the file of the kernels' ring. `heap` is the rank's GPU heap, and `status` is the job's status
  /// word, which must be pinned. The thread calls `on_fault` if the GPU faults while the kernel is running,
  /// since the daemon cannot know what has then become of its batches.
  DeliveryThread(const GpuContext& gpu, const Descriptor& ring, unsigned char* heap,
                 const std::uint64_t* status, OnFault on_fault);
  DeliveryThread(const DeliveryThread&) = delete;
  DeliveryThread& operator=(const DeliveryThread&) = delete;
  ~DeliveryThread() { stop(); }

  /// Until the result is destroyed, the daemon gives the kernel no batch. Hold it while the daemon may have a
  /// chunk of the GPU heap that this process has yet to map.
  [[nodiscard]] std::shared_ptr<void> pause();
  /// Pauses it until `expect_kernels`. Under MPS, a process that is killed while one of its kernels runs
  /// faults all other clients, so the library must not be the first to run a kernel in a process.
  void pause_until_kernels();
  /// Says that the program runs kernels itself.
  void expect_kernels() {
    if (awaits_kernels_ && awaits_kernels_.exchange(false)) add_pauses(-1);
  }
  /// Ends the thread, and waits for its last launch.
  void stop();

 private:
  void run();
  void serve(cuda::Stream& stream);
  void add_pauses(int count);

  const cuda::Gpu& gpu_;
  OnFault on_fault_;
  Mapping file_;
  delivery::QueueCall call_;
  std::optional<cuda::Pin> pin_;
  std::optional<cuda::Kernels> kernel_;
  std::atomic<bool> is_stopping_ = false;
  std::atomic<bool> awaits_kernels_ = false;
  std::mutex mutex_;  // for `pauses_`
  int pauses_ = 0;
  std::thread thread_;
};

}  // namespace farheap::client
