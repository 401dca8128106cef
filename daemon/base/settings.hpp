// The daemon's settings. One schema gives each a flag, a key in the settings file and a variable.
#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "common/units.hpp"
#include "daemon/base/log.hpp"

namespace farheap::daemon {

enum class Progress { adaptive, polling, blocking };

std::string_view name_of(Progress progress);

/// How bulk data crosses the network.
enum class Bulk { automatic, rma, messages };
enum class Scatter { automatic, kernel, writes };
/// The links over which GPUs may map each other's memory. Each level includes those before it.
enum class GpuPeers { none, nvlink, pcie_switch, all };

struct PortRange {
  std::uint16_t first = 0;  ///< 0 for any port
  std::uint16_t last = 0;
};

struct Settings {
  /// A setting as it was written, and where.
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
  std::string transport;
  std::string ucx_library;
  std::string libfabric_library;
  std::string interface;
  PortRange data_ports;
  Bulk bulk{};
  bool gpudirect = false;
  std::string gpu_nics;
  std::string topology_file;
  Progress progress{};
  Duration poll_period{};
  std::uint64_t workers = 0;
  std::optional<std::uint64_t> tcp_threads;  ///< empty leaves it to the number of CPUs
  Duration heartbeat_limit{};
  Duration restart_grace{};
  std::uint64_t max_heap = 0;
  // Quotas, of which 0 is none.
  std::uint64_t user_gpu_memory = 0;
  std::uint64_t user_pinned_memory = 0;
  std::uint64_t user_regions = 0;
  std::uint64_t user_connections = 0;
  std::uint64_t total_pinned_memory = 0;  ///< 0 leaves it to the cgroup's limit
  Duration gpu_linger{};
  Duration idle_exit{};
  GpuPeers gpu_peers{};
  Scatter scatter{};
  bool foreign_ipc = false;
  std::string metrics;
  log::Level log{};
  log::Format log_format{};

  std::map<std::string_view, Choice> choices;  ///< by key

  // What the library tells an own daemon besides.
  std::string cluster_secret;  ///< from which the CA of mutual TLS is derived
  std::string registry_route;  ///< where to dial the registry, if not at the address by which it is known

  bool uses_tls() const { return !tls_dir.empty() || !cluster_secret.empty(); }
};

struct Setting {
  std::string_view key;
  std::string_view placeholder;  ///< empty for a switch
  std::string_view initial;      ///< empty if the default is worked out, as `help` says
  std::string_view help;
  void (*assign)(Settings&, std::string_view);

  std::string flag() const;
  std::string variable() const;
};

std::span<const Setting> schema();

/// Flags win over variables, variables over the file, and the file over defaults. `flags` is by key, and
/// `file` may be empty. An error names the setting and where its value came from.
Settings load_settings(const std::map<std::string, std::string>& flags, const std::string& file);

}  // namespace farheap::daemon
