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

/// A rank's address as the daemon has it mapped.
struct ResolvedAddress {
  std::byte* data;
  bool on_gpu;
  const NicRegistrations* nic_registrations;
};

/// Translates addresses, and orders all work on the rank's GPU through one stream. Only the worker's thread
/// uses it.
class RankMemory {
 public:
  /// A point in the GPU's stream. 0 counts as reached, and is what work on host memory returns.
  using Mark = cuda::CopyStream::Mark;
  using Regions = std::unordered_map<impl::Region, std::shared_ptr<Registered>>;

  RankMemory(Rank rank, BufferPool& pool) : rank_(rank), pool_(pool) {}

  /// Gives the rank the queue for its GPU memory. Does nothing if the rank already has one.
  void attach_gpu(std::shared_ptr<GpuQueue> gpu_queue);
  /// Replaces the chunks of a heap. `chunks` is sorted by offset.
  void set_chunks(impl::Region heap, std::vector<std::shared_ptr<Chunk>> chunks);

  /// From now on, a write throws `WriteRefused` if this word is set.
  void watch_status(std::shared_ptr<const std::uint64_t> status) {
    guard_ = WriteGuard(status.get());
    status_ = std::move(status);
  }
  /// Allows writes whatever the status word holds.
  void ignore_status() { guard_ = {}; }
  /// Code that writes to a resolved address by itself must do so through this guard.
  const WriteGuard& guard() const { return guard_; }

  /// Makes registered memory addressable under that number.
  void add_region(impl::Region region, std::shared_ptr<Registered> memory) {
    regions_[region] = std::move(memory);
  }
  /// Also gives the rank these regions, which are in host memory and which other ranks of this worker have
  /// too.
  void share_regions(std::shared_ptr<const Regions> regions) { shared_regions_ = std::move(regions); }
  bool shares(const Regions& regions) const { return shared_regions_.get() == &regions; }
  /// Makes the region's addresses invalid. The GPU may use its memory until the returned mark is reached.
  Mark remove_region(impl::Region region);

  /// Translates an address. Throws unless all of the bytes are in one chunk or one registered region. The
  /// result is valid only until the next `set_chunks`.
  ResolvedAddress resolve(impl::Address address, std::uint64_t bytes) const;
  /// Returns an owner that keeps the memory at a valid address mapped, whatever happens to the job.
  std::shared_ptr<void> keep(impl::Address address) const;

  // These two copy between the rank's memory and a buffer. The copy is done once the returned mark is
  // reached.
  Mark read(std::byte* to, const ResolvedAddress& from, std::size_t bytes);
  Mark write(const ResolvedAddress& to, const std::byte* from, std::size_t bytes);
  /// Writes values to GPU memory as `Scatterer::write` does.
  Mark scatter(std::span<const Value> values, std::uint32_t width, bool are_pinned);
  /// Whether `scatter` has a kernel, and so takes the worker no longer for many values than for a few.
  bool scatters_at_once() const;

  /// The stream and the atomic engine exist only after `attach_gpu`.
  cuda::CopyStream& stream() { return *stream_; }
  GpuAtomicEngine& atomics() { return *atomics_; }
  bool reached(Mark mark) const { return mark == 0 || stream_->reached(mark); }

  /// Starts the GPU work queued since the last call. Throws if the GPU has faulted.
  bool progress(const TimeSlice& slice);
  /// Whether the GPU has finished what was started by the end of the last shared time slice. Throws if it has
  /// faulted.
  bool has_caught_up();
  /// Whether the GPU may still touch a chunk or a buffer.
  bool busy() const { return stream_ != nullptr && !stream_->reached(stream_->tail()); }
  bool has_gpu() const { return stream_ != nullptr; }
  /// Whether a removed region is being kept until the GPU has finished with it.
  bool is_removing() const { return !removed_.empty(); }
  /// Call this instead of `progress` once the job is over. Returns whether the memory can be released.
  bool drain();

  Rank rank() const { return rank_; }

 private:
  /// Returns the last chunk that starts at or before the address, or null.
  const std::shared_ptr<Chunk>* find_chunk(impl::Address address) const;
  /// Returns null if the rank has no region of that number.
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
  // What `drain` waits for. It cannot wait for an empty stream, because other jobs may keep the queue busy
  // for ever.
  std::optional<GpuAtomicEngine::Serial> last_update_;
  std::optional<Mark> last_copy_;
  Mark end_of_slice_ = 0;
  Clock::time_point next_health_check_;
};

}  // namespace farheap::daemon
