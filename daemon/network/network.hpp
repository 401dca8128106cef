// The NICs of this daemon: which are used and through which library, which are up, and each worker's share.
#pragma once

#include <deque>
#include <optional>

#include "daemon/base/host_port.hpp"
#include "daemon/base/settings.hpp"
#include "daemon/base/setup_thread.hpp"
#include "daemon/memory/nic_registrations.hpp"
#include "daemon/proxy/link/job_layout.hpp"
#include "proto/peer.pb.h"
#include "topology/pairing.hpp"

namespace farheap::daemon {

/// What one worker is given. It has every NIC, so that a rank whose own are down can use another.
struct WorkerResources {
  WorkerResources(int its_numa, topology::Cpus its_cpus, std::size_t rails, std::size_t io_threads);

  int numa;  ///< -1 if the worker may run anywhere
  topology::Cpus cpus;
  BufferPool pool;
  std::vector<std::unique_ptr<Transport>> transports;  ///< by rail
  std::vector<LocalNic> local_nics;

  std::string describe() const;
};

class Network {
 public:
  using OnChange = std::function<void(Rail)>;

  /// `listening` is how peers reach the daemon, if they do. Throws, with the reasons, if nothing can carry
  /// data.
  Network(const Settings& settings, const std::optional<LocalAddress>& listening,
          TransportFactory open_transport);

  /// Looks at the links. A NIC that has come up for the first time is opened on `thread`.
  void tick(SetupThread& thread, const OnChange& on_change);

  std::deque<WorkerResources>& worker_resources() { return workers_; }
  const std::deque<WorkerResources>& worker_resources() const { return workers_; }
  const topology::Machine& machine() const { return machine_; }
  /// By rail.
  const std::vector<topology::Nic>& nics() const { return selection_.nics; }
  /// By GPU of the machine.
  const std::vector<topology::Choice>& gpu_nics() const { return gpu_nics_; }

  wire::WorkerAddress worker_address(std::uint32_t worker) const;
  RegistrationPlan registration_plan(std::uint32_t worker, const Rails& rails) const;
  void describe(wire::DaemonStatus& status) const;
  wire::Topology describe_topology() const;

 private:
  using Transports = std::vector<std::unique_ptr<Transport>>;  // by post

  void choose_transport(const LocalAddress& listening);
  void try_transport(const topology::Selection& selection, Library library);
  void make_workers();
  std::size_t choose_io_threads(std::size_t workers) const;
  TransportRequest request_for(const topology::Nic& nic) const;
  Transports open(const TransportRequest& request);
  void install(Rail rail, Transports transports);
  void open_late(Rail rail, SetupThread& thread, const OnChange& on_change);
  void set_link_state(Rail rail, bool is_up);
  std::string why_no_rma() const;
  std::string why_no_gpudirect() const;

  const Settings& settings_;
  TransportFactory open_transport_;
  topology::Machine machine_;
  std::string listen_host_;
  topology::Selection selection_;
  Library library_{};
  Traits traits_;
  std::vector<std::string> passed_over_;
  std::vector<topology::Choice> gpu_nics_;
  std::deque<WorkerResources> workers_;
  std::size_t io_threads_ = 0;  // of each transport
  bool is_opening_ = false;
  std::map<Rail, Clock::time_point> next_openings_;
};

}  // namespace farheap::daemon
