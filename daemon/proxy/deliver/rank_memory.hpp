// The regions of one local rank as a worker sees them. Every address from a ring or a frame is checked here.
#pragma once

#include <array>
#include <memory>
#include <unordered_map>
#include <vector>

#include "common/units.hpp"
#include "daemon/memory/chunk.hpp"
#include "daemon/memory/registered.hpp"
#include "daemon/proxy/deliver/gpu_delivery.hpp"
#include "daemon/proxy/link/time_slice.hpp"

namespace farheap::daemon {

/// A rank's address as the daemon has it mapped.
struct ResolvedAddress {
  std::byte* data;
  bool on_gpu;
  const NicRegistrations* nic_registrations;
  std::uint64_t heap_offset = GpuOp::kOutsideHeap;
};

/// Translates addresses, and hands all work on the rank's GPU to a `GpuDelivery`. Only the worker's thread
/// uses it.
class RankMemory {
 public:
  /// A point in the GPU's work. 0 counts as reached, and is what work on host memory returns.
  using Mark = GpuDelivery::Mark;
  using Regions = std::unordered_map<impl::Region, std::shared_ptr<Registered>>;

  RankMemory(Rank rank, BufferPool& pool) : rank_(rank), pool_(pool) {}

  /// Gives the rank the queue for its GPU memory. Does nothing if the rank already has one.
  void attach_gpu(const std::shared_ptr<GpuQueue>& gpu_queue);
  /// Lets the rank's own kernel deliver to its GPU heap. The rank must have a queue.
  void attach_kernel(std::shared_ptr<delivery::Queue> queue) { gpu_->attach_rank(std::move(queue)); }
  /// Replaces the chunks of a heap. `chunks` is sorted by offset.
  void set_chunks(impl::Region heap, std::vector<std::shared_ptr<Chunk>> chunks);

  /// From now on, a write throws `WriteRefused` if this word is set.
  void watch_status(std::shared_ptr<const std::uint64_t> status) {
    owner_.guard = WriteGuard(status.get());
    status_ = std::move(status);
  }
  /// Allows writes whatever the status word holds.
  void ignore_status() { owner_.guard = {}; }
  /// Code that writes to a resolved address by itself must do so through this guard.
  const WriteGuard& guard() const { return owner_.guard; }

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
  /// Applies an atomic to an aligned word in GPU memory, after all earlier writes. Unless `result` is null,
  /// it gets the old value in 8 bytes.
  Mark update_on_gpu(const ResolvedAddress& word, std::size_t bytes, Operator op, frame::Operands operands,
                     std::byte* result);
  /// Returns whether kernels may apply atomics to the GPU heap by themselves, once `tail` is reached.
  bool try_share_atomics() { return gpu_ && gpu_->try_share_atomics(); }
  /// The mark of the last work that the GPU has been given.
  Mark tail() const { return last_mark_; }
  /// Orders later work on the GPU after all earlier work, which may otherwise change places with it.
  void fence() {
    if (busy()) gpu_->fence();
  }
  /// Makes what NICs have finished writing into the rank's GPU visible before any later write.
  void flush_nic_writes() const { gpu_->flush_nic_writes(); }

  /// Whether the GPU has finished with the work up to the mark.
  bool reached(Mark mark) const { return mark == 0 || gpu_->reached(mark); }
  /// Whether that work has taken effect. Throws if some of it has been left out.
  bool is_done(Mark mark) const {
    if (mark == 0) return true;
    if (!gpu_->reached(mark)) return false;
    if (owner_.failure) throw Failure(*owner_.failure);
    if (owner_.has_lost_write) throw WriteRefused();
    return true;
  }

  /// Brings `reached` up to date. Returns whether the GPU has finished anything.
  bool collect() { return gpu_ && gpu_->collect(); }
  /// Starts the GPU work queued since the last call. Throws if the GPU has faulted.
  bool progress(const TimeSlice& slice);
  /// Whether the GPU has finished what was queued by the end of the last shared time slice. Throws if it has
  /// faulted.
  bool has_caught_up();
  /// Whether the GPU may still touch a chunk or a buffer.
  bool busy() const { return !reached(last_mark_); }
  bool has_gpu() const { return gpu_ != nullptr; }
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
  Mark submit(const ResolvedAddress& place, Access access, const std::byte* host, std::size_t bytes,
              Operator op = Operator::none, frame::Operands operands = {});
  bool drain_gpu();

  Rank rank_;
  BufferPool& pool_;
  std::shared_ptr<const std::uint64_t> status_;
  GpuOpOwner owner_;
  std::array<std::vector<std::shared_ptr<Chunk>>, 2> heaps_;
  Regions regions_;
  std::shared_ptr<const Regions> shared_regions_;
  /// Memory that has been removed or replaced, and that the GPU may use until that mark.
  std::vector<std::pair<Mark, std::shared_ptr<void>>> removed_;
  std::shared_ptr<GpuDelivery> gpu_;
  Mark last_mark_ = 0;  // of this rank's work. Other jobs may keep the GPU's queue busy for ever.
  Mark end_of_slice_ = 0;
};

}  // namespace farheap::daemon
