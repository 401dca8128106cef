// The registration of one piece of a rank's memory with the NICs that the rank uses.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "common/cuda/gpu.hpp"
#include "transports/transport.hpp"

namespace farheap::daemon {

/// Says with which NICs a rank's memory is to be registered, or why it is not to be.
struct RegistrationPlan {
  /// These are indexed by rail, and null for the NICs that the rank does not use.
  std::vector<Transport*> transports;
  bool pins = false;  ///< Whether registering pins the pages. RDMA does, and TCP does not.
  std::string no_rma = "the job has one node";
  std::string no_gpudirect;
};

/// Registering and deregistering are slow, so both happen on a set-up thread. The object must be destroyed
/// before its memory is unmapped.
class NicRegistrations {
 public:
  /// Registers the memory with all NICs of the plan, or with none. This does not throw if a NIC refuses,
  /// because the memory can travel in messages instead. `gpu` is null for host memory.
  void open(const RegistrationPlan& plan, std::span<std::byte> memory, const cuda::Gpu* gpu);
  NicRegistrations() = default;
  NicRegistrations(const NicRegistrations&) = delete;
  NicRegistrations& operator=(const NicRegistrations&) = delete;
  ~NicRegistrations() { close(); }

  /// Returns the registration with that NIC, or null if there is none.
  const MemoryRegistration* on(std::size_t rail) const {
    return rail < registrations_.size() ? registrations_[rail].get() : nullptr;
  }
  bool any() const { return !registrations_.empty(); }
  bool pins() const { return pinned_ > 0; }
  /// Says in words how bulk transfers reach the memory, and why.
  const std::string& transfer_mode() const { return transfer_mode_; }

 private:
  void register_memory(const RegistrationPlan& plan, std::span<std::byte> memory);
  void close();

  const cuda::Gpu* gpu_ = nullptr;
  std::vector<std::unique_ptr<MemoryRegistration>> registrations_;  // by rail
  std::uint64_t pinned_ = 0;                                        // bytes of host memory
  std::string transfer_mode_;
};

}  // namespace farheap::daemon
