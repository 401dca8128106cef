// Counts the resources that each user holds in the daemon, and enforces the limits for one user and for all
// users together.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>

#include "daemon/base/settings.hpp"

namespace farheap::daemon {

/// An amount of each resource that has a quota.
struct Amounts {
  std::uint64_t gpu_memory = 0;
  std::uint64_t pinned_memory = 0;  ///< All host memory counts, since a GPU or a NIC may pin it.
  std::uint64_t regions = 0;
  std::uint64_t connections = 0;
  std::uint64_t pending_closes = 0;  ///< Descriptors that are being closed; see async_close.hpp.
};

/// A reservation counts against its user until its last copy is destroyed, which may happen on any thread.
using QuotaReservation = std::shared_ptr<void>;

/// Any thread may use this class, and all copies of an object share the same counts.
class Quotas {
 public:
  /// The memory that one user holds.
  struct UserMemory {
    std::uint64_t host_memory = 0;
    std::uint64_t gpu_memory = 0;
    std::map<std::string, std::uint64_t> by_gpu;  ///< `gpu_memory`, split by the GPU's UUID
  };
  /// A copy of the counts and the limits, for the metrics.
  struct Usage {
    std::map<uid_t, UserMemory> users;  ///< only the users that hold memory
    Amounts all;
    Amounts limits_for_each;
    Amounts limits_for_all;
  };

  /// Takes the limits from the settings, the cgroup and vm.max_map_count.
  explicit Quotas(const Settings& settings);
  /// Takes explicit limits, where 0 means no limit.
  Quotas(const Amounts& for_each, const Amounts& for_all);

  /// Reserves `amounts` for a user. If that would exceed a limit, it throws and reserves nothing. `gpu` is
  /// the UUID of the GPU that has the memory.
  QuotaReservation reserve(uid_t uid, const Amounts& amounts, const std::string& gpu = "") const;
  /// Returns a consistent copy of all counts.
  Usage usage() const;

 private:
  struct State;

  std::shared_ptr<State> state_;
};

/// Returns the lowest memory limit of this process's cgroup and its ancestors, if any has one. Tests pass
/// another `root` in place of "/".
std::optional<std::uint64_t> cgroup_memory_limit(const std::filesystem::path& root = "/");

}  // namespace farheap::daemon
