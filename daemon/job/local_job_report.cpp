// What a node says about its part in a job: to the command-line tool, and to the ranks.
#include <algorithm>
#include <atomic>
#include <numeric>

#include "daemon/job/local_job.hpp"
#include "proto/limits.hpp"

namespace farheap::daemon {
namespace {

/// These keep a rank's report within a packet, and a whole job's within some tens of MiB.
constexpr std::size_t kMostPeersOfRank = 768;
constexpr std::size_t kMostPeersOfJob = 1 << 20;
constexpr int kMostTeamsOfRank = 512;

/// The word at `offset`, or 0 if there is none.
std::uint64_t peek(const std::vector<std::shared_ptr<Chunk>>& heap, std::uint64_t offset) {
  for (const auto& chunk : heap) {
    if (offset % 8 == 0 && chunk->holds(offset, 8))
      return std::atomic_ref(*reinterpret_cast<std::uint64_t*>(chunk->at(offset)))
          .load(std::memory_order_relaxed);
  }
  return 0;
}

/// That of the last chunk with no window, if there is one, as that is the news.
std::string verdict_on(const std::vector<std::shared_ptr<Chunk>>& heap) {
  const NicRegistrations* telling = nullptr;
  for (const auto& chunk : heap) {
    if (telling == nullptr || !chunk->nic_registrations().any()) telling = &chunk->nic_registrations();
  }
  return telling != nullptr ? telling->transfer_mode() : "";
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
    wire::RankReport::Peer& entry = i < room ? *report.add_peers() : *report.mutable_other_peers();
    entry.set_rank(i < room ? busy[i].second : entry.rank() + 1);
    add_to(entry, traffic.peers[busy[i].second]);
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

}  // namespace

std::uint64_t LocalJob::size_of(const Chunks& heap) {
  return std::accumulate(heap.begin(), heap.end(), std::uint64_t{0},
                         [](std::uint64_t sum, const auto& chunk) { return sum + chunk->bytes(); });
}

wire::JobStatus LocalJob::status() const {
  wire::JobStatus status;
  status.set_name(roster_.name());
  status.set_uid(uid());
  status.set_size(roster_.ranks_size());
  status.set_nodes(roster_.nodes_size());
  if (has_roster()) status.set_home(roster_.nodes(0).name());
  status.set_serial(serial_);
  if (interruption_) status.set_pause(interruption_->reason.substr(0, kMaxReasonBytes));
  status.set_age_ns((Clock::now() - started_).count());
  std::vector<const Traffic*> traffic;
  for (const auto& [rank, state] : ranks_) {
    traffic.push_back(state.traffic.get());
    if (state.present) status.add_local_ranks(index(rank));
    status.set_host_bytes(status.host_bytes() + size_of(state.heaps[wire::HOST_HEAP]));
    status.set_gpu_bytes(status.gpu_bytes() + size_of(state.heaps[wire::GPU_HEAP]));
  }
  if (has_roster()) report_flows(traffic, roster_, node_.network, status);
  return status;
}

JobRecord LocalJob::outline() const {
  JobRecord record{
      .id = id_, .token = token(), .tag = roster_.tag(), .since = over_ ? Clock::now() : started_};
  record.report.set_name(roster_.name());
  record.report.set_uid(uid());
  record.report.set_size(roster_.ranks_size());
  record.report.set_nodes(roster_.nodes_size());
  record.report.set_has_ended(over_);
  record.report.set_failure(failure_);
  if (has_roster()) record.nodes.assign(roster_.nodes().begin(), roster_.nodes().end());
  return record;
}

JobRecord LocalJob::record() const {
  JobRecord record = outline();
  for (const auto& [rank, state] : ranks_) {
    record.ranks.push_back(report(rank, state));
    if (!state.present) record.departed.push_back(rank);
  }
  return record;
}

std::vector<wire::RankProgress> LocalJob::progress() const {
  std::vector<wire::RankProgress> progress;
  for (const auto& [rank, state] : ranks_) {
    wire::RankProgress& entry = progress.emplace_back();
    entry.set_rank(index(rank));
    entry.set_has_left(!state.present);
    if (const auto& votes = state.table.open_requests(); !votes.empty()) {
      entry.set_is_allocating(true);
      *entry.mutable_allocates_with() = votes.begin()->second.team();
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

wire::RankReport LocalJob::report(Rank rank, const RankState& state) const {
  const Network& network = node_.network;
  const RankPlacement& placement = state.placement;
  wire::RankReport report;
  report.set_rank(index(rank));
  report.set_node(node_.self.name());
  report.set_gpu(state.gpu ? cat(placement.gpu, ' ', state.gpu->gpu->description) : placement.gpu);
  report.set_cpus(topology::describe(placement.cpus).substr(0, 1024));
  for (const Rail rail : placement.rails.preferred) {
    if (spans_nodes_) report.add_nics(network.nics()[rail].name);
  }
  report.set_nic_reason(spans_nodes_ ? placement.reason : "the job has one node");
  report.set_worker(network.worker_resources()[placement.worker].describe());
  report.set_warning(placement.warning(network, spans_nodes_));
  report.set_host_heap_bytes(size_of(state.heaps[wire::HOST_HEAP]));
  report.set_gpu_heap_bytes(size_of(state.heaps[wire::GPU_HEAP]));
  report.set_host_bulk(verdict_on(state.heaps[wire::HOST_HEAP]));
  report.set_gpu_bulk(verdict_on(state.heaps[wire::GPU_HEAP]));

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
  for (const auto& [other, mate] : ranks_) {
    if (other == rank || !state.gpu || !mate.gpu) continue;
    if (const GpuPath path = choose_path(state.links, mate.links); !path.direct) {
      wire::RankReport::Unmapped& unmapped = *report.add_unmapped();
      unmapped.set_rank(index(other));
      unmapped.set_reason(path.why_proxied);
    }
  }
  return report;
}

wire::Placement LocalJob::describe_placement(const RankState& state) const {
  const RankPlacement& placement = state.placement;
  const std::string nics = topology::name_nics(
      node_.network.nics(), {placement.rails.preferred.begin(), placement.rails.preferred.end()});
  wire::Placement summary;
  summary.set_summary(
      cat(placement.gpu.empty() ? "no GPU yet" : "GPU " + placement.gpu, ", CPUs ",
          topology::describe(placement.cpus).substr(0, 1024), ", ",
          spans_nodes_ ? cat("NIC ", nics, " (", placement.reason, ')') : "no NIC is needed"));
  summary.set_warning(placement.warning(node_.network, spans_nodes_));
  return summary;
}

}  // namespace farheap::daemon
