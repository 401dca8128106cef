// The NICs of this daemon: which are used and through which library, which are up, and what each worker gets.
#pragma once

#include <atomic>
#include <deque>
#include <optional>

#include "daemon/base/host_port.hpp"
#include "daemon/base/settings.hpp"
#include "daemon/base/setup_thread.hpp"
#include "daemon/memory/nic_registrations.hpp"
#include "daemon/network/late_links.hpp"
#include "daemon/proxy/link/job_layout.hpp"
#include "proto/peer.pb.h"
#include "topology/pairing.hpp"

namespace farheap::daemon {

/// The CPUs, buffers and transports of one worker. Every worker has a transport on every NIC, so that a rank
/// whose own NICs are down can use another.
struct WorkerResources {
  /// Makes the pool, on that NUMA node if it can. The transports are null until the `Network` opens them.
  WorkerResources(int its_numa, topology::Cpus its_cpus, std::size_t rails, std::size_t io_threads);

  int numa;  ///< This is -1 if the worker may run anywhere.
  topology::Cpus cpus;
  BufferPool pool;
  /// This and `local_nics` are indexed by rail.
  std::vector<std::unique_ptr<Transport>> transports;
  std::vector<LocalNic> local_nics;

  /// Says where the worker runs, such as "on any CPU".
  std::string describe() const;
};

/// Owns the transports of all workers, and so must outlive the workers. Only the event loop calls it.
class Network {
 public:
  /// This is called with each NIC whose link has gone up or down.
  using OnChange = std::function<void(Rail)>;

  /// Chooses the NICs and the library, and opens the transports. `listening` is the address at which peers
  /// reach the daemon, if it has peers. Throws, with the reasons, if nothing can carry data.
  Network(const Settings& settings, const std::optional<LocalAddress>& listening,
          TransportFactory open_transport);

  /// Checks whether each NIC's link is up. A NIC that has come up for the first time is opened on `thread`.
  void tick(SetupThread& thread, const OnChange& on_change);

  std::deque<WorkerResources>& worker_resources() { return workers_; }
  const std::deque<WorkerResources>& worker_resources() const { return workers_; }
  const topology::Machine& machine() const { return machine_; }
  /// The NICs that are in use, indexed by rail.
  const std::vector<topology::Nic>& nics() const { return selection_.nics; }
  /// The NICs of each GPU, in the order of `machine().gpus`.
  const std::vector<topology::Choice>& gpu_nics() const { return gpu_nics_; }

  /// Whether a NIC has come up that only a new daemon could use, and that it would prefer.
  bool has_better_nic() const { return !late_links_.better_nic().empty(); }
  /// How many sealed frames have been dropped because they were forged, changed or replayed.
  std::uint64_t rejected_frames() const { return rejected_frames_.load(std::memory_order_relaxed); }

  /// Returns what peers must know to reach that worker.
  wire::WorkerAddress worker_address(std::uint32_t worker) const;
  /// Returns where to register the memory of a rank that has that worker and those rails. The daemon must
  /// have a NIC.
  RegistrationPlan registration_plan(std::uint32_t worker, const Rails& rails) const;
  /// Fills in the fields of `status` that concern workers and NICs.
  void describe(wire::DaemonStatus& status) const;
  /// Returns what `farheap topo` shows.
  wire::Topology describe_topology() const;

 private:
  using Transports = std::vector<std::unique_ptr<Transport>>;  // one for each worker

  void choose_transport(const LocalAddress& listening);
  void try_transport(const topology::Selection& selection, Library library);
  void make_workers();
  std::size_t choose_io_threads(std::size_t workers) const;
  TransportRequest request_for(const topology::Nic& nic) const;
  std::unique_ptr<Transport> open_one(const TransportRequest& request, BufferPool& pool);
  Transports open(const TransportRequest& request);
  void install(Rail rail, Transports transports);
  void open_late(Rail rail, SetupThread& thread, const OnChange& on_change);
  void set_link_state(Rail rail, bool is_up);
  bool uses_tcp() const { return nics().empty() || nics().front().medium == Medium::tcp; }
  std::string why_not_sealed() const;
  std::string why_no_rma() const;
  std::string why_no_gpudirect() const;

  const Settings& settings_;
  TransportFactory open_transport_;
  topology::Machine machine_;
  std::string listen_host_;
  topology::Selection selection_;
  LateLinks late_links_;
  Library library_{};
  Traits traits_;
  std::vector<std::string> passed_over_;
  std::vector<topology::Choice> gpu_nics_;
  std::atomic<std::uint64_t> rejected_frames_ = 0;
  std::deque<WorkerResources> workers_;
  std::size_t io_threads_ = 0;  // of each transport
  bool is_opening_ = false;
  std::map<Rail, Clock::time_point> next_openings_;
};

}  // namespace farheap::daemon
