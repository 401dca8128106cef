// How the node and its jobs describe themselves to the metrics, the probes and the service manager.
#include <algorithm>
#include <atomic>

#include "daemon/app/node.hpp"

namespace farheap::daemon {
namespace {

/// A staged put waits until this many slots are free.
constexpr std::uint64_t kSlotsOfRun = 64;

/// The worker keeps its positions to itself, so this looks at the ring as a producer would. A rank can write
/// anything there, and so make its own job's figures wrong, but not this loop long.
void add_ring_to(JobSnapshot& job, impl::Ring& ring) {
  const auto look = [](std::uint64_t& word) { return std::atomic_ref(word).load(std::memory_order_relaxed); };
  const Ticket completed = look(ring.completed);
  const Ticket consumed = look(ring.consumed);
  Ticket end = look(ring.taken);
  for (; end - consumed < impl::Ring::kSlots; ++end) {
    const std::uint64_t word = look(ring.slots[impl::Ring::index(end)].words[0]);
    if ((word & impl::Slot::kMark) != impl::Ring::mark(end)) break;
  }
  job.ring_depth = std::max(job.ring_depth, end - std::min(completed, end));
  job.full_rings += end - consumed > impl::Ring::kSlots - kSlotsOfRun ? 1 : 0;
}

}  // namespace

JobSnapshot LocalJob::snapshot() const {
  JobSnapshot job{.name = name(),
                  .uid = uid(),
                  .run = static_cast<std::uint32_t>(roster_.tag()),
                  .serial = serial_,
                  .is_paused = interruption_.has_value()};
  for (const auto& [rank, state] : ranks_) {
    job.ranks += state.present ? 1 : 0;
    job.host_heap_bytes += size_of(state.heaps[wire::HOST_HEAP]);
    job.gpu_heap_bytes += size_of(state.heaps[wire::GPU_HEAP]);
    for (const auto& ring : state.rings) {
      if (ring) add_ring_to(job, ring->ring());
    }
    const Traffic& traffic = *state.traffic;
    for (const Traffic::Peer& peer : traffic.peers)
      job.work += {peer.operations, peer.put_bytes, peer.got_bytes};
    job.work += {.gpudirect_bytes = traffic.gpudirect_bytes,
                 .gpu_staged_bytes = traffic.gpu_staged_bytes,
                 .deferred_commands = traffic.deferred_commands};
  }
  return job;
}

/// A job's counts pass to the statistics as it is dropped, so the node's never go down.
MetricsSnapshot Node::snapshot() const {
  wire::DaemonStatus status;
  network_.describe(status);
  if (peers_) peers_->describe_security(status);
  MetricsSnapshot snapshot{.node = self_.name(),
                           .transport = status.transport().substr(0, status.transport().find(' ')),
                           .is_listed = membership_.is_listed(),
                           .cluster_nodes = static_cast<std::uint64_t>(membership_.members().nodes_size()),
                           .refusals = clients_.refusals(),
                           .usage = quotas_.usage()};
  if (status.certificate_expiry() != 0)
    snapshot.certificate_expiry = std::chrono::system_clock::from_time_t(status.certificate_expiry());
  for (const topology::Nic& nic : network_.nics()) snapshot.nics.push_back({nic.name, nic.is_up});
  for (const auto& [id, job] : jobs_) {
    JobSnapshot part = job->snapshot();
    snapshot.work += part.work;
    if (!job->over()) snapshot.jobs.push_back(std::move(part));
  }
  statistics_.add_to(snapshot);
  return snapshot;
}

DaemonHealth Node::health() const {
  const auto count = [](auto number, std::string_view noun) {
    return cat(number, ' ', noun, number == 1 ? "" : "s");
  };
  const std::string jobs = count(jobs_.size(), "job");
  if (std::ranges::any_of(watchdogs_, &WorkerWatchdog::is_stuck))
    return {.is_ready = false, .summary = describe_stuck_worker(), .is_alive = false};
  if (is_stopping_) return {false, cat("stopping, with ", jobs)};
  if (membership_.is_listed())
    return {true, cat(jobs, ", in a cluster of ", count(membership_.members().nodes_size(), "node"))};
  return {false, membership_.problem().empty() ? "waiting for the registry" : membership_.problem()};
}

}  // namespace farheap::daemon
