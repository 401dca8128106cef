// The daemon's settings. One schema gives each setting a flag, a key in the settings file and an environment
// variable.
#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "common/units.hpp"
#include "daemon/base/log.hpp"

namespace farheap::daemon {

/// Whether an idle worker spins for a while, spins always, or sleeps at once.
enum class Progress { adaptive, polling, blocking };

/// Returns the word for `progress` that the settings use.
std::string_view name_of(Progress progress);

/// How bulk data crosses the network.
enum class Bulk { automatic, rma, messages };
/// How many single values are written to GPU memory: by a kernel, or by one write each.
enum class Scatter { automatic, kernel, writes };
/// The links over which GPUs may map each other's memory. Each level includes those before it.
enum class GpuPeers { none, nvlink, pcie_switch, all };

/// An inclusive range of TCP ports.
struct PortRange {
  std::uint16_t first = 0;  ///< 0 means any port.
  std::uint16_t last = 0;
};

/// The parsed value of every setting. The schema in settings.cpp describes each one.
struct Settings {
  /// A setting's value as the user wrote it, and where it came from.
  struct Choice {
    std::string text;
    std::string origin;
  };

  std::string socket;
  std::string node;
  std::string listen;
  std::string advertise;
  std::string registry;
  std::string tls_dir;
  std::string etcd_tls_dir;
  std::string secret_file;
  bool insecure = false;
  bool seal_data = false;
  std::string transport;
  std::string ucx_library;
  std::string libfabric_library;
  std::string interface;
  Duration link_wait{};
  PortRange data_ports;
  Bulk bulk{};
  bool gpudirect = false;
  std::string gpu_nics;
  std::string topology_file;
  Progress progress{};
  Duration poll_period{};
  std::uint64_t workers = 0;
  std::optional<std::uint64_t> tcp_threads;  ///< If it is empty, the number of CPUs decides.
  Duration heartbeat_limit{};
  Duration restart_grace{};
  std::uint64_t max_heap = 0;
  // These are the quotas. A value of 0 means no limit.
  std::uint64_t user_gpu_memory = 0;
  std::uint64_t user_pinned_memory = 0;
  std::uint64_t user_regions = 0;
  std::uint64_t user_connections = 0;
  std::uint64_t total_pinned_memory = 0;  ///< With 0, only the cgroup's limit applies.
  Duration gpu_linger{};
  Duration idle_exit{};
  GpuPeers gpu_peers{};
  Scatter scatter{};
  bool foreign_ipc = false;
  std::string metrics;
  log::Level log{};
  log::Format log_format{};

  std::map<std::string_view, Choice> choices;  ///< by key

  // The client library passes these two to a daemon that it starts automatically.
  std::string cluster_secret;  ///< The CA for mutual TLS is derived from it.
  std::string registry_route;  ///< Where to connect to the registry, if not at its own address.

  bool uses_tls() const { return !tls_dir.empty() || !cluster_secret.empty(); }
};

/// One entry of the schema.
struct Setting {
  std::string_view key;
  std::string_view placeholder;  ///< It is empty for a flag that takes no value.
  std::string_view initial;      ///< It is empty if the default is computed, as `help` explains.
  std::string_view help;
  /// Parses a value into the settings, and throws if it is invalid.
  void (*assign)(Settings&, std::string_view);

  /// Returns the command-line flag, like "--max-heap".
  std::string flag() const;
  /// Returns the environment variable, like "FARHEAP_MAX_HEAP".
  std::string variable() const;
};

/// Returns all settings, in the order in which the help lists them.
std::span<const Setting> schema();

/// Combines all sources of settings. Flags override variables, variables override the file, and the file
/// overrides the defaults. `flags` is indexed by key, and `file` may be empty. An error names the setting and
/// where its value came from.
Settings load_settings(const std::map<std::string, std::string>& flags, const std::string& file);

}  // namespace farheap::daemon
