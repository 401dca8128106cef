// One rank's share of one step in a heap's growth: the memory, its descriptor, and the daemon's mapping of
// it. A chunk serves a single job, because any process that has seen its descriptor may have kept it.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "common/cuda/memory.hpp"
#include "common/mapping.hpp"
#include "daemon/memory/nic_registrations.hpp"

namespace farheap::daemon {

struct OpenGpu;
class Registered;

/// Throws if the host has too little memory and swap for `ranks` chunks of that size. Host pages are taken
/// when they are first touched, so the kernel itself would accept a size that it can never provide.
void check_fits_in_host(std::uint64_t bytes_each, std::uint64_t ranks);

/// A chunk is slow to make, zero and destroy, so all three happen on a set-up thread.
class Chunk {
 public:
  /// Allocates zero-filled memory on `gpu`, or on the host if that is null. If the rank has `offered` its own
  /// memory, the chunk adopts that instead. The memory is registered with the NICs of the plan.
  Chunk(std::uint64_t offset, std::uint64_t bytes, std::shared_ptr<OpenGpu> gpu,
        const RegistrationPlan& plan = {}, Descriptor offered = {});
  /// Presents a registered region as the start of a heap. This constructor is quick.
  explicit Chunk(const std::shared_ptr<Registered>& region);
  ~Chunk();

  /// Makes the destructor return the host pages to the system, even if ranks still have them mapped.
  void discard_with_last_use() { is_discarded_ = true; }
  /// Zeroes a range. Whole host pages are returned to the system instead of being written, unless a GPU has
  /// them `pinned` or a NIC has pinned them. GPU memory is zero only after `finish_zeroing`.
  void start_zeroing(std::uint64_t offset, std::uint64_t bytes, bool pinned);
  void finish_zeroing();

  /// This and all other offsets count from the start of the heap.
  std::uint64_t offset() const { return offset_; }
  std::uint64_t bytes() const { return bytes_; }
  bool holds(std::uint64_t offset, std::uint64_t bytes) const {
    return offset >= offset_ && offset - offset_ < bytes_ && bytes <= bytes_ - (offset - offset_);
  }
  std::byte* at(std::uint64_t offset) const { return data_ + (offset - offset_); }

  bool is_adopted() const { return is_adopted_; }
  const Descriptor& descriptor() const { return descriptor_; }
  /// Takes the descriptor out. The chunk works without it, so the daemon need not keep one open for each
  /// chunk.
  Descriptor take_descriptor() { return std::move(descriptor_); }
  const NicRegistrations& nic_registrations() const {
    return region_registrations_ ? *region_registrations_ : registrations_;
  }

 private:
  std::uint64_t offset_;
  std::uint64_t bytes_;
  std::shared_ptr<OpenGpu> gpu_;
  bool is_adopted_;
  bool is_discarded_ = false;
  Descriptor descriptor_;
  Mapping host_view_;
  std::optional<cuda::Reservation> gpu_view_;
  std::byte* data_ = nullptr;
  NicRegistrations registrations_;
  std::shared_ptr<const NicRegistrations> region_registrations_;  // It keeps the region alive too.
};

}  // namespace farheap::daemon
