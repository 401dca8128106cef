#include "daemon/regions/session/sessions.hpp"

#include <future>

#include "common/random.hpp"
#include "daemon/network/rank_placement.hpp"
#include "daemon/regions/session/session_setup.hpp"
#include "proto/wire_error.hpp"

namespace farheap::daemon {
namespace {

using Open = wire::SessionMessage::Open;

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

}  // namespace

Sessions::~Sessions() {
  for (const auto& [id, end] : ends_) node_.session_worker.remove_job(id.first);
  const auto dropped = std::make_shared<std::promise<void>>();
  node_.session_worker.after_changes([dropped] { dropped->set_value(); });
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
  const SessionEndId id{JobId{random_id()}, kInitiator};
  SessionEnd end{.client = client,
                 .target = key_of(record),
                 .peer = is_peer ? record.id() : 0,
                 .remote_name = describe(record),
                 .remote_node = target.node(),
                 .producer = request.for_kernels() ? Producer::gpu : Producer::host};
  open_end(id, std::move(end), open, RankPlacement(node_.network, asker.uid(), hints).rails);
  connecting_[id] = RunningClock::now() + node_.reply_timeout();
  after_worker([this, id, message] {
    if (ends_.contains(id))
      send_to_end(node_.message_sender, message.open().target().node().address(), opposite(id), message);
  });
}

void Sessions::open_end(SessionEndId id, SessionEnd end, const Open& open, const Rails& rails) {
  EndpointSessions* endpoint = end.client ? &sessions_of(*end.client) : nullptr;
  if (endpoint != nullptr && endpoint->end_count() == kMaxSessions)
    throw Failure(Code::exhausted, "an endpoint is connected to up to ", kMaxSessions,
                  " regions and peers; close some");
  end.serial = ++last_serial_;
  install_session_end(node_, id, end, endpoint, open, rails);
  if (id.second == kTarget) by_target_.emplace(end.target, id.first);
  ends_.emplace(id, std::move(end));
}

EndpointSessions& Sessions::sessions_of(ClientId client) {
  return endpoints_.try_emplace(client, node_, store_.regions()).first->second;
}

void Sessions::add_export(const StoredRegion& region, Task then) {
  sessions_of(*region.maker).add_export(region);
  after_worker(std::move(then));
}

std::size_t Sessions::count_exports(ClientId client) const {
  const auto endpoint = endpoints_.find(client);
  return endpoint != endpoints_.end() ? endpoint->second.export_count() : 0;
}

void Sessions::handle(const std::string& sender, JobId id, const wire::SessionMessage& message) {
  const SessionEndId own{id, message.to_rank() == index(kInitiator) ? kInitiator : kTarget};
  if (message.has_open()) return accept(id, message.open());
  if (!ends_.contains(own)) {
    if (message.has_ended()) return;
    wire::Closed unknown =
        closed_by(Failure(Code::peer_lost, "node ", node_.self.name(), " has restarted or lost touch"));
    // Between daemons, only this answer sets `what`.
    unknown.mutable_what()->set_session(static_cast<std::uint64_t>(id));
    return send_to_end(node_.message_sender, sender, opposite(own), ended_message(unknown));
  }
  if (message.has_accepted() && connecting_.erase(own) > 0) {
    prober_.add(own, ends_.at(own));
    send_to_client(own);
  }
  if (message.has_ended()) {
    if (message.ended().has_what()) prober_.probe_all_at(ends_.at(own).remote_node.address());
    close(own, message.ended(), std::nullopt);
  }
}

void Sessions::accept(JobId id, const Open& open) {
  const wire::RegionQuery query = query_for(open.target().record());
  const auto refuse = [this, id, address = open.node().address()](const Failure& why) {
    send_to_end(node_.message_sender, address, {id, kInitiator}, ended_message(closed_by(why)));
  };
  // The previous daemon of this node listed the region, and this daemon may have restored it.
  if (!node_.is_self(open.target().node()) && open.target().record().kind() != wire::RegionRecord::ENDPOINT)
    return refuse(Failure(Code::peer_lost, "node ", node_.self.name(), " has just restarted; try again"));
  StoredRegion* target =
      node_.is_self(open.target().node()) ? store_.regions().find(query, open.asker()) : nullptr;
  if (target == nullptr) return refuse(absence_of(query, open.asker().uid()));
  target->when_ready([this, target, id, open, refuse](const std::optional<Failure>& failure) {
    try {
      if (failure) throw Failure(*failure);
      accept_at(*target, id, open);
    } catch (const Failure& why) {
      refuse(why);
    }
  });
}

void Sessions::accept_at(const StoredRegion& target, JobId id, const Open& open) {
  const SessionEndId own{id, kTarget};
  const bool is_peer = target.is(wire::RegionRecord::ENDPOINT);
  if (is_peer != (open.initiator() != 0) || ends_.contains(own))
    throw Failure(Code::stale, "it has been replaced");
  SessionEnd end{.target = key_of(target.record),
                 .peer = open.initiator(),
                 .remote_name = cat("endpoint ", hex(open.initiator())),
                 .remote_node = open.node()};
  if (is_peer) {
    end.client = target.maker;
    end.producer = Producer::host;
  }
  open_end(own, std::move(end), open, target.rails);
  if (!is_peer) install_target_region(node_.session_worker, id, target);
  after_worker([this, own] {
    if (!ends_.contains(own)) return;
    prober_.add(own, ends_.at(own));
    if (ends_.at(own).client) send_to_client(own);
    wire::SessionMessage message;
    message.mutable_accepted();
    send_to_end(node_.message_sender, ends_.at(own).remote_node.address(), opposite(own), message);
  });
}

void Sessions::send_to_client(SessionEndId id) {
  SessionEnd& end = ends_.at(id);
  const bool is_initiator = id.second == kInitiator;
  wire::Reply reply;
  reply.mutable_passed_fd();
  for (const Attachment& descriptor : std::exchange(end.descriptors, {}))
    node_.clients.send(*end.client, reply, descriptor);
  wire::Connected& connected = is_initiator ? *reply.mutable_connected() : *reply.mutable_incoming();
  connected.set_session(static_cast<std::uint64_t>(id.first));
  connected.set_peer(end.peer);
  if (is_initiator) {
    node_.clients.answer(*end.client, reply);
  } else {
    node_.clients.send(*end.client, reply);
  }
}

/// The client is told only after the worker has dropped the session, because the client then reuses its
/// memory.
void Sessions::close(SessionEndId id, const std::optional<wire::Closed>& for_client,
                     const std::optional<wire::Closed>& for_remote) {
  const SessionEnd end = std::move(ends_.extract(id).mapped());
  const bool was_connecting = connecting_.erase(id) > 0;
  prober_.remove(end);
  if (id.second == kTarget) by_target_.erase({end.target, id.first});
  if (for_remote)
    send_to_end(node_.message_sender, end.remote_node.address(), opposite(id), ended_message(*for_remote));
  if (end.client) sessions_of(*end.client).remove_end(id);
  if (!end.client || !for_client) return node_.session_worker.remove_job(id.first);
  wire::Reply reply;
  *reply.mutable_closed() = *for_client;
  reply.mutable_closed()->mutable_what()->set_session(static_cast<std::uint64_t>(id.first));
  const Task report = [this, client = *end.client, was_connecting, reply] {
    if (was_connecting) {
      node_.clients.refuse(client, to_failure(reply.closed().error()));
    } else {
      node_.clients.send(client, reply);
    }
  };
  node_.session_worker.remove_job(id.first, [&loop = node_.loop, report] { loop.post(report); });
}

void Sessions::end_region(const StoredRegion& region, const Failure& why) {
  const RegionKey key = key_of(region.record);
  for (auto next = by_target_.lower_bound({key, {}}); next != by_target_.end() && next->first == key;) {
    const JobId session = next->second;
    ++next;  // before `close` erases the entry
    close({session, kTarget}, closed_by(why), closed_by(why));
  }
  const auto endpoint = region.maker ? endpoints_.find(*region.maker) : endpoints_.end();
  if (endpoint != endpoints_.end()) endpoint->second.remove_export(region);
}

/// An endpoint that has connected to itself has both ends.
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
  EndpointSessions& endpoint = sessions_of(client);
  for (const SessionEndId& id : endpoint.end_ids()) close(id, std::nullopt, closed_by(why));
  endpoint.remove_doorbell();
  endpoints_.erase(client);
}

