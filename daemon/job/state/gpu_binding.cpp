#include "daemon/job/state/gpu_binding.hpp"

#include <algorithm>
#include <utility>
#include <vector>

#include "proto/limits.hpp"

namespace farheap::daemon {
namespace {

/// Another rank's kernels will send their atomics to the daemon.
void expect_proxied_atomics(const RankState& target) {
  if (!target.gpu->gpu->can_rely_on_kernel) target.gpu->may_share_atomics = false;
}

/// A rank keeps a path that it has mapped under an earlier daemon, whatever this one would choose. Returns a
/// failure if that path corrupts data.
std::optional<Failure> record_path(JobState& job, Rank from, Rank to, GpuPath path) {
  if (!path.native_atomics) expect_proxied_atomics(job.at(to));
  RankState& origin = job.at(from);
  if (!path.direct && origin.mapped_before.contains(to)) {
    if (path.corrupts_data)
      return Failure(Code::unavailable, "the job has used a faulty link: ", path.why_proxied);
    path = {.direct = true, .native_atomics = false};
  }
  origin.gpu_paths[to] = job.node().gpus.link_override().limit(std::move(path), index(from), index(to));
  return std::nullopt;
}

}  // namespace

/// Once kernels apply atomics to a heap, the daemon needs a kernel for those of other ranks. So it lets them
/// only if its kernel is sure to run, or if no other rank's kernel will send it any.
void assign_gpu(JobState& job, Rank rank, std::shared_ptr<GpuQueue> gpu_queue) {
  RankState& state = job.at(rank);
  const OpenGpu& gpu = *gpu_queue->gpu;
  const LinkOverride& link_override = job.node().gpus.link_override();
  state.placement.bind_gpu(job.node().network, gpu.bus_id);
  gpu_queue->may_share_atomics =
      gpu.can_rely_on_kernel || (gpu.delivery_kernel && !job.spans_nodes() && link_override.is_empty() &&
                                 has_native_atomics_with_all(gpu.links, gpu.all_bus_ids.size()));
  state.gpu = std::move(gpu_queue);
}

void find_gpu_paths(JobState& job, Rank rank, const Done& done) {
  const RankState& state = job.at(rank);
  std::vector<std::pair<Rank, Rank>> ranks;
  std::vector<Gpus::Pair> gpus;
  for (const auto& [other, other_state] : job.ranks()) {
    if (other == rank || !other_state.gpu) continue;
    ranks.insert(ranks.end(), {{rank, other}, {other, rank}});
    gpus.insert(gpus.end(), {{state.gpu->gpu, other_state.gpu->gpu}, {other_state.gpu->gpu, state.gpu->gpu}});
  }
  const auto record = [&job, ranks, done](const std::vector<GpuPath>& paths, std::optional<Failure> failure) {
    for (std::size_t i = 0; i < paths.size() && !failure; ++i)
      failure = record_path(job, ranks[i].first, ranks[i].second, paths[i]);
    done(failure);
  };
  job.node().gpus.find_paths(std::move(gpus), job.unless_over(record));
}

void note_failed_mapping(JobState& job, Rank rank, const wire::MappingFailed& report) {
  const Rank owner{report.rank()};
  if (report.rank() >= static_cast<std::uint32_t>(job.size())) return;
  std::map<Rank, std::string>& failures = job.at(rank).failed_mappings;
  if (failures.size() < kMaxRanksPerNode)
    failures[owner] = printable(report.reason().substr(0, kMaxReasonBytes / 4));
  if (job.ranks().contains(owner) && job.at(owner).gpu) expect_proxied_atomics(job.at(owner));
}

std::string warn_of_shared_gpu(const JobState& job, Rank rank, std::uint32_t visible_gpus) {
  const std::shared_ptr<OpenGpu>& gpu = job.ranks().at(rank).gpu->gpu;
  const std::size_t sharers = std::ranges::count_if(
      job.ranks(), [&](const auto& other) { return other.second.gpu && other.second.gpu->gpu == gpu; });
  const std::size_t gpus = std::max(visible_gpus, 1U);
  const std::size_t even_share = (job.ranks().size() + gpus - 1) / gpus;
  if (sharers != even_share + 1) return "";
  return cat("shares its GPU with other ranks, which slows them all, although it sees ", visible_gpus,
             " GPUs; choose the GPU by the local rank before the first use of GPU memory, ",
             "or hide the others with CUDA_VISIBLE_DEVICES");
}

}  // namespace farheap::daemon
