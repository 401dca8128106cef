// The registration of one piece of a rank's memory with the NICs that the rank uses.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "common/cuda/gpu.hpp"
#include "transports/transport.hpp"

namespace farheap::daemon {

/// Where a rank's memory is to be registered.
struct RegistrationPlan {
  std::vector<Transport*> transports;  ///< by rail; null for a NIC that the rank does not use
  bool pins = false;                   ///< as NICs do, and TCP does not
  std::string no_rma = "the job has one node";
  std::string no_gpudirect;
};

/// Slow to make and destroy, so both happen on a set-up thread. It must go before its memory does.
class NicRegistrations {
 public:
  /// Memory that cannot be registered travels in messages, so this does not throw. `gpu` is null for host
  /// memory.
  void open(const RegistrationPlan& plan, std::span<std::byte> memory, const cuda::Gpu* gpu);
  NicRegistrations() = default;
  NicRegistrations(const NicRegistrations&) = delete;
  NicRegistrations& operator=(const NicRegistrations&) = delete;
  ~NicRegistrations() { close(); }

  const MemoryRegistration* on(std::size_t rail) const {
    return rail < registrations_.size() ? registrations_[rail].get() : nullptr;
  }
  bool any() const { return !registrations_.empty(); }
  bool pins() const { return pinned_ > 0; }
  /// How long transfers reach the memory, and why.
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
