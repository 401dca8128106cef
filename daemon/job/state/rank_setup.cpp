#include "daemon/job/state/rank_setup.hpp"

#include <utility>

namespace farheap::daemon {

std::shared_ptr<SharedRing> make_ring(const JobState& job, Producer producer, Descriptor file) {
  const std::size_t bytes = SharedRing::bytes_for_rank(producer);
  QuotaReservation reservation = job.node().quotas.reserve(job.uid(), {.pinned_memory = bytes, .regions = 1});
  auto ring = std::make_unique<SharedRing>(producer, bytes, std::move(file));
  return job.node().host_setup.keep(std::move(ring), std::move(reservation));
}

SetupThread& setup_thread_for(const JobState& job, const RankState& state, bool on_gpu) {
  return on_gpu ? state.gpu->gpu->thread : job.node().host_setup;
}

RegistrationPlan registration_plan_for(const JobState& job, const RankState& state) {
  if (!job.spans_nodes()) return {};
  return job.node().network.registration_plan(state.placement.worker, state.placement.rails);
}

/// The quota is reserved on the set-up thread too, because by then that thread has destroyed the memory that
/// was released earlier.
Task make_chunk_task(const JobState& job, const RankState& state, const wire::Extent& extent, Descriptor file,
                     bool is_adopted, const std::shared_ptr<NewChunk>& made) {
  const bool on_gpu = extent.heap() == wire::GPU_HEAP;
  const Amounts amounts{.gpu_memory = on_gpu && !is_adopted ? extent.bytes() : 0,
                        .pinned_memory = on_gpu ? 0 : extent.bytes(),
                        .regions = 1};
  return [amounts, extent, made, &thread = setup_thread_for(job, state, on_gpu), &quotas = job.node().quotas,
          uid = job.uid(), gpu = on_gpu ? state.gpu->gpu : nullptr, plan = registration_plan_for(job, state),
          file = std::make_shared<Descriptor>(std::move(file))] {
    QuotaReservation reservation = quotas.reserve(uid, amounts, gpu ? gpu->uuid : "");
    auto chunk = std::make_unique<Chunk>(extent.offset(), extent.bytes(), gpu, plan, std::move(*file));
    made->file = thread.keep(std::make_unique<Descriptor>(chunk->take_descriptor()));
    made->chunk = thread.keep(std::move(chunk), std::move(reservation));
  };
}

}  // namespace farheap::daemon
