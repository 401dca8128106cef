#include "client/src/gpu/copy_queue.hpp"

#include <algorithm>

#include "client/src/gpu/copy_launch.hpp"

namespace farheap::client {

void CopyQueue::copy(void* to, const void* from, std::size_t bytes, bool from_gpu) {
  const std::scoped_lock lock(mutex_);
  const cuda::RelaxedCaptureScope relaxed_capture;
  queue_copy(to, from, bytes, from_gpu);
  stream_.synchronize();
}

void CopyQueue::queue_copy(void* to, const void* from, std::size_t bytes, bool from_gpu) {
  // `write` stores a single word with a stream operation, which works only where this GPU can address it.
  if (from_gpu || (bytes <= sizeof(std::uint64_t) && !gpu_.can_address(to))) {
    stream_.copy(to, from, bytes);
  } else {
    stream_.write(to, from, bytes);
  }
}

/// Within one GPU the driver launches a kernel for each copy, so the library's kernels wait for nothing that
/// the driver's would not. All other copies are left to the copy engines, which work while the GPU is full.
void CopyQueue::start(std::span<const GpuCopy> copies) {
  const std::scoped_lock lock(mutex_);
  const cuda::RelaxedCaptureScope relaxed_capture;
  ++started_;
  within_gpu_.clear();
  for (const auto& [rows, is_within_gpu] : copies) {
    const farheap_transfer& one = rows.first;
    if (kernels_ && is_within_gpu) {
      within_gpu_.push_back(one);
    } else {
      queue_copy(one.to, one.from, one.bytes, cuda::is_device_memory(one.from));
    }
  }
  for (std::span rest(within_gpu_); !rest.empty();) {
    const std::size_t count = std::min(rest.size(), BatchCall::kMostCopies);
    queue_within_gpu(rest.first(count));
    rest = rest.subspan(count);
  }
}

void CopyQueue::queue_within_gpu(std::span<const farheap_transfer> copies) {
  if (copies.size() == 1) {
    const auto [call, shape] = plan_copy({copies.front(), 1}, true);
    stream_.launch(*kernels_, call, shape);
  } else {
    const auto [call, shape] = plan_batch(copies);
    stream_.launch(*kernels_, call, shape);
  }
}

bool CopyQueue::try_start_rows(const GpuCopy& copy) {
  const std::scoped_lock lock(mutex_);
  const cuda::RelaxedCaptureScope relaxed_capture;
  ++started_;
  if (!kernels_ || !copy.is_within_gpu) return try_queue_pitched(copy.rows);
  const auto [call, shape] = plan_copy(copy.rows, true);
  stream_.launch(*kernels_, call, shape);
  return true;
}

/// The driver takes only rows that rise without overlapping, and refuses those that leave their allocation.
bool CopyQueue::try_queue_pitched(const farheap_strided& rows) {
  const auto width = static_cast<std::ptrdiff_t>(rows.first.bytes);
  if (rows.to_stride < width || rows.from_stride < width) return false;
  const auto side = [](const void* first, std::ptrdiff_t stride) {
    return cuda::Rows::Side{
        .memory_type = cuda::is_device_memory(first) ? cuda::kDeviceMemory : cuda::kHostMemory,
        .host = first,
        .device = const_cast<void*>(first),
        .pitch = static_cast<std::size_t>(stride)};
  };
  const cuda::Rows pitched{side(rows.first.from, rows.from_stride), side(rows.first.to, rows.to_stride),
                           rows.first.bytes, rows.count};
  const cuda::Current current(gpu_);
  const cuda::Result result = cuda::driver().copy_rows(&pitched, stream_.handle());
  if (result == cuda::kInvalidValue) return false;
  cuda::check(result, "copy rows of GPU memory");
  return true;
}

void CopyQueue::complete() {
  if (completed_ == started_) return;
  const std::scoped_lock lock(mutex_);
  const cuda::RelaxedCaptureScope relaxed_capture;
  stream_.synchronize();
  completed_ = started_.load();
}

/// An event is recorded only when somebody asks, so a copy that ends with a quiet does not pay for one. It
/// never waits for the mutex, whose holder may be waiting for the GPU.
bool CopyQueue::has_completed(std::uint64_t count) {
  if (completed_ >= count) return true;
  const std::unique_lock lock(mutex_, std::try_to_lock);
  if (!lock) return false;
  const cuda::Current current(gpu_);
  const cuda::RelaxedCaptureScope relaxed_capture;
  if (before_event_ <= completed_) record_event();
  const cuda::Result result = cuda::driver().query_event(event_.get());
  if (result == cuda::kNotReady) return false;
  cuda::check(result, "complete GPU copies");
  completed_ = before_event_;
  return completed_ >= count;
}

void CopyQueue::record_event() {
  if (!event_) {
    cuda::Event event = nullptr;
    cuda::check(cuda::driver().create_event(&event, cuda::kEventWithoutTiming), "create a CUDA event");
    event_ = {event, cuda::driver().destroy_event};
  }
  cuda::check(cuda::driver().record_event(event_.get(), stream_.handle()), "track GPU copies");
  before_event_ = started_;
}

}  // namespace farheap::client
