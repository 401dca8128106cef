#include "daemon/regions/session/session_setup.hpp"

#include <map>
#include <memory>
#include <utility>

#include "daemon/cluster/registry/roster.hpp"

namespace farheap::daemon {
namespace {

/// Throws if the two daemons cannot exchange data.
JobLayout make_session_layout(JobId id, const wire::SessionMessage::Open& open) {
  std::map<std::uint32_t, wire::JoinRequest> ranks;
  *ranks[0].mutable_node() = open.node();
  *ranks[0].mutable_worker_address() = open.worker_address();
  *ranks[1].mutable_node() = open.target().node();
  *ranks[1].mutable_worker_address() = open.target().worker_address();
  ranks[0].mutable_join()->set_size(2);
  return make_layout(id, make_roster(ranks));
}

/// The daemon needs only its mapping, so the descriptor closes once it has been sent.
Attachment sent_once(Descriptor descriptor) { return std::make_shared<Descriptor>(std::move(descriptor)); }

/// The client relies on the order of the descriptors: ring, doorbell, page, inbox.
RankResources create_end_memory(const NodeContext& node, uid_t uid, SessionEnd& end,
                                EndpointSessions& endpoint) {
  const auto reserve = [&](std::uint64_t bytes) {
    return node.quotas.reserve(uid, {.pinned_memory = bytes, .regions = 1});
  };
  RankResources resources;
  const auto ring =
      node.host_setup.keep(std::make_unique<SharedRing>(*end.producer), reserve(sizeof(impl::Ring)));
  ring->doorbell = {};  // The endpoint's doorbell serves all of its rings.
  end.descriptors.push_back(sent_once(std::move(ring->file)));
  if (end.producer == Producer::gpu) {
    resources.gpu_ring = ring;
    return resources;
  }

  resources.host_ring = ring;
  const std::shared_ptr<EndpointDoorbell>& doorbell = endpoint.doorbell();
  end.descriptors.emplace_back(doorbell, &doorbell->event);
  end.descriptors.emplace_back(doorbell, &doorbell->page.descriptor());
  if (end.peer != 0) {
    const auto inbox =
        node.host_setup.keep(std::make_unique<Chunk>(0, kInboxBytes, nullptr), reserve(kInboxBytes));
    end.descriptors.push_back(sent_once(inbox->take_descriptor()));
    resources.host_heap = {inbox, {doorbell, &doorbell->page}};
  }
  return resources;
}

}  // namespace

void install_session_end(const NodeContext& node, SessionEndId id, SessionEnd& end,
                         EndpointSessions* endpoint, const wire::SessionMessage::Open& open,
                         const Rails& rails) {
  const auto [job, rank] = id;
  JobLayout layout = make_session_layout(job, open);
  layout.no_zero_copy = true;
  end.reservation = node.quotas.reserve(open.asker().uid(), {.regions = 1});
  RankResources resources;
  if (endpoint != nullptr) resources = create_end_memory(node, open.asker().uid(), end, *endpoint);

  // Within a node both ends share one job on the worker, which the initiator's end creates.
  if (!node.is_self(end.remote_node) || rank == kInitiator) {
    layout.own_index = layout.worker_index_of[index(rank)];
    layout.stats = node.statistics.stats_for(layout);
    const auto traffic = std::make_shared<Traffic>(2, node.network.nics().size());
    node.session_worker.add_job(std::move(layout), {{kInitiator, rails, traffic}, {kTarget, rails, traffic}});
  }
  if (endpoint != nullptr) endpoint->add_end(id, end, resources);
  node.session_worker.install_rank(job, rank, std::move(resources));
}

void install_target_region(Worker& worker, JobId session, const StoredRegion& region) {
  RankResources resources{.gpu_queue = region.gpu_queue};
  const bool is_on_gpu = data_of(region.record).region == impl::Region::gpu_heap;
  auto& heap = is_on_gpu ? resources.gpu_heap : resources.host_heap;
  heap.push_back(std::make_shared<Chunk>(region.memory));
  if (const std::shared_ptr<Chunk>& counter = region.counter) {
    resources.host_heap.push_back(counter);
    const std::byte* closed_word = counter->at(counter->offset() + kClosedWordOffset);
    resources.status = {counter, reinterpret_cast<const std::uint64_t*>(closed_word)};
  }
  worker.install_rank(session, kTarget, std::move(resources));
}

}  // namespace farheap::daemon
