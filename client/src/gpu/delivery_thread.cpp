#include "client/src/gpu/delivery_thread.hpp"

#include "client/src/base/process.hpp"
#include "common/futex.hpp"
#include "common/units.hpp"

namespace farheap::client {
namespace {

/// After a launch the thread polls for this long, since waking it takes several times as long as a launch.
constexpr Duration kPollingTime = Duration(delivery::QueueCall::kLongestRunNs) + std::chrono::milliseconds(1);
/// How often the thread looks for a fault after that, until the launch has ended.
constexpr timespec kCheckPeriod{.tv_nsec = 20'000'000};
/// The GPU starts waiting blocks of a higher priority first. The driver raises this to its highest priority.
constexpr int kHighestPriority = -100;

}  // namespace

DeliveryThread::DeliveryThread(const GpuContext& gpu, const Descriptor& ring, unsigned char* heap,
                               const std::uint64_t* status, OnFault on_fault)
    : gpu_(gpu.gpu()),
      on_fault_(std::move(on_fault)),
      file_(Mapping::shared(ring, sizeof(delivery::RingFile))),
      call_{&reinterpret_cast<delivery::RingFile*>(file_.data())->queue, heap, status, 0} {
  if (!gpu.has_kernels()) return;
  pin_.emplace(gpu_, reinterpret_cast<std::byte*>(call_.queue), sizeof *call_.queue);
  kernel_.emplace(gpu_, delivery::kernel_image(),
                  std::initializer_list<const char*>{delivery::QueueCall::kKernel});
  thread_ = start_thread([this] { run(); });
  add_pauses(0);
}

std::shared_ptr<void> DeliveryThread::pause() {
  add_pauses(1);
  return {this, [this](void*) { add_pauses(-1); }};
}

void DeliveryThread::pause_until_kernels() {
  add_pauses(1);
  awaits_kernels_ = true;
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
  const cuda::Current current(gpu_);
  const cuda::RelaxedCaptureScope relaxed_capture;
  cuda::Stream stream = nullptr;
  try {
    serve(stream);
  } catch (const Failure& failure) {
    add_pauses(1);
    // Otherwise nothing is lost, and the program's own calls report what is wrong with its context.
    if (delivery::Report::unpack(std::atomic_ref(call_.queue->report).load()).is_running)
      on_fault_(failure.what());
  }
  if (stream == nullptr) return;
  cuda::find_driver()->synchronize_stream(stream);
  cuda::find_driver()->destroy_stream(stream);
}

/// Returns when it is to stop. It makes the stream at the first request, which many ranks never get.
void DeliveryThread::serve(cuda::Stream& stream) {
  const cuda::Driver& driver = cuda::driver();
  Clock::time_point polls_until;
  for (;;) {
    const std::uint32_t launch = std::atomic_ref(call_.queue->requested).load();
    if (is_stopping_) return;
    if (launch != call_.launch) {
      if (stream == nullptr)
        cuda::check(driver.create_stream(&stream, cuda::kNonBlockingStream, kHighestPriority),
                    "create a CUDA stream");
      call_.launch = launch;
      kernel_->launch(call_, {1, delivery::kThreads}, stream);
      polls_until = Clock::now() + kPollingTime;
    } else if (Clock::now() < polls_until) {
      std::this_thread::yield();
    } else {
      const cuda::Result result = stream != nullptr ? driver.query_stream(stream) : cuda::kSuccess;
      if (result != cuda::kNotReady) cuda::check(result, "deliver other ranks' operations to the GPU");
      const timespec* patience = result == cuda::kNotReady ? &kCheckPeriod : nullptr;
      await_futex(call_.queue->requested, launch, patience);
    }
  }
}

}  // namespace farheap::client
