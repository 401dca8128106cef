#include "client/src/gpu/delivery_thread.hpp"

#include "client/src/base/process.hpp"
#include "common/futex.hpp"
#include "common/units.hpp"

namespace farheap::client {
namespace {

/// After a launch the thread polls for this long, since waking it takes several times as long as a launch.
constexpr Duration kPollingTime = Duration(delivery::QueueCall::kLongestRunNs) + std::chrono::milliseconds(1);
/// The GPU starts waiting blocks of a higher priority first. The driver raises this to its highest priority.
constexpr int kHighestPriority = -100;

}  // namespace

DeliveryThread::DeliveryThread(const cuda::Gpu& gpu, const Descriptor& ring, unsigned char* heap,
                               const std::uint64_t* status)
    : gpu_(gpu),
      file_(Mapping::shared(ring, sizeof(delivery::RingFile))),
      call_{&reinterpret_cast<delivery::RingFile*>(file_.data())->queue, heap, status, 0} {
  if (delivery::kernel_image() == nullptr) return;
  pin_.emplace(gpu_, reinterpret_cast<std::byte*>(call_.queue), sizeof *call_.queue);
  kernel_.emplace(gpu_, delivery::kernel_image(), std::initializer_list{delivery::QueueCall::kKernel});
  thread_ = start_thread([this] { run(); });
  add_pauses(0);
}

std::shared_ptr<void> DeliveryThread::pause() {
  add_pauses(1);
  return {this, [this](void*) { add_pauses(-1); }};
}

void DeliveryThread::add_pauses(int count) {
  const std::scoped_lock lock(mutex_);
  pauses_ += count;
  std::atomic_ref(call_.queue->is_available).store(kernel_ && pauses_ == 0 ? 1 : 0);
}

void DeliveryThread::stop() {
  if (!thread_.joinable()) return;
  add_pauses(1);
  is_stopping_ = true;
  advance_futex(call_.queue->requested);
  thread_.join();
}

void DeliveryThread::run() {
  const std::atomic_ref requested(call_.queue->requested);
  const cuda::Current current(gpu_);
  const cuda::RelaxedCaptureScope relaxed_capture;
  cuda::Stream stream = nullptr;
  Clock::time_point polls_until;
  try {
    for (;;) {
      const std::uint32_t launch = requested.load();
      if (is_stopping_) break;
      if (launch != call_.launch) {
        if (stream == nullptr) {
          cuda::check(cuda::driver().create_stream(&stream, cuda::kNonBlockingStream, kHighestPriority),
                      "create a CUDA stream");
        }
        call_.launch = launch;
        kernel_->launch(call_, {1, delivery::kThreads}, stream);
        polls_until = Clock::now() + kPollingTime;
      } else if (Clock::now() < polls_until) {
        std::this_thread::yield();
      } else {
        await_futex(call_.queue->requested, launch);
      }
    }
  } catch (const Failure&) {
    add_pauses(1);  // The program's own calls report what is wrong with its context.
  }
  if (stream == nullptr) return;
  cuda::find_driver()->synchronize_stream(stream);
  cuda::find_driver()->destroy_stream(stream);
}

}  // namespace farheap::client
