// What each user holds of the daemon, against the limits for one user and for all. Any thread may use it.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>

#include "daemon/base/settings.hpp"

namespace farheap::daemon {

struct Amounts {
  std::uint64_t gpu_memory = 0;
  std::uint64_t pinned_memory = 0;  ///< any host memory: a GPU or a NIC may pin it, and a peer may touch it
  std::uint64_t regions = 0;
  std::uint64_t connections = 0;
  std::uint64_t pending_closes = 0;  ///< descriptors that may never close; see disposal.hpp
};

/// Counts against its user until its last copy is gone.
using QuotaReservation = std::shared_ptr<void>;

/// Copies share their counts.
class Quotas {
 public:
  struct UserMemory {
    std::uint64_t host_memory = 0;
    std::uint64_t gpu_memory = 0;
    std::map<std::string, std::uint64_t> by_gpu;  ///< the same, by UUID
  };
  struct Usage {
    std::map<uid_t, UserMemory> users;  ///< those that hold memory
    Amounts all;
    Amounts limits_for_each;
    Amounts limits_for_all;
  };

  explicit Quotas(const Settings& settings);
  /// A limit of 0 is none.
  Quotas(const Amounts& for_each, const Amounts& for_all);

  /// Throws, and charges nothing, if that would pass a limit. `gpu` is the UUID of the GPU that has the
  /// memory.
  QuotaReservation reserve(uid_t uid, const Amounts& amounts, const std::string& gpu = "") const;
  Usage usage() const;

 private:
  struct State;

  std::shared_ptr<State> state_;
};

/// The lowest memory limit of this process's cgroup and those above it. `root` stands for "/".
std::optional<std::uint64_t> cgroup_memory_limit(const std::filesystem::path& root = "/");

}  // namespace farheap::daemon
