// One rank's share of one step in a heap's growth: the memory, its descriptor, and the daemon's view of it.
// A chunk serves a single job, because whoever has seen its descriptor may have kept it.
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

/// Host pages are taken when first touched, so the kernel would accept a size that it can never provide.
void check_fits_in_host(std::uint64_t bytes_each, std::uint64_t ranks);

/// Slow to make, zero and destroy, so all three happen on a set-up thread.
class Chunk {
 public:
  /// Zero-filled host memory, or memory of `gpu` if there is one. Or the rank's own, if it has `offered`
  /// some.
  Chunk(std::uint64_t offset, std::uint64_t bytes, std::shared_ptr<OpenGpu> gpu,
        const RegistrationPlan& plan = {}, Descriptor offered = {});
  /// Makes a region the start of a heap. This one is quick.
  explicit Chunk(const std::shared_ptr<Registered>& region);
  ~Chunk();

  /// Has its host pages go back to the system with it, though ranks may still have them mapped.
  void discard_with_last_use() { is_discarded_ = true; }
  /// Host pages that no GPU has `pinned`, and no NIC, are handed back to the system instead of being written.
  void zero(std::uint64_t offset, std::uint64_t bytes, bool pinned);

  /// Offsets count from the start of the heap.
  std::uint64_t offset() const { return offset_; }
  std::uint64_t bytes() const { return bytes_; }
  bool holds(std::uint64_t offset, std::uint64_t bytes) const {
    return offset >= offset_ && offset - offset_ < bytes_ && bytes <= bytes_ - (offset - offset_);
  }
  std::byte* at(std::uint64_t offset) const { return data_ + (offset - offset_); }

  bool is_adopted() const { return is_adopted_; }
  const Descriptor& descriptor() const { return descriptor_; }
  /// The chunk itself needs no descriptor, so a heap need not cost the daemon one for each.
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
  std::shared_ptr<const NicRegistrations> region_registrations_;  // and with them the region
};

}  // namespace farheap::daemon
