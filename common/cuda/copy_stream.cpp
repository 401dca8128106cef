#include "common/cuda/copy_stream.hpp"

#include <algorithm>
#include <atomic>
#include <cstring>

#include "common/units.hpp"

namespace farheap::cuda {
namespace {

/// Longer plain copies use a copy engine. The driver's own threshold is 24 KiB; this leaves it room to move.
constexpr std::size_t kLongestSmallCopy = 64 * kKiB;

template <class Word>
Word load(const void* bytes) {
  Word word = 0;
  std::memcpy(&word, bytes, sizeof word);
  return word;
}

}  // namespace

CopyStream::CopyStream(const Gpu& gpu)
    : gpu_(gpu), progress_(Mapping::anonymous(4 * kKiB)), pin_(gpu, progress_.data(), progress_.size()) {
  const Current current(gpu_);
  check(driver().create_stream(&stream_, kNonBlockingStream, 0), "create a CUDA stream");
}

CopyStream::~CopyStream() {
  const Current current(gpu_);
  find_driver()->synchronize_stream(stream_);
  find_driver()->destroy_stream(stream_);
}

void CopyStream::write(void* device, const void* host, std::size_t bytes) {
  const Current current(gpu_);
  unflushed_ = true;
  if (try_write_word(device, host, bytes)) return;
  if (bytes < 2 || bytes > kLongestSmallCopy) {
    // A lone byte has no quick form: rewriting its word could undo a neighbour's store.
    if (bytes < 2) note_computing();
    check_write(driver().copy(device, host, bytes, stream_));
  } else {
    auto* to = static_cast<std::byte*>(device);
    const auto* from = static_cast<const std::byte*>(host);
    write_two_rows(to, from, bytes / 2);
    if (bytes % 2 != 0) write_two_rows(to + bytes - 2, from + bytes - 2, 1);
  }
}

/// The driver refuses this form for managed memory and for that of memory pools.
bool CopyStream::try_write_word(void* device, const void* host, std::size_t bytes) {
  if ((bytes != 8 && bytes != 4) || (reinterpret_cast<std::uintptr_t>(device) & (bytes - 1)) != 0)
    return false;
  leave_compute_channel(device);
  const Result result = bytes == 8 ? driver().write64(stream_, device, load<std::uint64_t>(host), 0)
                                   : driver().write32(stream_, device, load<std::uint32_t>(host), 0);
  if (result == kInvalidValue) return false;
  check_write(result);
  return true;
}

void CopyStream::check_write(Result result) {
  check(result, "write GPU memory");
  last_write_ = tail();
}

void CopyStream::note_computing() {
  unflushed_ = true;
  computes_until_ = tail();
}

/// It stays on the channel while the compute engine has work of ours. What follows then shares that work's
/// time slice, instead of needing another.
void CopyStream::leave_compute_channel(const void* device_word) {
  if (!computes_until_ || !reached(*computes_until_)) return;
  copy(progress_.data() + progress_.size() / 2, device_word, sizeof(std::uint32_t));
  computes_until_.reset();
}

void CopyStream::write_two_rows(std::byte* device, const std::byte* host, std::size_t row_bytes) {
  const Rows rows{.from = {.memory_type = kHostMemory, .host = host, .pitch = row_bytes},
                  .to = {.memory_type = kDeviceMemory, .device = device, .pitch = row_bytes},
                  .width = row_bytes,
                  .height = 2};
  check_write(driver().copy_rows(&rows, stream_));
}

void CopyStream::copy(void* to, const void* device, std::size_t bytes) {
  const Current current(gpu_);
  unflushed_ = true;
  check(driver().copy(to, device, bytes, stream_), "read GPU memory");
}

void CopyStream::read(ReadBatch& batch) {
  if (batch.count == 1) return copy(batch.to[0], batch.from[0], batch.bytes[0]);
  const Current current(gpu_);
  unflushed_ = true;
  const CopyAttributes attributes;
  std::size_t first_copy = 0;
  std::size_t failed_copy = 0;
  check(driver().copy_batch(batch.to.data(), batch.from.data(), batch.bytes.data(), batch.count, &attributes,
                            &first_copy, 1, &failed_copy, stream_),
        "read GPU memory");
}

void CopyStream::zero(void* device, std::size_t bytes) {
  const Current current(gpu_);
  note_computing();
  check(driver().fill(device, 0, bytes, stream_), "zero GPU memory");
}

void CopyStream::flush_nic_writes() const {
  if (orders_nic_writes_) return;
  const Current current(gpu_);
  check(driver().flush_rdma_writes(kCurrentContext, kToAllDevices), "make a NIC's writes visible");
}

void CopyStream::flush() {
  if (!unflushed_) return;
  const Current current(gpu_);
  check(driver().write64(stream_, progress_.data(), flushed_ + 1, 0), "track GPU copies");
  ++flushed_;
  unflushed_ = false;
}

void CopyStream::check_tracking() const {
  const Current current(gpu_);
  if (gpu_.attribute(kHas64BitOperations) != 0 ||
      driver().write64(stream_, progress_.data(), flushed_, 0) == kSuccess)
    return;
  throw Failure(Code::unavailable, gpu_.uuid(),
                " has no 64-bit memory operations on streams, which farheap needs; ",
                "use another GPU, or host memory");
}

bool CopyStream::reached(Mark mark) const {
  // Pairs with the system-wide barrier that the GPU runs before the write queued by `flush`.
  return std::atomic_ref(*reinterpret_cast<Mark*>(progress_.data())).load(std::memory_order_acquire) >= mark;
}

void CopyStream::check_health() const {
  const Current current(gpu_);
  const Result result = driver().query_stream(stream_);
  if (result != kNotReady) check(result, "complete GPU copies");
}

std::optional<Result> CopyStream::find_sticky_error() const {
  const Current current(gpu_);
  const Result result = driver().query_stream(stream_);
  return std::ranges::count(kStickyErrors, result) > 0 ? std::optional(result) : std::nullopt;
}

void CopyStream::synchronize() {
  const Current current(gpu_);
  check(driver().synchronize_stream(stream_), "complete GPU copies");
  if (computes_until_) computes_until_ = 0;
}

}  // namespace farheap::cuda
