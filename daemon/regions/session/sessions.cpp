#include "daemon/regions/session/sessions.hpp"

#include <future>

#include "common/random.hpp"
#include "daemon/cluster/registry/roster.hpp"
#include "daemon/network/rank_placement.hpp"
#include "daemon/proxy/endpoint_doorbell.hpp"
#include "proto/wire_error.hpp"

namespace farheap::daemon {
namespace {

using Open = wire::SessionMessage::Open;

std::pair<JobId, Rank> opposite(std::pair<JobId, Rank> end) {
  return {end.first, end.second == kInitiator ? kTarget : kInitiator};
}

wire::Closed closed_by(const Failure& why) {
  wire::Closed notice;
  *notice.mutable_error() = to_wire_error(why);
  return notice;
}

wire::SessionMessage ended_message(const wire::Closed& reason) {
  wire::SessionMessage message;
  *message.mutable_ended() = reason;
  return message;
}

/// Throws if the two daemons cannot exchange data.
JobLayout make_session_layout(JobId id, const Open& open) {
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

}  // namespace

Sessions::~Sessions() {
  for (const auto& [id, end] : ends_) node_.worker.remove_job(id.first);
  const auto dropped = std::make_shared<std::promise<void>>();
  node_.worker.after_changes([dropped] { dropped->set_value(); });
  dropped->get_future().wait();
}

void Sessions::connect(ClientId client, const wire::Credentials& asker, const wire::Connect& request,
                       const wire::RegionLocation& target) {
  const wire::RegionRecord& record = target.record();
  const bool is_peer = record.kind() == wire::RegionRecord::ENDPOINT;
  if (is_peer != (request.initiator() != 0) || (is_peer && request.for_kernels()))
    throw Failure(Code::invalid_argument, describe(record),
                  is_peer ? " has no memory" : " takes no messages");
  wire::SessionMessage message;
  Open& open = *message.mutable_open();
  *open.mutable_target() = target;
  *open.mutable_asker() = asker;
  open.set_initiator(request.initiator());
  *open.mutable_node() = node_.self;
  *open.mutable_worker_address() = node_.network.worker_address(NodeContext::kSessionWorker);

  wire::Join hints;
  *hints.mutable_affinity_hints() = request.affinity_hints();
  const EndId id{JobId{random_id()}, kInitiator};
  open_end(id, {client, key_of(record), is_peer ? record.id() : 0, describe(record), target.node()}, open,
           request.for_kernels() ? Producer::gpu : Producer::host,
           RankPlacement(node_.network, asker.uid(), hints).rails);
  connecting_[id] = RunningClock::now() + node_.reply_timeout();
  after_worker([this, id, message] {
    if (ends_.contains(id)) send(message.open().target().node().address(), opposite(id), message);
  });
}

void Sessions::open_end(EndId id, End end, const Open& open, std::optional<Producer> producer,
                        const Rails& rails) {
  if (end.client && endpoints_[*end.client].ends.size() == kMaxSessions)
    throw Failure(Code::exhausted, "an endpoint is connected to up to ", kMaxSessions,
                  " regions and peers; close some");
  JobLayout layout = make_session_layout(id.first, open);
  layout.no_zero_copy = true;
  const auto reserve = [&](std::uint64_t bytes) {
    return node_.quotas.reserve(open.asker().uid(), {.pinned_memory = bytes, .regions = 1});
  };
  end.reservation = reserve(0);
  end.producer = producer;
  end.serial = ++last_serial_;
  std::shared_ptr<SharedRing> ring;
  if (producer) {
    ring = node_.host_setup.keep(std::make_unique<SharedRing>(*producer), reserve(sizeof(impl::Ring)));
    ring->doorbell = {};  // the endpoint's serves it
    end.descriptors.push_back(sent_once(std::move(ring->file)));
  }
  std::vector<std::shared_ptr<Chunk>> host_heap;
  if (producer == Producer::host) {
    const std::shared_ptr<EndpointDoorbell>& doorbell = doorbell_of(*end.client);
    end.descriptors.emplace_back(doorbell, &doorbell->event);
    end.descriptors.emplace_back(doorbell, &doorbell->page.descriptor());
    if (end.peer != 0) {
      const auto inbox =
          node_.host_setup.keep(std::make_unique<Chunk>(0, kInboxBytes, nullptr), reserve(kInboxBytes));
      end.descriptors.push_back(sent_once(inbox->take_descriptor()));
      host_heap = {inbox, {doorbell, &doorbell->page}};
    }
  }

  // Within a node both ranks are at one station, which the caller's end makes.
  const auto [job, rank] = id;
  const bool is_within = node_.is_self(end.remote_node);
  if (!is_within || rank == kInitiator) {
    layout.own_index = layout.worker_index_of[index(rank)];
    layout.stats = node_.statistics.stats_for(layout);
    const auto traffic = std::make_shared<Traffic>(2, node_.network.nics().size());
    node_.worker.add_job(std::move(layout), {{kInitiator, rails, traffic}, {kTarget, rails, traffic}});
  }
  RankResources resources{.host_heap = std::move(host_heap)};
  if (producer == Producer::host) resources.host_ring = ring;
  if (producer == Producer::gpu) resources.gpu_ring = ring;
  if (end.client) endpoints_[*end.client].ends.insert(id);
  if (end.uses_exports()) {
    const EndpointSessions& endpoint = endpoints_[*end.client];
    resources.shared_regions = endpoint.host_exports;
    for (const RegionKey& key : endpoint.exports) {
      if (const StoredRegion& region = *store_.regions().find(key); region.gpu_queue)
        install_gpu_export(id, region);
    }
  }
  node_.worker.install_rank(job, rank, std::move(resources));
  if (rank == kTarget) by_target_.emplace(end.target, job);
  ends_.emplace(id, std::move(end));
}

const std::shared_ptr<EndpointDoorbell>& Sessions::doorbell_of(ClientId client) {
  EndpointSessions& endpoint = endpoints_[client];
  if (!endpoint.doorbell) {
    auto doorbell = node_.host_setup.keep(std::make_unique<EndpointDoorbell>());
    node_.worker.add_doorbell(doorbell);
    endpoint.doorbell = std::move(doorbell);
  }
  return endpoint.doorbell;
}

void Sessions::install_gpu_export(EndId id, const StoredRegion& region) {
  node_.worker.install_rank(
      id.first, id.second,
      {.gpu_queue = region.gpu_queue, .regions = {{region.local_region, region.memory}}});
}

std::size_t Sessions::count_exports(ClientId client) const {
  const auto endpoint = endpoints_.find(client);
  return endpoint != endpoints_.end() ? endpoint->second.exports.size() : 0;
}

void Sessions::add_export(const StoredRegion& region, Task then) {
  EndpointSessions& endpoint = endpoints_[*region.maker];
  endpoint.exports.insert(key_of(region.record));
  if (region.gpu_queue) {
    for (const EndId& id : endpoint.ends) {
      if (ends_.at(id).uses_exports()) install_gpu_export(id, region);
    }
  } else {
    node_.worker.after_changes([exports = endpoint.host_exports, number = region.local_region,
                                memory = region.memory] { (*exports)[number] = memory; });
  }
  after_worker(std::move(then));
}

void Sessions::handle(const std::string& sender, JobId id, const wire::SessionMessage& message) {
  const EndId own{id, message.to_rank() == index(kInitiator) ? kInitiator : kTarget};
  if (message.has_open()) return accept(id, message.open());
  if (!ends_.contains(own)) {
    if (message.has_ended()) return;
    wire::Closed unknown =
        closed_by(Failure(Code::peer_lost, "node ", node_.self.name(), " has restarted or lost touch"));
    unknown.mutable_what()->set_session(
        static_cast<std::uint64_t>(id));  // which no other ending in a note has
    return send(sender, opposite(own), ended_message(unknown));
  }
  if (message.has_accepted() && connecting_.erase(own) > 0) {
    start_probing(own);
    send_to_client(own);
  }
  if (message.has_ended()) {
    const auto remote = remote_nodes_.find(ends_.at(own).remote_node.address());
    if (remote != remote_nodes_.end() && message.ended().has_what()) remote->second.has_lost_one = true;
    close(own, message.ended(), std::nullopt);
  }
}

void Sessions::accept(JobId id, const Open& open) {
  const wire::RegionQuery query = query_for(open.target().record());
  const auto refuse = [this, id, address = open.node().address()](const Failure& why) {
    send(address, {id, kInitiator}, ended_message(closed_by(why)));
  };
  // The daemon before this one has listed it, and it may be here again.
  if (!node_.is_self(open.target().node()) && open.target().record().kind() != wire::RegionRecord::ENDPOINT)
    return refuse(Failure(Code::peer_lost, "node ", node_.self.name(), " has just restarted; try again"));
  StoredRegion* target =
      node_.is_self(open.target().node()) ? store_.regions().find(query, open.asker()) : nullptr;
  if (target == nullptr) return refuse(absence_of(query, open.asker().uid()));
  RegionStore::when_ready(*target, [this, target, id, open, refuse](const std::optional<Failure>& failure) {
    try {
      if (failure) throw Failure(*failure);
      accept_at(*target, id, open);
    } catch (const Failure& why) {
      refuse(why);
    }
  });
}

void Sessions::accept_at(const StoredRegion& target, JobId id, const Open& open) {
  const EndId own{id, kTarget};
  const bool is_peer = target.is(wire::RegionRecord::ENDPOINT);
  if (is_peer != (open.initiator() != 0) || ends_.contains(own))
    throw Failure(Code::stale, "it has been replaced");
  open_end(own,
           {is_peer ? target.maker : std::nullopt, key_of(target.record), open.initiator(),
            cat("endpoint ", hex(open.initiator())), open.node()},
           open, is_peer ? std::optional(Producer::host) : std::nullopt, target.rails);
  if (!is_peer) {
    RankResources resources{.gpu_queue = target.gpu_queue};
    const bool is_on_gpu = data_of(target.record).region == impl::Region::gpu_heap;
    auto& heap = is_on_gpu ? resources.gpu_heap : resources.host_heap;
    heap.push_back(std::make_shared<Chunk>(target.memory));
    if (const std::shared_ptr<Chunk>& counter = target.counter) {
      resources.host_heap.push_back(counter);
      const std::byte* closed_word = counter->at(counter->offset() + kClosedWordOffset);
      resources.status = {counter, reinterpret_cast<const std::uint64_t*>(closed_word)};
    }
    node_.worker.install_rank(id, kTarget, std::move(resources));
  }
  after_worker([this, own] {
    if (!ends_.contains(own)) return;
    start_probing(own);
    if (ends_.at(own).client) send_to_client(own);
    wire::SessionMessage message;
    message.mutable_accepted();
    send(ends_.at(own).remote_node.address(), opposite(own), message);
  });
}

void Sessions::send_to_client(EndId id) {
  End& end = ends_.at(id);
  const bool is_initiator = id.second == kInitiator;
  wire::Reply reply;
  reply.mutable_passed_fd();
  for (const Attachment& descriptor : std::exchange(end.descriptors, {}))
    node_.clients.send(*end.client, reply, descriptor);
  wire::Connected& connected = is_initiator ? *reply.mutable_connected() : *reply.mutable_incoming();
  connected.set_session(static_cast<std::uint64_t>(id.first));
  connected.set_peer(end.peer);
  is_initiator ? node_.clients.answer(*end.client, reply) : node_.clients.send(*end.client, reply);
}

/// The client hears only once the worker has stopped, since it will then use its memory for something else.
void Sessions::close(EndId id, const std::optional<wire::Closed>& here,
                     const std::optional<wire::Closed>& there) {
  const End end = std::move(ends_.extract(id).mapped());
  const bool was_connecting = connecting_.erase(id) > 0;
  stop_probing(end);
  if (id.second == kTarget) by_target_.erase({end.target, id.first});
  if (there) send(end.remote_node.address(), opposite(id), ended_message(*there));
  if (end.client) endpoints_[*end.client].ends.erase(id);
  if (!end.client || !here) return node_.worker.remove_job(id.first);
  wire::Reply reply;
  *reply.mutable_closed() = *here;
  reply.mutable_closed()->mutable_what()->set_session(static_cast<std::uint64_t>(id.first));
  const Task report = [this, client = *end.client, was_connecting, reply] {
    was_connecting ? node_.clients.refuse(client, to_failure(reply.closed().error()))
                   : node_.clients.send(client, reply);
  };
  node_.worker.remove_job(id.first, [&loop = node_.loop, report] { loop.post(report); });
}

void Sessions::end_region(const StoredRegion& region, const Failure& why) {
  const RegionKey key = key_of(region.record);
  for (auto entry = by_target_.lower_bound({key, {}}); entry != by_target_.end() && entry->first == key;)
    close({entry++->second, kTarget}, closed_by(why), closed_by(why));

  const auto endpoint = region.maker ? endpoints_.find(*region.maker) : endpoints_.end();
  if (endpoint == endpoints_.end() || endpoint->second.exports.erase(key) == 0) return;
  if (!region.gpu_queue) {
    // A tie that dozes has no command under way.
    const auto& exports = endpoint->second.host_exports;
    node_.worker.change_awake_jobs(
        endpoint->second.doorbell,
        [exports, number = region.local_region](ProxyJob& job) { job.keep_until_drained(*exports, number); });
    return node_.worker.after_changes([exports, number = region.local_region] { exports->erase(number); });
  }
  for (const EndId& id : endpoint->second.ends) {
    if (!ends_.at(id).uses_exports()) continue;
    node_.worker.change_job(id.first, [id, number = region.local_region](ProxyJob& session) {
      session.when_drained([&memory = session.memory(id.second), number] { memory.remove_region(number); });
    });
  }
}

/// An endpoint that has called itself has both ends. It hears when the worker has stopped, as for any end.
void Sessions::disconnect(ClientId client, JobId id) {
  for (const Rank rank : {kInitiator, kTarget}) {
    const auto end = ends_.find({id, rank});
    if (end == ends_.end() || end->second.client != client || connecting_.contains({id, rank})) continue;
    const wire::Closed why = closed_by(
        Failure(Code::peer_lost, "the endpoint on node ", node_.self.name(), " has closed the connection"));
    close({id, rank}, why, why);
  }
}

void Sessions::forget(ClientId client) {
  const Failure why(Code::peer_lost, "the endpoint on node ", node_.self.name(), " has detached or died");
  for (const EndId& id : std::exchange(endpoints_[client].ends, {})) close(id, std::nullopt, closed_by(why));
  if (const auto& doorbell = endpoints_[client].doorbell) node_.worker.remove_doorbell(*doorbell);
  endpoints_.erase(client);
}

void Sessions::fail(JobId id, const std::string& reason) {
  for (const Rank rank : {kInitiator, kTarget}) {
    const wire::Closed why = closed_by(Failure(Code::peer_lost, reason));
    if (ends_.contains({id, rank})) close({id, rank}, why, why);
  }
}

void Sessions::on_peer_event(const PeerEvent& event) {
  std::vector<EndId> affected;
  for (const auto& [id, end] : ends_) {
    if (event.implies_loss_of(end.remote_node)) affected.push_back(id);
  }
  for (const EndId& id : affected) {
    const End& end = ends_.at(id);
    close(id,
          closed_by(Failure(Code::peer_lost, end.remote_name,
                            " is out of reach: ", event.describe(end.remote_node))),
          std::nullopt);
  }
}

void Sessions::start_probing(EndId id) {
  const End& end = ends_.at(id);
  if (!node_.is_self(end.remote_node)) remote_nodes_[end.remote_node.address()].ends[end.serial] = id;
}

void Sessions::stop_probing(const End& end) {
  const auto remote = remote_nodes_.find(end.remote_node.address());
  if (remote == remote_nodes_.end()) return;
  remote->second.ends.erase(end.serial);
  if (remote->second.ends.empty()) remote_nodes_.erase(remote);
}

/// A daemon that restarts or loses touch drops all of its ends that lead here. So the oldest is probed for
/// them all, and the others only once one has turned out to be unknown there.
void Sessions::tick() {
  time_out_connects();
  wire::SessionMessage message;
  message.mutable_probe();
  for (auto& [address, remote] : remote_nodes_) {
    for (const auto& [serial, id] : remote.ends) {
      send(address, opposite(id), message);
      if (!remote.has_lost_one) break;
    }
    remote.has_lost_one = false;
  }
}

void Sessions::time_out_connects() {
  const RunningClock::TimePoint now = RunningClock::now();
  std::vector<EndId> overdue;
  for (const auto& [id, deadline] : connecting_) {
    if (deadline < now) overdue.push_back(id);
  }
  for (const EndId& id : overdue) {
    const wire::Closed why =
        closed_by(Failure(Code::peer_lost, "node ", ends_.at(id).remote_node.name(), " has not answered for ",
                          format_duration(node_.reply_timeout())));
    close(id, why, why);
  }
}

void Sessions::send(const std::string& address, EndId to, wire::SessionMessage message) {
  message.set_to_rank(index(to.second));
  wire::PeerMessage envelope = message_for(to.first);
  *envelope.mutable_session() = std::move(message);
  node_.message_sender.send(address, std::move(envelope));
}

void Sessions::after_worker(Task task) {
  node_.worker.after_changes([&loop = node_.loop, task = std::move(task)] { loop.post(task); });
}

}  // namespace farheap::daemon
