#include "daemon/regions/store/region_mapper.hpp"

#include <utility>

#include "daemon/network/rank_placement.hpp"

namespace farheap::daemon {
namespace {

/// What the set-up thread makes for one region.
struct RegionMappings {
  std::shared_ptr<Registered> memory;
  std::shared_ptr<Chunk> counter;
};

}  // namespace

void RegionMapper::map(StoredRegion& region, const wire::Register& memory) {
  const std::string& uuid = region.record.gpu();
  if (const auto open = gpu_queues_.find(uuid); open != gpu_queues_.end())
    region.gpu_queue = open->second.lock();
  if (uuid.empty() || region.gpu_queue) return map_on_setup_thread(region, memory);
  node_.gpus.open_gpu_queue(
      uuid, while_stored(regions_, region,
                         [this, memory](StoredRegion& waiting, const std::shared_ptr<GpuQueue>& gpu_queue,
                                        const std::optional<Failure>& failure) {
                           if (failure) return on_mapped_(waiting, failure);
                           std::weak_ptr<GpuQueue>& shared = gpu_queues_[waiting.record.gpu()];
                           if (shared.expired()) shared = gpu_queue;
                           waiting.gpu_queue = shared.lock();
                           map_on_setup_thread(waiting, memory);
                         }));
}

void RegionMapper::map_on_setup_thread(StoredRegion& region, const wire::Register& memory) {
  const std::shared_ptr<OpenGpu> gpu = region.gpu_queue ? region.gpu_queue->gpu : nullptr;
  if (gpu && !region.rails.is_strict) {
    RankPlacement placement(node_.network, region.record.owner(), {});
    placement.bind_gpu(node_.network, gpu->bus_id);
    region.rails = placement.rails;
  }
  const RegistrationPlan registration_plan =
      node_.network.nics().empty()
          ? RegistrationPlan()
          : node_.network.registration_plan(NodeContext::kSessionWorker, region.rails);
  SetupThread& thread = gpu ? gpu->thread : node_.host_setup;
  const auto made = std::make_shared<RegionMappings>();
  thread.submit(
      [=, &thread, &quotas = node_.quotas, record = region.record, offers = region.offers,
       lifetime = region.lifetime] {
        if (gpu && record.kind() == wire::RegionRecord::NAMED)
          lifetime->gpu_reservation =
              quotas.reserve(record.owner(), {.gpu_memory = offers->front().bytes}, gpu->uuid);
        if (record.kind() == wire::RegionRecord::EXPORT) {
          made->counter =
              thread.keep(std::make_unique<Chunk>(counter_of(record).offset, kCounterBytes, nullptr,
                                                  RegistrationPlan(), std::move(offers->back().memory)),
                          lifetime);
          offers->pop_back();
        }
        if (record.kind() != wire::RegionRecord::ENDPOINT)
          made->memory =
              thread.keep(std::make_unique<Registered>(memory, *offers, gpu, registration_plan), lifetime);
      },
      while_stored(regions_, region,
                   [this, made](StoredRegion& mapped, const std::optional<Failure>& failure) {
                     if (!failure) {
                       mapped.memory = std::move(made->memory);
                       mapped.counter = std::move(made->counter);
                     }
                     on_mapped_(mapped, failure);
                   }));
}

}  // namespace farheap::daemon
