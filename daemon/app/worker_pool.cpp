#include "daemon/app/worker_pool.hpp"

#include <algorithm>
#include <cstdint>

namespace farheap::daemon {

WorkerPool::WorkerPool(const Settings& settings, Network& network, Gpus& gpus, Incarnation incarnation,
                       const Worker::Listener& listener)
    : settings_(settings), network_(network) {
  for (WorkerResources& resources : network.worker_resources()) {
    gpus.pin_while_open(resources.pool.arena());
    const WorkerId id{incarnation, static_cast<std::uint32_t>(workers_.size())};
    workers_.push_back(std::make_unique<Worker>(settings, resources.pool, id, resources.local_nics.size(),
                                                resources.cpus, listener));
  }
}

void WorkerPool::activate() {
  for (std::size_t rail = 0; rail < network_.nics().size(); ++rail) update_nic(static_cast<Rail>(rail));
  for (const auto& worker : workers_) watchdogs_.emplace_back(*worker, settings_.heartbeat_limit);
}

void WorkerPool::update_nic(Rail rail) {
  for (std::size_t i = 0; i < workers_.size(); ++i)
    workers_[i]->set_local_nic(rail, network_.worker_resources()[i].local_nics[rail]);
}

void WorkerPool::watch(const std::function<void(const Worker&)>& on_stuck) {
  for (WorkerWatchdog& watchdog : watchdogs_) {
    const bool was_stuck = watchdog.is_stuck();
    watchdog.tick();
    if (!watchdog.is_stuck()) continue;
    if (!was_stuck) log::error(describe_stuck_worker());
    on_stuck(watchdog.worker());
  }
}

bool WorkerPool::is_any_stuck() const { return std::ranges::any_of(watchdogs_, &WorkerWatchdog::is_stuck); }

std::string WorkerPool::describe_stuck_worker() const {
  return cat("a proxy worker of node ", settings_.node, " has been stuck for ",
             format_duration(settings_.heartbeat_limit),
             "; look for a fault of a GPU or a NIC in dmesg there, and restart that daemon");
}

}  // namespace farheap::daemon
