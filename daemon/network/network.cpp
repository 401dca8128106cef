#include "daemon/network/network.hpp"

#include <linux/mempolicy.h>
#include <sched.h>
#include <sys/syscall.h>

#include <algorithm>

#include "topology/nics.hpp"
#include "topology/report.hpp"
#include "transports/sealed/sealed_transport.hpp"
#include "transports/striped/striped_transport.hpp"

namespace farheap::daemon {
namespace {

using topology::Nic;

/// This is longer than an I/O thread waits between two pieces of one transfer.
constexpr Duration kIoThreadSpin = std::chrono::microseconds(500);

std::size_t count_own_cpus() {
  cpu_set_t allowed;  // which is too small on the greatest machines
  return sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : CPU_SETSIZE;
}

/// Only a preference, since a container may forbid the call or the node may be full.
void prefer_numa_node(std::span<std::byte> memory, int numa) {
  std::vector<std::uint64_t> nodes(numa / 64 + 2);
  nodes[numa / 64] = std::uint64_t{1} << (numa % 64);
  syscall(SYS_mbind, memory.data(), memory.size(), MPOL_PREFERRED, nodes.data(), 64 * nodes.size(), 0);
}

/// Over TCP libfabric checks keys and UCX does not. On InfiniBand, UCX is the one that distributions build
/// with CUDA.
std::vector<Library> libraries_for(Medium medium, const std::string& setting) {
  if (setting != "auto") return {setting == "ucx" ? Library::ucx : Library::libfabric};
  if (medium == Medium::verbs) return {Library::ucx, Library::libfabric};
  if (medium == Medium::tcp) return {Library::libfabric, Library::ucx};
  return {Library::libfabric};
}

/// The best address is the listen address itself, or else one of the same family, or else any.
void put_best_address_first(Nic& nic, const std::string& listen_host) {
  const auto is_ipv6 = [](const std::string& host) { return host.find(':') != std::string::npos; };
  std::ranges::stable_sort(nic.addresses, {}, [&](const topology::IpAddress& address) {
    return std::pair(address.host != listen_host, is_ipv6(address.host) != is_ipv6(listen_host));
  });
  if (!nic.addresses.empty()) nic.network = nic.addresses.front().network;
}

}  // namespace

WorkerResources::WorkerResources(int its_numa, topology::Cpus its_cpus, std::size_t rails,
                                 std::size_t io_threads)
    : numa(its_numa),
      cpus(std::move(its_cpus)),
      pool(frame::kMaxBytes + kSealBytes, rails * (1 + io_threads)),
      transports(rails),
      local_nics(rails) {
  if (numa >= 0) prefer_numa_node(pool.arena(), numa);
}

std::string WorkerResources::describe() const {
  return numa < 0 ? "on any CPU" : cat("on NUMA node ", numa, " (CPUs ", topology::describe(cpus), ')');
}

Network::Network(const Settings& settings, const std::optional<LocalAddress>& listening,
                 TransportFactory open_transport)
    : settings_(settings),
      open_transport_(std::move(open_transport)),
      machine_(topology::discover_machine(settings.topology_file)) {
  if (listening) {
    choose_transport(*listening);
  } else {
    for (const Nic& nic : machine_.nics) selection_.skipped[nic.name] = "the daemon has no listen address";
    make_workers();
  }
  gpu_nics_ = topology::pair_gpus(machine_.gpus, nics(), listening ? settings.gpu_nics : "");
}

void Network::choose_transport(const LocalAddress& listening) {
  listen_host_ = listening.numeric_host;
  for (Nic& nic : machine_.nics) put_best_address_first(nic, listen_host_);
  const std::string named =
      settings_.interface.empty() && listening.loopback ? listening.interface : settings_.interface;
  for (const topology::Selection& selection : topology::select_nics(machine_, named, listening.interface)) {
    for (const Library library : libraries_for(selection.nics.front().medium, settings_.transport)) {
      try {
        try_transport(selection, library);
        for (const std::string& reason : passed_over_) log::warning("passed over: ", reason);
        if (named.empty()) late_links_ = LateLinks(machine_, selection, listening.interface);
        return;
      } catch (const Failure& failure) {
        if (failure.code() == Code::invalid_argument) throw;
        passed_over_.emplace_back(failure.what());
      }
    }
  }
  std::string reasons;
  for (const std::string& reason : passed_over_) reasons += cat(reasons.empty() ? "" : ". ", reason);
  throw Failure(
      Code::unavailable, "nothing can carry data to other nodes: ",
      reasons.empty() ? "no NIC is fit; see `farheap topo`, and name one with --interface" : reasons);
}

/// A NIC that cannot be opened counts as down, unless it was asked for by name or is the last.
void Network::try_transport(const topology::Selection& selection, Library library) {
  selection_ = selection;
  library_ = library;
  make_workers();
  std::string problem =
      cat("the link of ", nics().front().name, " is down; bring it up, or name another NIC");
  for (std::size_t rail = 0; rail < nics().size(); ++rail) {
    Nic& nic = selection_.nics[rail];
    try {
      if (!nic.is_up) continue;
      nic.is_up = false;  // `install` sets it again, unless opening the NIC throws.
      install(static_cast<Rail>(rail), open(request_for(nic)));
    } catch (const Failure& failure) {
      if (failure.code() == Code::invalid_argument || !settings_.interface.empty()) throw;
      problem = selection_.skipped[nic.name] = failure.what();
    }
  }
  if (std::ranges::none_of(nics(), &Nic::is_up)) throw Failure(Code::unavailable, problem);
}

void Network::make_workers() {
  std::vector<std::pair<int, topology::Cpus>> places;
  for (const topology::NumaNode& node : machine_.numa_nodes) {
    const bool has_nic = std::ranges::any_of(nics(), [&](const Nic& nic) { return nic.at.numa == node.id; });
    for (std::uint64_t i = 0; has_nic && machine_.numa_nodes.size() > 1 && i < settings_.workers; ++i)
      places.emplace_back(node.id, node.cpus);
  }
  if (places.empty()) places.resize(settings_.workers, {-1, {}});
  io_threads_ = choose_io_threads(places.size());
  workers_.clear();
  for (const auto& [numa, cpus] : places) workers_.emplace_back(numa, cpus, nics().size(), io_threads_);
}

/// By default the I/O threads may take a quarter of the CPUs. There are none if `data_ports` is set, since
/// that range may have no ports for them. A single thread would gain nothing over the worker alone.
std::size_t Network::choose_io_threads(std::size_t workers) const {
  if (nics().empty() || nics().front().medium != Medium::tcp) return 0;
  if (settings_.tcp_threads) return *settings_.tcp_threads;
  const std::size_t share = count_own_cpus() / 4 / workers / nics().size();
  return share < 2 || settings_.data_ports.first != 0 ? 0 : std::min<std::size_t>(share, 4);
}

TransportRequest Network::request_for(const Nic& nic) const {
  if (nic.medium == Medium::tcp && nic.addresses.empty())
    throw Failure(Code::unavailable, nic.name, " has no address; give it one, or name another NIC");
  return {.library = library_,
          .library_path = library_ == Library::ucx ? settings_.ucx_library : settings_.libfabric_library,
          .medium = nic.medium,
          .nic = nic.name,
          .nic_port = nic.port,
          .host = nic.addresses.empty() ? "" : nic.addresses.front().host,
          .first_port = settings_.data_ports.first,
          .last_port = settings_.data_ports.last,
          .rma = why_no_rma().empty()};
}

/// Each I/O thread has a seal of its own, so that the threads share the work of encrypting too.
std::unique_ptr<Transport> Network::open_one(const TransportRequest& request, BufferPool& pool) {
  std::unique_ptr<Transport> plain = open_transport_(request, pool);
  if (!why_not_sealed().empty()) return plain;
  return make_sealed_transport(std::move(plain), pool, rejected_frames_);
}

Network::Transports Network::open(const TransportRequest& request) try {
  Transports transports;
  for (WorkerResources& resources : workers_) {
    std::unique_ptr<Transport> primary = open_one(request, resources.pool);
    Transports io_threads(io_threads_);
    for (std::unique_ptr<Transport>& io_thread : io_threads) io_thread = open_one(request, resources.pool);
    const Duration spin = settings_.progress == Progress::blocking ? Duration() : kIoThreadSpin;
    transports.push_back(make_striped_transport(std::move(primary), std::move(io_threads), spin));
  }
  return transports;
} catch (const Failure& failure) {
  if (request.first_port == 0 || request.medium != Medium::tcp || failure.code() == Code::invalid_argument)
    throw;
  throw Failure(failure.code(), failure.what(), "; data_ports (", request.first_port, '-', request.last_port,
                ") must have ", workers_.size() * (1 + io_threads_), " free on ", request.nic);
}

void Network::install(Rail rail, Transports transports) {
  traits_ = transports.front()->traits();
  for (std::size_t worker = 0; worker < workers_.size(); ++worker) {
    WorkerResources& resources = workers_[worker];
    resources.local_nics[rail] = {transports[worker].get(), transports[worker]->address(), true};
    resources.transports[rail] = std::move(transports[worker]);
  }
  selection_.nics[rail].is_up = true;
  selection_.skipped.erase(nics()[rail].name);
}

void Network::tick(SetupThread& thread, const OnChange& on_change) {
  late_links_.tick();
  for (std::size_t position = 0; position < nics().size(); ++position) {
    const auto rail = static_cast<Rail>(position);
    const bool is_up = topology::is_link_up(nics()[rail]);
    if (is_up == nics()[rail].is_up) continue;
    if (workers_.front().transports[rail]) {
      set_link_state(rail, is_up);
      on_change(rail);
    } else if (!is_opening_ && Clock::now() >= next_openings_[rail]) {
      open_late(rail, thread, on_change);
    }
  }
}

void Network::open_late(Rail rail, SetupThread& thread, const OnChange& on_change) {
  is_opening_ = true;
  const auto opened = std::make_shared<Transports>();
  thread.submit([this, opened, nic = nics()[rail]] { *opened = open(request_for(nic)); },
                [this, opened, rail, on_change](const std::optional<Failure>& failure) {
                  is_opening_ = false;
                  if (failure) {
                    selection_.skipped[nics()[rail].name] = failure->what();
                    next_openings_[rail] = Clock::now() + settings_.heartbeat_limit;
                    return;
                  }
                  install(rail, std::move(*opened));
                  set_link_state(rail, true);
                  on_change(rail);
                });
}

void Network::set_link_state(Rail rail, bool is_up) {
  selection_.nics[rail].is_up = is_up;
  for (WorkerResources& resources : workers_) resources.local_nics[rail].is_up = is_up;
  gpu_nics_ = topology::pair_gpus(machine_.gpus, nics(), settings_.gpu_nics);
  log::write(is_up ? log::Level::info : log::Level::warning,
             cat("the link of ", nics()[rail].name, is_up ? " is up" : " is down"));
}

std::string Network::why_not_sealed() const {
  if (!uses_tcp()) return "RDMA cannot be sealed";
  if (!settings_.uses_tls()) return "the daemon does not use TLS";
  return settings_.seal_data ? "" : "the setting seal_data is false";
}

std::string Network::why_no_rma() const {
  if (settings_.bulk == Bulk::messages) return "the setting bulk says so";
  if (settings_.bulk == Bulk::automatic && uses_tcp()) return "TCP has no RDMA";
  return why_not_sealed().empty() ? "RMA cannot be sealed, and the setting seal_data is true" : "";
}

std::string Network::why_no_gpudirect() const {
  return settings_.gpudirect ? traits_.no_gpudirect : "the setting gpudirect is false";
}

wire::WorkerAddress Network::worker_address(std::uint32_t worker) const {
  const WorkerResources& resources = workers_[worker];
  wire::WorkerAddress worker_address;
  worker_address.set_worker(worker);
  worker_address.set_wire_protocol(traits_.wire_protocol);
  worker_address.set_supports_rndv(why_no_rma().empty());
  worker_address.set_never_pulls(!traits_.no_reads.empty());
  for (std::size_t rail = 0; rail < nics().size(); ++rail) {
    wire::WorkerAddress::NicAddress& port = *worker_address.add_nics();
    port.set_nic(nics()[rail].name);
    port.set_network(nics()[rail].network);
    port.set_address(resources.local_nics[rail].address);
    port.set_is_near(nics()[rail].is_up && (resources.numa < 0 || resources.numa == nics()[rail].at.numa));
  }
  return worker_address;
}

RegistrationPlan Network::registration_plan(std::uint32_t worker, const Rails& rails) const {
  RegistrationPlan plan{std::vector<Transport*>(nics().size()), nics().front().medium != Medium::tcp,
                        rails.preferred.empty() ? "every link is down" : why_no_rma(), why_no_gpudirect()};
  for (const Rail rail : rails.preferred) plan.transports[rail] = workers_[worker].transports[rail].get();
  return plan;
}

void Network::describe(wire::DaemonStatus& status) const {
  for (const WorkerResources& resources : workers_) status.add_workers(resources.describe());
  if (nics().empty()) return;
  std::string names;
  for (const Nic& nic : nics()) names += cat(names.empty() ? "" : ", ", nic.name, nic.is_up ? "" : " (down)");
  status.set_interface(names);
  status.set_transport(traits_.name);
  status.set_library(traits_.library);
  status.set_why_not_sealed(why_not_sealed());
  status.set_rejected_frames(rejected_frames());
  const std::string no_rma = why_no_rma();
  const std::string no_gpudirect = no_rma.empty() ? why_no_gpudirect() : no_rma;
  const std::string rma = traits_.no_reads.empty() ? "RMA" : "RMA for gets only: " + traits_.no_reads;
  status.set_bulk(no_rma.empty() ? rma : "messages: " + no_rma);
  status.set_tcp_threads(static_cast<std::uint32_t>(io_threads_));
  status.set_stages_gpu_data(!no_gpudirect.empty());
  status.set_gpudirect(no_gpudirect.empty() ? "GPUDirect, where the GPU allows" : "staged: " + no_gpudirect);
  for (const std::string& reason : passed_over_) status.add_passed_over(reason);
  if (has_better_nic()) {
    status.add_passed_over(cat(late_links_.better_nic(), " came up after the daemon had started; ",
                               settings_.restart_grace > Duration()
                                   ? "the daemon restarts itself as soon as it has no clients"
                                   : "restart the daemon when no job runs"));
  }
}

wire::Topology Network::describe_topology() const {
  return topology::report(machine_, selection_, gpu_nics_);
}

}  // namespace farheap::daemon