void Sessions::fail(JobId id, const std::string& reason) {
  for (const Rank rank : {kInitiator, kTarget}) {
    const wire::Closed why = closed_by(Failure(Code::peer_lost, reason));
    if (ends_.contains({id, rank})) close({id, rank}, why, why);
  }
}

void Sessions::on_peer_event(const PeerEvent& event) {
  std::vector<SessionEndId> affected;
  for (const auto& [id, end] : ends_) {
    if (event.implies_loss_of(end.remote_node)) affected.push_back(id);
  }
  for (const SessionEndId& id : affected) {
    const SessionEnd& end = ends_.at(id);
    close(id,
          closed_by(Failure(Code::peer_lost, end.remote_name,
                            " is out of reach: ", event.describe(end.remote_node))),
          std::nullopt);
  }
}

void Sessions::tick() {
  time_out_connects();
  prober_.tick();
}

void Sessions::time_out_connects() {
  const RunningClock::TimePoint now = RunningClock::now();
  std::vector<SessionEndId> overdue;
  for (const auto& [id, deadline] : connecting_) {
    if (deadline < now) overdue.push_back(id);
  }
  for (const SessionEndId& id : overdue) {
    const wire::Closed why =
        closed_by(Failure(Code::peer_lost, "node ", ends_.at(id).remote_node.name(), " has not answered for ",
                          format_duration(node_.reply_timeout())));
    close(id, why, why);
  }
}

void Sessions::after_worker(Task task) {
  node_.session_worker.after_changes([&loop = node_.loop, task = std::move(task)] { loop.post(task); });
}

}  // namespace farheap::daemon
