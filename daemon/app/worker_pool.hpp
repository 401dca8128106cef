// Starts the daemon's workers, gives them their NICs, and notices when one is stuck.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "daemon/memory/gpus.hpp"
#include "daemon/network/network.hpp"
#include "daemon/proxy/worker_watchdog.hpp"

namespace farheap::daemon {

class WorkerPool {
 public:
  /// Starts a worker for each of the network's `WorkerResources`. The listener is called on the workers'
  /// threads. `settings` and `network` outlive the pool.
  WorkerPool(const Settings& settings, Network& network, Gpus& gpus, Incarnation incarnation,
             const Worker::Listener& listener);

  const std::vector<std::unique_ptr<Worker>>& workers() const { return workers_; }
  /// Gives the workers all their NICs, and starts to watch the workers. Call it once, before those below.
  void activate();
  /// Gives each worker its current transport on this rail.
  void update_nic(Rail rail);

  /// Checks the workers, and calls `on_stuck` for each that is stuck. Call it on every tick.
  void watch(const std::function<void(const Worker&)>& on_stuck);
  /// These answer as of the last call of `watch`.
  bool is_stuck(std::size_t worker) const { return watchdogs_.at(worker).is_stuck(); }
  bool is_any_stuck() const;
  /// Says that a worker is stuck, and what the operator should do.
  std::string describe_stuck_worker() const;

 private:
  const Settings& settings_;
  Network& network_;
  std::vector<std::unique_ptr<Worker>> workers_;
  std::vector<WorkerWatchdog> watchdogs_;
};

}  // namespace farheap::daemon
