#include "daemon/base/settings.hpp"

#include <algorithm>
#include <array>
#include <cctype>

#include "common/environment.hpp"
#include "common/failure.hpp"
#include "daemon/base/etcd_address.hpp"
#include "daemon/base/host_port.hpp"
#include "daemon/base/settings_file.hpp"
#include "proto/limits.hpp"

namespace farheap::daemon {
namespace {

using namespace std::chrono_literals;
using Text = std::string_view;

constexpr std::array<Text, 3> kProgressNames{"adaptive", "polling", "blocking"};
constexpr std::array<Text, 4> kLevelNames{"debug", "info", "warning", "error"};
constexpr std::array<Text, 2> kFormatNames{"text", "json"};
constexpr std::array<Text, 3> kTransportNames{"auto", "ucx", "libfabric"};
constexpr std::array<Text, 3> kBulkNames{"auto", "rma", "messages"};
constexpr std::array<Text, 3> kScatterNames{"auto", "kernel", "writes"};
constexpr std::array<Text, 4> kGpuPeerNames{"none", "nvlink", "switch", "all"};
constexpr std::array<Text, 8> kTruthNames{"false", "true", "0", "1", "no", "yes", "off", "on"};

std::size_t choose(Text text, std::span<const Text> names) {
  const auto found = std::find(names.begin(), names.end(), text);
  if (found != names.end()) return static_cast<std::size_t>(found - names.begin());
  std::string known;
  for (const Text name : names) known += cat(known.empty() ? "" : ", ", name);
  throw Failure(Code::invalid_argument, quote(text), " is not one of ", known);
}

/// In `kTruthNames` the words for false and true alternate.
bool parse_bool(Text text) { return choose(text, kTruthNames) % 2 == 1; }

/// Settings files may also say true, which is the default level, or false.
GpuPeers gpu_peer_level(Text text) {
  if (std::ranges::count(kTruthNames, text) == 0) return static_cast<GpuPeers>(choose(text, kGpuPeerNames));
  return parse_bool(text) ? GpuPeers::pcie_switch : GpuPeers::none;
}

Duration duration_within(Text text, Duration least, Duration most) {
  const Duration duration = parse_duration(text);
  if (duration < least || duration > most) {
    throw Failure(Code::invalid_argument, quote(text), " is not from ", format_duration(least), " to ",
                  format_duration(most));
  }
  return duration;
}

std::string printable_text(Text text) {
  if (text.empty() || text.size() > 4096 || printable(text) != text) {
    throw Failure(Code::invalid_argument, quote(text), " is not 1 to 4096 bytes of printable text");
  }
  return std::string(text);
}

std::string node_name(Text text) {
  const auto allowed = [](unsigned char c) {
    return std::isalnum(c) != 0 || c == '-' || c == '_' || c == '.';
  };
  if (text.empty() || text.size() > kMaxNameBytes || !std::all_of(text.begin(), text.end(), allowed)) {
    throw Failure(Code::invalid_argument, quote(text), " is not 1 to ", kMaxNameBytes,
                  " letters, digits, dots, dashes and underscores");
  }
  return std::string(text);
}

std::uint64_t heap_limit(Text text) {
  const std::uint64_t bytes = parse_size(text);
  if (bytes < 2 * kChunkStep || bytes > kMaxHeapBytes) {
    throw Failure(Code::invalid_argument, quote(text), " is not from 4 MiB to 16 TiB");
  }
  return round_up(bytes, kChunkStep);
}

PortRange port_range(Text text) {
  const std::size_t dash = text.find('-');
  const auto port = [](Text part) { return static_cast<std::uint16_t>(parse_count(part, 1, 65535)); };
  if (dash == Text::npos)
    throw Failure(Code::invalid_argument, quote(text), " is not FIRST-LAST, like 7481-7580");
  const PortRange range{port(text.substr(0, dash)), port(text.substr(dash + 1))};
  if (range.first > range.last) throw Failure(Code::invalid_argument, quote(text), " ends before it begins");
  return range;
}

/// Port 0 stands for the one on which the daemon listens.
std::string advertised_address(Text text) {
  const HostPort address = HostPort::parse_host(text);
  if (address.is_wildcard()) {
    throw Failure(Code::invalid_argument, quote(text),
                  " leads nowhere; name the address by which peers come");
  }
  return address.text();
}

std::string registry_address(Text text) {
  return EtcdAddress::is_url(text) ? EtcdAddress::parse(text).text() : HostPort::parse(text).text();
}

constexpr std::array<Setting, 40> kSchema{{
    {"socket", "PATH", "",
     "The Unix socket on which clients attach. A leading @ names an abstract socket. Default: farheap.sock "
     "in /run/farheap for root, and otherwise in $XDG_RUNTIME_DIR/farheap or /tmp/farheap-UID",
     [](Settings& s, Text text) { s.socket = printable_text(text); }},
    {"node", "NAME", "", "This node's name, which must be unique in its cluster. Default: the host name",
     [](Settings& s, Text text) { s.node = node_name(text); }},
    {"listen", "ADDR", "",
     "The HOST:PORT on which the daemon listens for other daemons. Port 0 picks a free port. Default: open "
     "no port",
     [](Settings& s, Text text) { s.listen = HostPort::parse(text).text(); }},
    {"advertise", "ADDR", "",
     "The HOST or HOST:PORT at which other daemons reach this one. It is required if listen is 0.0.0.0 or "
     "[::]. "
     "Default: the listen address",
     [](Settings& s, Text text) { s.advertise = advertised_address(text); }},
    {"registry", "ADDR", "",
     "The registry, where the ranks of a job find each other. It is a daemon's HOST:PORT, or "
     "etcd://HOST:PORT[,HOST:PORT...][/PREFIX]. Default: this daemon",
     [](Settings& s, Text text) { s.registry = registry_address(text); }},
    {"tls_dir", "PATH", "",
     "A directory with ca.crt, tls.crt and tls.key for mutual TLS between daemons, as `farheap certs` makes "
     "it. The daemon picks up changed files without a restart. Default: no TLS",
     [](Settings& s, Text text) { s.tls_dir = printable_text(text); }},
    {"etcd_tls_dir", "PATH", "",
     "A directory with the ca.crt of etcd, and with tls.crt and tls.key if etcd asks for a client "
     "certificate. Default: no TLS",
     [](Settings& s, Text text) { s.etcd_tls_dir = printable_text(text); }},
    {"secret_file", "PATH", "",
     "A file with a secret that authenticates daemons to each other. It must be the same on every node. "
     "Default: none with TLS. Without TLS, a secret is created beside the default socket, which suits one "
     "user's daemons on one machine",
     [](Settings& s, Text text) { s.secret_file = printable_text(text); }},
    {"insecure", "", "false", "Allows the daemon to listen beyond loopback without TLS",
     [](Settings& s, Text text) { s.insecure = parse_bool(text); }},
    {"seal_data", "true|false", "true",
     "Whether a daemon that uses TLS also encrypts and authenticates the data that it sends over TCP. "
     "It must be the same on every node",
     [](Settings& s, Text text) { s.seal_data = parse_bool(text); }},
    {"transport", "auto|ucx|libfabric", "auto", "The library that carries data between nodes",
     [](Settings& s, Text text) { s.transport = kTransportNames.at(choose(text, kTransportNames)); }},
    {"ucx_library", "PATH", "",
     "The libucp.so to load, or the prefix under which UCX is installed. Default: the system's library",
     [](Settings& s, Text text) { s.ucx_library = printable_text(text); }},
    {"libfabric_library", "PATH", "",
     "The libfabric.so to load, or the prefix under which libfabric is installed. Default: the system's "
     "library",
     [](Settings& s, Text text) { s.libfabric_library = printable_text(text); }},
    {"interface", "NAME,...", "",
     "The NICs that carry data. Default: the NICs that `farheap topo` shows, or loopback if the daemon "
     "listens on loopback",
     [](Settings& s, Text text) { s.interface = printable_text(text); }},
    {"link_wait", "TIME", "60s",
     "How long a daemon that starts waits for the links of the NICs in interface, or soon after a boot for "
     "RDMA links that are coming up",
     [](Settings& s, Text text) { s.link_wait = duration_within(text, 0s, 1h); }},
    {"data_ports", "FIRST-LAST", "",
     "The TCP ports on which the daemon receives data. On each NIC it needs one port for each worker and "
     "TCP thread. Default: any free ports",
     [](Settings& s, Text text) { s.data_ports = port_range(text); }},
    {"bulk", "auto|rma|messages", "auto",
     "The way that large transfers travel. With rma the NIC reads and writes the memory directly, and with "
     "messages "
     "the data is sent in messages",
     [](Settings& s, Text text) { s.bulk = static_cast<Bulk>(choose(text, kBulkNames)); }},
    {"gpudirect", "true|false", "true",
     "Whether the NIC may also read and write GPU memory directly, where the library and the hardware allow "
     "it",
     [](Settings& s, Text text) { s.gpudirect = parse_bool(text); }},
    {"gpu_nics", "GPU=NIC,...", "",
     "The NICs that each GPU uses, like 0=mlx5_0,1=mlx5_1+mlx5_2. Default: the nearest NICs",
     [](Settings& s, Text text) { s.gpu_nics = printable_text(text); }},
    {"topology_file", "PATH", "",
     "An hwloc XML file that describes this machine. Default: detect the topology",
     [](Settings& s, Text text) { s.topology_file = printable_text(text); }},
    {"progress", "adaptive|polling|blocking", "adaptive",
     "What an idle worker does. With adaptive it spins briefly and then sleeps, with polling it always "
     "spins, and with blocking it sleeps at once",
     [](Settings& s, Text text) { s.progress = static_cast<Progress>(choose(text, kProgressNames)); }},
    {"poll_period", "TIME", "200us",
     "The longest time that a worker sleeps while GPU kernels may write commands to its rings",
     [](Settings& s, Text text) { s.poll_period = duration_within(text, 10us, 100ms); }},
    {"workers", "COUNT", "1", "The number of workers on each NUMA node that has a NIC",
     [](Settings& s, Text text) { s.workers = parse_count(text, 1, 64); }},
    {"tcp_threads", "COUNT", "",
     "The number of extra threads that share long transfers over TCP, for each worker and NIC. Default: up "
     "to 4, or 0 if data_ports is set",
     [](Settings& s, Text text) { s.tcp_threads = parse_count(text, 0, 16); }},
    {"heartbeat_limit", "TIME", "5s",
     "How long a daemon may be silent before other daemons and its clients consider it lost",
     [](Settings& s, Text text) { s.heartbeat_limit = duration_within(text, 100ms, 1h); }},
    {"restart_grace", "TIME", "120s",
     "How long jobs wait for a new daemon after this one gets SIGTERM. With 0, jobs never survive a restart",
     [](Settings& s, Text text) { s.restart_grace = duration_within(text, 0s, 24h); }},
    {"max_heap", "SIZE", "512GiB",
     "The size to which each heap of a rank can grow. A high value costs only address space",
     [](Settings& s, Text text) { s.max_heap = heap_limit(text); }},
    {"user_gpu_memory", "SIZE", "0",
     "How much GPU memory the daemon allocates for one user. 0 means no limit",
     [](Settings& s, Text text) { s.user_gpu_memory = parse_size(text); }},
    {"user_pinned_memory", "SIZE", "0",
     "How much host memory one user may have in heaps, rings and registrations. 0 means no limit",
     [](Settings& s, Text text) { s.user_pinned_memory = parse_size(text); }},
    {"user_regions", "COUNT", "40000",
     "How many heap chunks and registrations one user may have. 0 means no limit",
     [](Settings& s, Text text) { s.user_regions = parse_count(text, 0, UINT32_MAX); }},
    {"user_connections", "COUNT", "2048",
     "How many connections to the daemon one user may have. 0 means no limit",
     [](Settings& s, Text text) { s.user_connections = parse_count(text, 0, UINT32_MAX); }},
    {"total_pinned_memory", "SIZE", "0",
     "How much host memory all users may have together. The daemon never allows more than 7/8 of its "
     "cgroup's memory limit, and 0 sets no other limit",
     [](Settings& s, Text text) { s.total_pinned_memory = parse_size(text); }},
    {"gpu_linger", "TIME", "60s",
     "How long the daemon keeps a GPU open after the last job on that GPU has ended",
     [](Settings& s, Text text) { s.gpu_linger = parse_duration(text); }},
    {"idle_exit", "TIME", "0",
     "The daemon exits when no job and no other node has needed it for this long. 0 means that it never "
     "exits",
     [](Settings& s, Text text) { s.idle_exit = parse_duration(text); }},
    {"gpu_peers", "none|nvlink|switch|all", "switch",
     "The links over which one GPU may map another's memory. The level switch allows NVLink, and a single "
     "PCIe switch if there is no IOMMU and no hypervisor. Other PCIe links can corrupt data silently",
     [](Settings& s, Text text) { s.gpu_peers = gpu_peer_level(text); }},
    {"scatter", "auto|kernel|writes", "auto",
     "How the daemon delivers many short operations to GPU memory when the rank cannot: with a kernel of its "
     "own, or with one write each. Under MPS, auto means writes, because the daemon's kernel could wait for "
     "ever behind a kernel that fills the GPU",
     [](Settings& s, Text text) { s.scatter = static_cast<Scatter>(choose(text, kScatterNames)); }},
    {"foreign_ipc", "", "false", "Allows users other than the daemon's own to register cudaMalloc memory",
     [](Settings& s, Text text) { s.foreign_ipc = parse_bool(text); }},
    {"metrics", "ADDR", "",
     "The HOST:PORT on which the daemon serves /metrics, /healthz and /readyz. Anyone who can connect sees "
     "the names and uids of jobs. Default: open no port",
     [](Settings& s, Text text) { s.metrics = HostPort::parse(text).text(); }},
    {"log", "debug|info|warning|error", "info",
     "The lowest level of message that the daemon writes to standard error. On SIGHUP it reads this setting "
     "from the settings file again",
     [](Settings& s, Text text) { s.log = static_cast<log::Level>(choose(text, kLevelNames)); }},
    {"log_format", "text|json", "text", "Whether each line of the log is plain text or a JSON object",
     [](Settings& s, Text text) { s.log_format = static_cast<log::Format>(choose(text, kFormatNames)); }},
}};

void assign(Settings& settings, const Setting& setting, Text value, const std::string& origin) {
  try {
    setting.assign(settings, value);
    settings.choices[setting.key] = {std::string(value), origin};
  } catch (const Failure& failure) {
    throw Failure(failure.code(), origin, ": ", failure.what());
  }
}

void assign_from_file(Settings& settings, const std::string& file) {
  for (const FileEntry& entry : read_settings_file(file)) {
    const auto* setting = std::find_if(kSchema.begin(), kSchema.end(),
                                       [&](const Setting& known) { return known.key == entry.key; });
    if (setting == kSchema.end()) {
      std::string keys;
      for (const Setting& known : kSchema) keys += cat(keys.empty() ? "" : ", ", known.key);
      throw Failure(Code::invalid_argument, entry.origin, ": there is no setting ", quote(entry.key),
                    "; the settings are ", keys);
    }
    assign(settings, *setting, entry.value, cat(entry.origin, ": ", entry.key));
  }
}

void check_combination(const Settings& settings) {
  if (settings.listen.empty() && !(settings.registry.empty() && settings.advertise.empty())) {
    throw Failure(Code::invalid_argument, settings.registry.empty() ? "an advertised address" : "a registry",
                  " is set but no listen address, so no peer could answer; add --listen HOST:PORT");
  }
  if (!settings.etcd_tls_dir.empty() && !EtcdAddress::is_url(settings.registry)) {
    throw Failure(Code::invalid_argument,
                  "etcd_tls_dir is set but the registry is not etcd; add --registry etcd://HOST:PORT");
  }
}

}  // namespace

std::string_view name_of(Progress progress) { return kProgressNames.at(static_cast<std::size_t>(progress)); }

std::string Setting::flag() const {
  std::string name = cat("--", key);
  std::replace(name.begin(), name.end(), '_', '-');
  return name;
}

std::string Setting::variable() const {
  std::string name = cat("FARHEAP_", key);
  for (char& c : name) c = static_cast<char>(std::toupper(static_cast<unsigned char>(c)));
  return name;
}

std::span<const Setting> schema() { return kSchema; }

Settings load_settings(const std::map<std::string, std::string>& flags, const std::string& file) {
  Settings settings;
  for (const Setting& setting : kSchema) {
    if (!setting.initial.empty()) setting.assign(settings, setting.initial);
    settings.choices[setting.key] = {std::string(setting.initial), "the default"};
  }
  if (!file.empty()) assign_from_file(settings, file);
  for (const Setting& setting : kSchema) {
    if (const auto flag = flags.find(std::string(setting.key)); flag != flags.end()) {
      assign(settings, setting, flag->second, setting.flag());
    } else if (const auto value = variable(setting.variable())) {
      assign(settings, setting, *value, setting.variable());
    }
  }

  if (settings.socket.empty()) settings.socket = default_socket_path();
  if (settings.node.empty())
    assign(settings, kSchema[1], host_name(), "the host name, since there is no --node");
  check_combination(settings);
  return settings;
}

}  // namespace farheap::daemon
