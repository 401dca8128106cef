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

/// Settings files may also say true, which is the default level, or false.
GpuPeers gpu_peer_level(Text text) {
  if (std::ranges::count(kTruthNames, text) == 0) return static_cast<GpuPeers>(choose(text, kGpuPeerNames));
  return choose(text, kTruthNames) % 2 == 1 ? GpuPeers::pcie_switch : GpuPeers::none;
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

constexpr std::array<Setting, 38> kSchema{{
    {"socket", "PATH", "",
     "Where clients attach; a leading @ names an abstract socket. Default: farheap.sock in /run/farheap for "
     "root, else in $XDG_RUNTIME_DIR/farheap or /tmp/farheap-UID",
     [](Settings& s, Text text) { s.socket = printable_text(text); }},
    {"node", "NAME", "", "This node's name, unique in its cluster. Default: the host name",
     [](Settings& s, Text text) { s.node = node_name(text); }},
    {"listen", "ADDR", "",
     "The HOST:PORT where peers reach this daemon; port 0 picks one. Default: open no port",
     [](Settings& s, Text text) { s.listen = HostPort::parse(text).text(); }},
    {"advertise", "ADDR", "",
     "The HOST or HOST:PORT that peers are told, which lets the daemon listen on 0.0.0.0 or [::]. Default: "
     "the "
     "listen address",
     [](Settings& s, Text text) { s.advertise = advertised_address(text); }},
    {"registry", "ADDR", "",
     "What brings jobs together: a daemon's HOST:PORT, or etcd://HOST:PORT[,HOST:PORT...][/PREFIX]. Default: "
     "this daemon",
     [](Settings& s, Text text) { s.registry = registry_address(text); }},
    {"tls_dir", "PATH", "",
     "A directory with ca.crt, tls.crt and tls.key, for mutual TLS with peers; see `farheap certs`. Changes "
     "take effect without a restart. Default: no TLS",
     [](Settings& s, Text text) { s.tls_dir = printable_text(text); }},
    {"etcd_tls_dir", "PATH", "",
     "The same for etcd: its ca.crt, and tls.crt and tls.key if it asks for them. Default: no TLS",
     [](Settings& s, Text text) { s.etcd_tls_dir = printable_text(text); }},
    {"secret_file", "PATH", "",
     "A file, the same on every node, whose contents authenticate peers. Default: none with TLS, else one "
     "made beside the default socket, which suits one user's daemons on one machine",
     [](Settings& s, Text text) { s.secret_file = printable_text(text); }},
    {"insecure", "", "false", "Allow listening beyond loopback without TLS",
     [](Settings& s, Text text) { s.insecure = choose(text, kTruthNames) % 2 == 1; }},
    {"transport", "auto|ucx|libfabric", "auto", "What carries data between nodes",
     [](Settings& s, Text text) { s.transport = kTransportNames.at(choose(text, kTransportNames)); }},
    {"ucx_library", "PATH", "",
     "A site's own libucp.so, or the prefix that it is under. Default: the system's",
     [](Settings& s, Text text) { s.ucx_library = printable_text(text); }},
    {"libfabric_library", "PATH", "",
     "A site's own libfabric.so, or the prefix that it is under. Default: the system's",
     [](Settings& s, Text text) { s.libfabric_library = printable_text(text); }},
    {"interface", "NAME,...", "",
     "The NICs that carry data. Default: those that `farheap topo` shows, or loopback if the listen address "
     "is",
     [](Settings& s, Text text) { s.interface = printable_text(text); }},
    {"data_ports", "FIRST-LAST", "",
     "The TCP ports on which data is taken, on each NIC one for each worker and TCP thread. Default: any",
     [](Settings& s, Text text) { s.data_ports = port_range(text); }},
    {"bulk", "auto|rma|messages", "auto",
     "Whether the NIC reads and writes the memory of long transfers itself",
     [](Settings& s, Text text) { s.bulk = static_cast<Bulk>(choose(text, kBulkNames)); }},
    {"gpudirect", "true|false", "true",
     "Whether that goes for GPU memory too, where library and hardware allow",
     [](Settings& s, Text text) { s.gpudirect = choose(text, kTruthNames) % 2 == 1; }},
    {"gpu_nics", "GPU=NIC,...", "", "The NICs of GPUs, like 0=mlx5_0,1=mlx5_1+mlx5_2. Default: the nearest",
     [](Settings& s, Text text) { s.gpu_nics = printable_text(text); }},
    {"topology_file", "PATH", "", "An hwloc XML file that describes this machine. Default: ask the system",
     [](Settings& s, Text text) { s.topology_file = printable_text(text); }},
    {"progress", "adaptive|polling|blocking", "adaptive",
     "Whether an idle worker spins for a while, always or never",
     [](Settings& s, Text text) { s.progress = static_cast<Progress>(choose(text, kProgressNames)); }},
    {"poll_period", "TIME", "200us", "The longest that a worker sleeps while kernels may write to its rings",
     [](Settings& s, Text text) { s.poll_period = duration_within(text, 10us, 100ms); }},
    {"workers", "COUNT", "1", "Proxy threads on each NUMA node that has a NIC",
     [](Settings& s, Text text) { s.workers = parse_count(text, 1, 64); }},
    {"tcp_threads", "COUNT", "",
     "Further threads of each worker on each NIC, which share long transfers over TCP. Default: up to 4, or "
     "0 with data_ports",
     [](Settings& s, Text text) { s.tcp_threads = parse_count(text, 0, 16); }},
    {"heartbeat_limit", "TIME", "5s",
     "How long a daemon may be silent before its peers and clients give it up",
     [](Settings& s, Text text) { s.heartbeat_limit = duration_within(text, 100ms, 1h); }},
    {"restart_grace", "TIME", "120s",
     "How long jobs wait for a new daemon after SIGTERM; with 0 they never survive this one",
     [](Settings& s, Text text) { s.restart_grace = duration_within(text, 0s, 24h); }},
    {"max_heap", "SIZE", "512GiB", "How far each heap of a rank can grow. It costs address space only",
     [](Settings& s, Text text) { s.max_heap = heap_limit(text); }},
    {"user_gpu_memory", "SIZE", "0", "How much GPU memory the daemon allocates for one user; 0 is any amount",
     [](Settings& s, Text text) { s.user_gpu_memory = parse_size(text); }},
    {"user_pinned_memory", "SIZE", "0",
     "How much host memory one user may have in heaps, rings and registrations; 0 is any amount",
     [](Settings& s, Text text) { s.user_pinned_memory = parse_size(text); }},
    {"user_regions", "COUNT", "40000", "How many chunks and registrations one user may have; 0 is any number",
     [](Settings& s, Text text) { s.user_regions = parse_count(text, 0, UINT32_MAX); }},
    {"user_connections", "COUNT", "2048", "How many connections one user may have; 0 is any number",
     [](Settings& s, Text text) { s.user_connections = parse_count(text, 0, UINT32_MAX); }},
    {"total_pinned_memory", "SIZE", "0",
     "How much host memory all users may have together; never more than 7/8 of the daemon's cgroup limit",
     [](Settings& s, Text text) { s.total_pinned_memory = parse_size(text); }},
    {"gpu_linger", "TIME", "60s", "How long a GPU stays open after its last job",
     [](Settings& s, Text text) { s.gpu_linger = parse_duration(text); }},
    {"idle_exit", "TIME", "0",
     "How long the daemon stays once no job and no other node needs it; 0 is for ever",
     [](Settings& s, Text text) { s.idle_exit = parse_duration(text); }},
    {"gpu_peers", "none|nvlink|switch|all", "switch",
     "The links over which a GPU maps another's memory. The level switch is NVLink, or one PCIe switch with "
     "no IOMMU and no hypervisor. Other PCIe links can corrupt data silently",
     [](Settings& s, Text text) { s.gpu_peers = gpu_peer_level(text); }},
    {"scatter", "auto|kernel|writes", "auto",
     "How floods of single values reach GPU memory. Under MPS auto means writes, since a kernel would wait "
     "for "
     "ever behind one that fills the GPU",
     [](Settings& s, Text text) { s.scatter = static_cast<Scatter>(choose(text, kScatterNames)); }},
    {"foreign_ipc", "", "false", "Let other users than the daemon's own register cudaMalloc memory",
     [](Settings& s, Text text) { s.foreign_ipc = choose(text, kTruthNames) % 2 == 1; }},
    {"metrics", "ADDR", "",
     "The HOST:PORT of /metrics, /healthz and /readyz, which show the names and uids of jobs to anyone who "
     "can "
     "connect. Default: open no port",
     [](Settings& s, Text text) { s.metrics = HostPort::parse(text).text(); }},
    {"log", "debug|info|warning|error", "info",
     "The least that is worth a line on standard error. SIGHUP takes it from the settings file again",
     [](Settings& s, Text text) { s.log = static_cast<log::Level>(choose(text, kLevelNames)); }},
    {"log_format", "text|json", "text", "Whether those lines are for people, or each a JSON object",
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
