// A rank's own memory as the daemon maps it. Every size that the rank claims is checked against the memory
// itself.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "common/cuda/memory.hpp"
#include "common/mapping.hpp"
#include "daemon/memory/nic_registrations.hpp"

namespace farheap::wire {
class Register;
}

namespace farheap::daemon {

struct OpenGpu;

/// One descriptor that a client has offered, with the size that it claims and the quota that pays for it.
struct Piece {
  Descriptor memory;
  std::uint64_t bytes;
  std::shared_ptr<void> reservation = {};
};

/// Returns the size of a host file. Throws if the file could shrink or lose its huge pages, since its owner
/// could then make the daemon fault.
std::uint64_t size_of_offered_file(const Descriptor& file);

/// Owns the daemon's mapping of one registered region. Mapping and unmapping are slow, so both happen on a
/// set-up thread.
class Registered {
 public:
  /// Maps the memory and registers it with the NICs of the plan. Throws if the request does not match the
  /// memory. `gpu` is null for a host file.
  Registered(const wire::Register& request, const std::vector<Piece>& pieces, std::shared_ptr<OpenGpu> gpu,
             const RegistrationPlan& plan);

  /// Throws for a size that no registration can have.
  static void check_size(std::uint64_t bytes);

  std::byte* data() const { return data_; }
  std::uint64_t bytes() const { return bytes_; }
  bool on_gpu() const { return gpu_ != nullptr; }
  /// The cuIpc handle of memory that the daemon has allocated. It is empty for any other memory.
  const std::string& cuda_ipc() const { return cuda_ipc_; }
  const NicRegistrations& nic_registrations() const { return registrations_; }

 private:
  void map_file(const std::vector<Piece>& pieces, std::uint64_t offset);
  void check_within(std::uint64_t offset, std::uint64_t shared) const;
  // Each of these maps what was shared, sets `data_` to its start, and returns its size.
  std::uint64_t map_pieces(const std::vector<Piece>& pieces);
  std::uint64_t open_ipc(const std::string& handle);
  std::uint64_t create_ipc();

  std::shared_ptr<OpenGpu> gpu_;
  std::uint64_t bytes_;
  std::byte* data_ = nullptr;
  Mapping file_;
  std::optional<cuda::Reservation> pieces_;
  std::optional<cuda::OpenedMemory> opened_;
  std::optional<cuda::PrivateMemory> created_;
  std::string cuda_ipc_;
  NicRegistrations registrations_;
};

}  // namespace farheap::daemon
