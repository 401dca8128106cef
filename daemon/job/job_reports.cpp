#include "daemon/job/job_reports.hpp"

#include <algorithm>
#include <atomic>
#include <functional>
#include <utility>

#include "proto/limits.hpp"

namespace farheap::daemon {
namespace {

/// These limits keep a rank's report within a packet, and all of a job's reports within some tens of MiB.
constexpr std::size_t kMostPeersOfRank = 768;
constexpr std::size_t kMostPeersOfJob = 1 << 20;
constexpr int kMostTeamsOfRank = 512;
/// A staged put waits until this many slots of its ring are free. A ring with fewer counts as full.
constexpr std::uint64_t kSlotsForStagedPut = 64;

/// Returns the word at `offset`, or 0 if the heap has none there.
std::uint64_t peek(const HeapChunks& heap, std::uint64_t offset) {
  for (const auto& chunk : heap) {
    if (offset % 8 == 0 && chunk->holds(offset, 8))
      return std::atomic_ref(*reinterpret_cast<std::uint64_t*>(chunk->at(offset)))
          .load(std::memory_order_relaxed);
  }
  return 0;
}

/// Returns the transfer mode of the last chunk that no NIC has registered, because that chunk explains slow
/// transfers. If there is no such chunk, it returns the mode of the first chunk.
std::string transfer_mode_of(const HeapChunks& heap) {
  const NicRegistrations* chosen = nullptr;
  for (const auto& chunk : heap) {
    if (chosen == nullptr || !chunk->nic_registrations().any()) chosen = &chunk->nic_registrations();
  }
  return chosen != nullptr ? chosen->transfer_mode() : "";
}

void add_to(wire::RankReport::Peer& sum, const Traffic::Peer& peer) {
  sum.set_operations(sum.operations() + peer.operations);
  sum.set_put_bytes(sum.put_bytes() + peer.put_bytes);
  sum.set_got_bytes(sum.got_bytes() + peer.got_bytes);
  sum.set_staged_bytes(sum.staged_bytes() + peer.staged_bytes);
  sum.set_rma_bytes(sum.rma_bytes() + peer.rma_bytes);
}

void report_peers(const Traffic& traffic, wire::RankReport& report) {
  std::vector<std::pair<std::uint64_t, std::uint32_t>> busy;  // bytes and rank
  for (std::uint32_t rank = 0; rank < traffic.peers.size(); ++rank) {
    const Traffic::Peer& peer = traffic.peers[rank];
    if (peer.operations > 0) busy.emplace_back(peer.put_bytes + peer.got_bytes, rank);
  }
  std::ranges::sort(busy, std::greater());
  const std::size_t room = std::min(kMostPeersOfRank, kMostPeersOfJob / traffic.peers.size());
  for (std::size_t i = 0; i < busy.size(); ++i) {
    const std::uint32_t rank = busy[i].second;
    if (i < room) {
      wire::RankReport::Peer& entry = *report.add_peers();
      entry.set_rank(rank);
      add_to(entry, traffic.peers[rank]);
    } else {
      wire::RankReport::Peer& others = *report.mutable_other_peers();
      others.set_rank(others.rank() + 1);  // Here the field counts the ranks.
      add_to(others, traffic.peers[rank]);
    }
  }
}

void add_to(wire::Flow& flow, std::uint64_t operations, std::uint64_t out_bytes, std::uint64_t in_bytes) {
  flow.set_operations(flow.operations() + operations);
  flow.set_out_bytes(flow.out_bytes() + out_bytes);
  flow.set_in_bytes(flow.in_bytes() + in_bytes);
}

void report_flows(const std::vector<const Traffic*>& ranks, const wire::Roster& roster,
                  const Network& network, wire::JobStatus& status) {
  std::vector<wire::Flow> nodes(roster.nodes_size());
  for (int node = 0; node < roster.nodes_size(); ++node) nodes[node].set_name(roster.nodes(node).name());
  for (const topology::Nic& nic : network.nics()) status.add_nics()->set_name(nic.name);
  for (const Traffic* traffic : ranks) {
    for (int rank = 0; rank < roster.ranks_size(); ++rank) {
      const Traffic::Peer& peer = traffic->peers[rank];
      if (peer.operations == 0 || roster.ranks(rank).is_lost()) continue;
      for (wire::Flow* flow : {status.mutable_moved(), &nodes.at(roster.ranks(rank).node())})
        add_to(*flow, peer.operations, peer.put_bytes, peer.got_bytes);
    }
    for (int rail = 0; rail < status.nics_size(); ++rail)
      add_to(*status.mutable_nics(rail), 0, traffic->nics[rail].sent_bytes,
             traffic->nics[rail].received_bytes);
  }
  std::ranges::sort(nodes, std::greater(),
                    [](const wire::Flow& node) { return node.out_bytes() + node.in_bytes(); });
  nodes.resize(std::min<std::size_t>(nodes.size(), wire::JobStatus::MOST_PEERS));
  status.mutable_peers()->Add(nodes.begin(), nodes.end());
}

wire::RankReport rank_report(const JobState& job, Rank rank, const RankState& state) {
  const Network& network = job.node().network;
  const RankPlacement& placement = state.placement;
  wire::RankReport report;
  report.set_rank(index(rank));
  report.set_node(job.node().self.name());
  report.set_gpu(state.gpu ? cat(placement.gpu, ' ', state.gpu->gpu->description) : placement.gpu);
  report.set_cpus(topology::describe(placement.cpus).substr(0, 1024));
  for (const Rail rail : placement.rails.preferred) {
    if (job.spans_nodes()) report.add_nics(network.nics()[rail].name);
  }
  report.set_nic_reason(job.spans_nodes() ? placement.reason : "the job has one node");
  report.set_worker(network.worker_resources()[placement.worker].describe());
  report.set_warning(placement.warning(network, job.spans_nodes()));
  report.set_host_heap_bytes(total_bytes(state.heaps[wire::HOST_HEAP]));
  report.set_gpu_heap_bytes(total_bytes(state.heaps[wire::GPU_HEAP]));
  report.set_host_bulk(transfer_mode_of(state.heaps[wire::HOST_HEAP]));
  report.set_gpu_bulk(transfer_mode_of(state.heaps[wire::GPU_HEAP]));

  const Traffic& traffic = *state.traffic;
  report.set_gpudirect_bytes(traffic.gpudirect_bytes);
  report.set_gpu_staged_bytes(traffic.gpu_staged_bytes);
  report_peers(traffic, report);
  for (std::size_t rail = 0; rail < traffic.nics.size(); ++rail) {
    if (traffic.nics[rail].sent_bytes == 0) continue;
    wire::RankReport::Link& link = *report.add_links();
    link.set_nic(network.nics()[rail].name);
    link.set_sent_bytes(traffic.nics[rail].sent_bytes);
    link.set_received_bytes(traffic.nics[rail].received_bytes);
  }
  for (const auto& [other, path] : state.gpu_paths) {
    const auto failure = state.failed_mappings.find(other);
    if (path.direct && failure == state.failed_mappings.end()) continue;
    wire::RankReport::Unmapped& unmapped = *report.add_unmapped();
    unmapped.set_rank(index(other));
    unmapped.set_reason(path.direct ? failure->second : path.why_proxied);
  }
  return report;
}

/// The worker keeps its positions to itself, so this function reads the ring as a producer would. A rank can
/// write anything there. That can make the figures of its own job wrong, but it cannot make the loop long.
void add_ring_to(JobSnapshot& snapshot, impl::Ring& ring) {
  const auto load = [](std::uint64_t& word) { return std::atomic_ref(word).load(std::memory_order_relaxed); };
  const Ticket completed = load(ring.completed);
  const Ticket consumed = load(ring.consumed);
  Ticket end = load(ring.taken);
  for (; end - consumed < impl::Ring::kSlots; ++end) {
    const std::uint64_t word = load(ring.slots[impl::Ring::index(end)].words[0]);
    if ((word & impl::Slot::kMark) != impl::Ring::mark(end)) break;
  }
  snapshot.ring_depth = std::max(snapshot.ring_depth, end - std::min(completed, end));
  if (end - consumed > impl::Ring::kSlots - kSlotsForStagedPut) ++snapshot.full_rings;
}

}  // namespace

wire::JobStatus job_status(const JobState& job, const std::string& pause_reason) {
  wire::JobStatus status;
  status.set_name(job.name());
  status.set_uid(job.uid());
  status.set_size(job.size());
  status.set_nodes(job.roster().nodes_size());
  if (job.has_roster()) status.set_home(job.roster().nodes(0).name());
  status.set_serial(job.serial());
  status.set_pause(pause_reason.substr(0, kMaxReasonBytes));
  status.set_age_ns((Clock::now() - job.started()).count());
  std::vector<const Traffic*> traffic;
  for (const auto& [rank, state] : job.ranks()) {
    traffic.push_back(state.traffic.get());
    if (state.is_present) status.add_local_ranks(index(rank));
    status.set_host_bytes(status.host_bytes() + total_bytes(state.heaps[wire::HOST_HEAP]));
    status.set_gpu_bytes(status.gpu_bytes() + total_bytes(state.heaps[wire::GPU_HEAP]));
  }
  if (job.has_roster()) report_flows(traffic, job.roster(), job.node().network, status);
  return status;
}

JobRecord job_outline(const JobState& job) {
  JobRecord record{.id = job.id(),
                   .token = job.token(),
                   .tag = job.roster().tag(),
                   .since = job.is_over() ? Clock::now() : job.started()};
  record.report.set_name(job.name());
  record.report.set_uid(job.uid());
  record.report.set_size(job.size());
  record.report.set_nodes(job.roster().nodes_size());
  record.report.set_has_ended(job.is_over());
  record.report.set_failure(job.failure());
  if (job.has_roster()) record.nodes.assign(job.roster().nodes().begin(), job.roster().nodes().end());
  return record;
}

JobRecord job_record(const JobState& job) {
  JobRecord record = job_outline(job);
  for (const auto& [rank, state] : job.ranks()) {
    record.ranks.push_back(rank_report(job, rank, state));
    if (!state.is_present) record.departed.push_back(rank);
  }
  return record;
}

std::vector<wire::RankProgress> job_progress(const JobState& job) {
  std::vector<wire::RankProgress> progress;
  for (const auto& [rank, state] : job.ranks()) {
    wire::RankProgress& entry = progress.emplace_back();
    entry.set_rank(index(rank));
    entry.set_has_left(!state.is_present);
    if (const auto& open = state.table.open_requests(); !open.empty()) {
      entry.set_is_allocating(true);
      *entry.mutable_allocates_with() = open.begin()->second.team();
    }
    for (const std::uint64_t workspace : state.table.workspaces()) {
      if (entry.teams_size() == kMostTeamsOfRank) break;
      wire::RankProgress::Team& team = *entry.add_teams();
      team.set_workspace(workspace);
      team.set_barriers(peek(state.heaps[wire::HOST_HEAP], workspace));
    }
  }
  return progress;
}

JobSnapshot job_snapshot(const JobState& job, bool is_paused) {
  JobSnapshot snapshot{.name = job.name(),
                       .uid = job.uid(),
                       .run = static_cast<std::uint32_t>(job.roster().tag()),
                       .serial = job.serial(),
                       .is_paused = is_paused};
  for (const auto& [rank, state] : job.ranks()) {
    if (state.is_present) ++snapshot.ranks;
    snapshot.host_heap_bytes += total_bytes(state.heaps[wire::HOST_HEAP]);
    snapshot.gpu_heap_bytes += total_bytes(state.heaps[wire::GPU_HEAP]);
    if (state.host_ring) add_ring_to(snapshot, state.host_ring->ring());
    if (state.gpu_ring) add_ring_to(snapshot, state.gpu_ring->ring());
    const Traffic& traffic = *state.traffic;
    for (const Traffic::Peer& peer : traffic.peers)
      snapshot.work += {peer.operations, peer.put_bytes, peer.got_bytes};
    snapshot.work += {.gpudirect_bytes = traffic.gpudirect_bytes,
                      .gpu_staged_bytes = traffic.gpu_staged_bytes,
                      .deferred_commands = traffic.deferred_commands};
  }
  return snapshot;
}

wire::Placement describe_placement(const JobState& job, const RankState& state) {
  const RankPlacement& placement = state.placement;
  const std::string nics = topology::name_nics(
      job.node().network.nics(), {placement.rails.preferred.begin(), placement.rails.preferred.end()});
  wire::Placement summary;
  summary.set_summary(
      cat(placement.gpu.empty() ? "no GPU yet" : "GPU " + placement.gpu, ", CPUs ",
          topology::describe(placement.cpus).substr(0, 1024), ", ",
          job.spans_nodes() ? cat("NIC ", nics, " (", placement.reason, ')') : "no NIC is needed"));
  summary.set_warning(placement.warning(job.node().network, job.spans_nodes()));
  return summary;
}

}  // namespace farheap::daemon
