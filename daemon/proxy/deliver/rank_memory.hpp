// The regions of one local rank as a worker sees them. Every address from a ring or a frame is checked here.
#pragma once

#include <array>
#include <memory>
#include <optional>
#include <unordered_map>
#include <vector>

#include "common/units.hpp"
#include "daemon/memory/chunk.hpp"
#include "daemon/memory/registered.hpp"
#include "daemon/memory/scatter_call.hpp"
#include "daemon/proxy/deliver/gpu_atomic_engine.hpp"

namespace farheap::daemon {

struct GpuQueue;

struct ResolvedAddress {
  std::byte* data;
  bool on_gpu;
  const NicRegistrations* nic_registrations;
};

class RankMemory {
 public:
  using Mark = cuda::CopyStream::Mark;
  using Regions = std::unordered_map<impl::Region, std::shared_ptr<Registered>>;

  RankMemory(Rank rank, BufferPool& pool) : rank_(rank), pool_(pool) {}

  /// Does nothing if it has one.
  void attach_gpu(std::shared_ptr<GpuQueue> gpu_queue);
  /// Replaces the chunks of a heap. `chunks` is sorted by offset.
  void set_chunks(impl::Region heap, std::vector<std::shared_ptr<Chunk>> chunks);

  /// From now on a write throws `WriteRefused` once this word is set.
  void watch_status(std::shared_ptr<const std::uint64_t> status) {
    guard_ = WriteGuard(status.get());
    status_ = std::move(status);
  }
  void ignore_status() { guard_ = {}; }
  /// For those who write to a place by themselves.
  const WriteGuard& guard() const { return guard_; }

  void add_region(impl::Region region, std::shared_ptr<Registered> memory) {
    regions_[region] = std::move(memory);
  }
  /// It also has these regions, which are in host memory and which other ranks of this worker have too.
  void share_regions(std::shared_ptr<const Regions> regions) { shared_regions_ = std::move(regions); }
  bool shares(const Regions& regions) const { return shared_regions_.get() == &regions; }
  /// The GPU may use the memory until the returned mark is reached.
  Mark remove_region(impl::Region region);

  /// Throws unless all of the bytes are in one chunk. The result holds only until the next `set_chunks`.
  ResolvedAddress resolve(impl::Address address, std::uint64_t bytes) const;
  /// Keeps the memory at an address that resolves, whatever becomes of the job.
  std::shared_ptr<void> keep(impl::Address address) const;

  // Copies between a place and host memory, which have happened once their mark is reached.
  Mark read(std::byte* to, const ResolvedAddress& from, std::size_t bytes);
  Mark write(const ResolvedAddress& to, const std::byte* from, std::size_t bytes);
  /// As `Scatterer::write`.
  Mark scatter(std::span<const Value> values, std::uint32_t width, bool are_pinned);
  /// Whether that takes the worker no longer for many values than for a few.
  bool scatters_at_once() const;

  /// These two exist once any place is on a GPU.
  cuda::CopyStream& stream() { return *stream_; }
  GpuAtomicEngine& atomics() { return *atomics_; }
  bool reached(Mark mark) const { return mark == 0 || stream_->reached(mark); }

  /// Starts the GPU work queued since the last call. Throws if the GPU has faulted.
  bool progress(const TimeSlice& slice);
  /// Whether the GPU has done what was started by the end of the last shared turn. Throws if it has faulted.
  bool has_caught_up();
  /// Whether the GPU may still touch a chunk or a buffer.
  bool busy() const { return stream_ != nullptr && !stream_->reached(stream_->tail()); }
  bool has_gpu() const { return stream_ != nullptr; }
  /// Whether it keeps a region only until the GPU has finished with it.
  bool is_removing() const { return !removed_.empty(); }
  /// As `progress`, for a job that is over. Returns whether its memory can go.
  bool drain();

  Rank rank() const { return rank_; }

 private:
  /// The last that starts at or before the address, or null.
  const std::shared_ptr<Chunk>* find_chunk(impl::Address address) const;
  /// Null if it has none of that number.
  const std::shared_ptr<Registered>* find_region(impl::Region region) const;
  ResolvedAddress resolve_registered(impl::Address address, std::uint64_t bytes) const;
  bool drain_gpu();
  void watch_stream();

  Rank rank_;
  BufferPool& pool_;
  std::shared_ptr<const std::uint64_t> status_;
  WriteGuard guard_;
  std::array<std::vector<std::shared_ptr<Chunk>>, 2> heaps_;
  Regions regions_;
  std::shared_ptr<const Regions> shared_regions_;
  std::vector<std::shared_ptr<void>> retiring_;  // replaced, but queued GPU work may still use them
  std::vector<std::pair<Mark, std::shared_ptr<void>>> removed_;  // likewise, until that mark
  std::shared_ptr<GpuQueue> gpu_queue_;
  cuda::CopyStream* stream_ = nullptr;
  std::shared_ptr<GpuAtomicEngine> atomics_;
  // What `drain` waits for. Others may keep the port busy for ever.
  std::optional<GpuAtomicEngine::Serial> last_update_;
  std::optional<Mark> last_copy_;
  Mark end_of_slice_ = 0;
  Clock::time_point next_health_check_;
};

}  // namespace farheap::daemon
