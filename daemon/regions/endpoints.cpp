#include "daemon/regions/endpoints.hpp"

#include <algorithm>

#include "daemon/memory/offers.hpp"
#include "proto/wire_error.hpp"

namespace farheap::daemon {
namespace {

wire::Reply found_at(const wire::Node& node, const wire::RegionRecord& record) {
  wire::Reply reply;
  *reply.mutable_region()->mutable_record() = record;
  reply.mutable_region()->set_node(node.name());
  return reply;
}

}  // namespace

Endpoints::Endpoints(const NodeContext& node, KeeperMode keeper)
    : node_(node),
      store_(node_, directory_client_, keeper, [this](const StoredRegion& region, const Failure& why) {
        sessions_.end_region(region, why);
        notify_closed(region, why);
      }) {}

void Endpoints::serve(ClientId client, const wire::EndpointRequest& request, ReceivedFd& received_fd) {
  if (!endpoints_.contains(client)) endpoints_[client].credentials = node_.clients.credentials(client);
  switch (request.kind_case()) {
    case wire::EndpointRequest::kOffer:
      return offer(client, request.offer(), received_fd);
    case wire::EndpointRequest::kAddRegion:
      return add_region(client, request.ref(), request.add_region());
    case wire::EndpointRequest::kPublish:
      return publish(client, request.ref(), request.publish());
    case wire::EndpointRequest::kOpen:
      return open(client, request.ref(), request.open());
    case wire::EndpointRequest::kMayMap:
      return check_path(client, request.ref(), request.may_map());
    case wire::EndpointRequest::kWithdraw:
      return withdraw(client, request.ref());
    case wire::EndpointRequest::kRemove:
      return remove(client, request.remove());
    case wire::EndpointRequest::kList:
      return list(client);
    case wire::EndpointRequest::kFind:
      return find(client, request.find(), [this, client](const wire::RegionLocation& found) {
        node_.clients.answer(client, found_at(found.node(), found.record()));
      });
    case wire::EndpointRequest::kConnect:
      return find(client, request.connect().target(),
                  [this, client, connect = request.connect()](const wire::RegionLocation& target) {
                    sessions_.connect(client, endpoints_.at(client).credentials, connect, target);
                  });
    default:
      throw Failure(Code::incompatible,
                    "the daemon (release " FARHEAP_RELEASE ") does not know this request; upgrade it");
  }
}

Offers Endpoints::take_offers(EndpointState& endpoint) const {
  return endpoint.offers ? std::move(endpoint.offers)
                         : node_.host_setup.keep(std::make_unique<std::vector<Piece>>());
}

void Endpoints::offer(ClientId client, std::uint64_t bytes, ReceivedFd& memory) {
  EndpointState& endpoint = endpoints_.at(client);
  Offers offers = take_offers(endpoint);  // a refusal forgets the earlier ones too
  add_offer(*offers, bytes, memory, node_.quotas, endpoint.credentials.uid());
  endpoint.offers = std::move(offers);
  node_.clients.answer_done(client);
}

void Endpoints::add_region(ClientId client, std::uint64_t ref, wire::AddRegion request) {
  const bool may_be_kept = request.is_restored() && request.record().kind() == wire::RegionRecord::NAMED;
  if (may_be_kept && !store_.is_restored()) {
    return store_.when_restored([this, client, ref, request] {
      step_for(client, std::nullopt, [&] { add_region(client, ref, request); });
    });
  }
  EndpointState& endpoint = endpoints_.at(client);
  Offers offers = take_offers(endpoint);
  // A client may be in a user namespace, where it cannot know its own uid.
  if (!request.is_restored()) request.mutable_record()->set_owner(endpoint.credentials.uid());
  const wire::RegionRecord& record = request.record();
  StoredRegion* known = store_.regions().find(key_of(record));
  if (may_be_kept && known != nullptr && !known->maker && may_open(known->record, endpoint.credentials)) {
    directory_client_.note_client_restored();
    return add_ref(client, ref, *known, false);
  }
  if (may_be_kept) RegionStore::check_not_removed(record, *offers);
  check_may_add(endpoint, request);
  if (known != nullptr) {
    // Its maker has given this daemon up for its silence, and the old connection is not yet read to its end.
    if (!request.is_restored() || !known->maker)
      throw Failure(Code::invalid_argument, "the region's id is in use");
    store_.end(key_of(record), Failure(Code::unavailable, describe(record), " was cut off from its daemon"));
  }
  check_may_add_ref(endpoint, ref);
  if (record.kind() == wire::RegionRecord::EXPORT && sessions_.count_exports(client) == kMaxExports)
    throw Failure(Code::exhausted, "an endpoint has up to ", kMaxExports,
                  " exports; make fewer and larger ones");
  add_ref(client, ref, store_.add(request, std::move(offers), client), false);
}

void Endpoints::check_may_add(EndpointState& endpoint, const wire::AddRegion& request) const {
  const wire::RegionRecord& record = request.record();
  if (record.owner() != endpoint.credentials.uid())
    throw Failure(Code::forbidden, "only a process of its owner can restore a region");
  if (record.is_shared() && !request.is_restored() &&
      std::ranges::count(endpoint.credentials.groups(), record.group()) == 0) {
    throw Failure(Code::forbidden, "this process is not in group ", record.group(),
                  "; share with one that it is in");
  }
  if (record.kind() != wire::RegionRecord::EXPORT || record.gpu().empty()) return;
  if (!endpoint.gpu.empty() && endpoint.gpu != record.gpu())
    throw Failure(Code::invalid_argument, "an endpoint exports the memory of one GPU; attach another");
  endpoint.gpu = record.gpu();
}

void Endpoints::check_may_add_ref(const EndpointState& endpoint, std::uint64_t ref) {
  if (endpoint.refs.contains(ref))
    throw Failure(Code::invalid_argument, "the number of the region reference is in use");
  if (endpoint.refs.size() == kMaxRegionRefs)
    throw Failure(Code::exhausted, "an endpoint holds up to ", kMaxRegionRefs, " regions; close some");
}

void Endpoints::open(ClientId client, std::uint64_t ref, const wire::RegionQuery& query) {
  find(client, query, [this, client, ref](const wire::RegionLocation& location) {
    StoredRegion* here =
        store_.regions().find(query_for(location.record()), endpoints_.at(client).credentials);
    if (here != nullptr && here->is(wire::RegionRecord::NAMED)) return add_ref(client, ref, *here, true);
    node_.clients.answer(client, found_at(location.node(), location.record()));
  });
}

void Endpoints::add_ref(ClientId client, std::uint64_t ref, StoredRegion& region, bool passes_memory) {
  EndpointState& endpoint = endpoints_.at(client);
  check_may_add_ref(endpoint, ref);
  endpoint.refs.emplace(ref, key_of(region.record));
  region.refs.emplace(client, ref);
  RegionStore::when_ready(
      region, [this, client, &region, passes_memory](const std::optional<Failure>& failure) {
        if (failure) return node_.clients.refuse(client, *failure);
        if (passes_memory) {
          wire::Reply reply;
          reply.mutable_passed_fd();
          node_.clients.send(client, reply, region.descriptor());
        }
        const wire::Reply reply = found_at(node_.self, region.record);
        if (!region.is(wire::RegionRecord::EXPORT)) return node_.clients.answer(client, reply);
        sessions_.add_export(region, [this, client, reply] { node_.clients.answer(client, reply); });
      });
}

StoredRegion& Endpoints::referenced_region(ClientId client, std::uint64_t ref) {
  const auto& refs = endpoints_.at(client).refs;
  const auto found = refs.find(ref);
  if (found == refs.end()) throw Failure(Code::removed, "the region is no longer there; close it");
  return *store_.regions().find(found->second);
}

/// The rule is that of jobs. Only an open GPU says what it can reach.
void Endpoints::check_path(ClientId client, std::uint64_t ref, const wire::BindGpu& reader) {
  const std::shared_ptr<GpuQueue> owner = referenced_region(client, ref).gpu_queue;
  if (!owner) throw Failure(Code::invalid_argument, "the region is not in GPU memory");
  const std::vector<std::string> openable(reader.openable().begin(), reader.openable().end());
  const Gpus::Opened decide = [this, client, openable, to = owner->gpu->links](
                                  const std::shared_ptr<GpuQueue>& gpu_queue,
                                  const std::optional<Failure>& failure) {
    step_for(client, std::nullopt, [&] {
      if (failure) throw Failure(Code::forbidden, failure->what());
      const GpuPath path =
          choose_path(confine(gpu_queue->gpu->links, gpu_queue->gpu->all_bus_ids, openable), to);
      if (!path.direct) throw Failure(Code::forbidden, path.why_proxied);
      node_.clients.answer_done(client);
    });
  };
  if (reader.uuid() == owner->gpu->uuid) return decide(owner, std::nullopt);
  node_.gpus.open_gpu_queue(reader.uuid(), decide);
}

void Endpoints::publish(ClientId client, std::uint64_t ref, std::uint64_t time_to_live_ns) {
  constexpr std::uint64_t kLongestLife = std::uint64_t{1} << 62U;
  const StoredRegion& region = referenced_region(client, ref);
  if (!region.is(wire::RegionRecord::NAMED) || !region.is_ready)
    throw Failure(Code::invalid_argument, "only a named region is published");
  const auto announce = [this, client, key = key_of(region.record)](const std::optional<Failure>& failure) {
    if (failure) return node_.clients.refuse(client, *failure);
    // It is published even if the directory cannot be reached, or if it expires before it is listed.
    const StoredRegion& published = *store_.regions().find(key);
    store_.list(published, [this, client, reply = found_at(node_.self, published.record)](
                               const wire::DirectoryReply&) { node_.clients.answer(client, reply); });
  };
  store_.publish(region, Duration(std::min(time_to_live_ns, kLongestLife)), announce);
}

void Endpoints::withdraw(ClientId client, std::uint64_t ref) {
  StoredRegion& region = referenced_region(client, ref);
  if (!region.is(wire::RegionRecord::EXPORT))
    throw Failure(Code::invalid_argument, "only an export is withdrawn");
  region.lifetime->on_end = [&loop = node_.loop, &clients = node_.clients, client] {
    loop.post([&clients, client] { clients.answer_done(client); });
  };
  release(client, ref, Code::removed, "has been withdrawn; close it");
}

void Endpoints::remove(ClientId client, const std::string& name) {
  check_region_name(name);
  wire::RegionQuery query;
  query.set_owner(endpoints_.at(client).credentials.uid());
  query.set_name(name);
  find(client, query, [this, client](const wire::RegionLocation& location) {
    if (location.record().kind() != wire::RegionRecord::NAMED)
      throw Failure(Code::invalid_argument, describe(location.record()),
                    " goes only with its process; end that");
    directory_client_.remove(location, for_client(client, [this, client](const wire::DirectoryReply&) {
                               node_.clients.answer_done(client);
                             }));
  });
}

/// A region that this daemon has listed and no longer has was removed by somebody else, which is as good. One
/// that the daemon before has listed may still be on its way back.
void Endpoints::remove_here(const std::string& asker, const wire::Removal& removal) {
  const Done answer = [this, asker,
                       request_id = removal.request_id()](const std::optional<Failure>& failure) {
    wire::PeerMessage message;
    message.mutable_directory_reply()->set_request_id(request_id);
    if (failure) *message.mutable_directory_reply()->mutable_error() = to_wire_error(*failure);
    node_.message_sender.send(asker, std::move(message));
  };
  store_.when_restored([this, removal, answer] {
    const StoredRegion* region = store_.regions().find(removal.region());
    if (region != nullptr && !region->maker)
      return store_.remove(key_of(region->record), "has been removed", answer);
    if (removal.incarnation() == node_.self.incarnation()) return answer(std::nullopt);
    answer(Failure(Code::unavailable, "the daemon of node ", node_.self.name(),
                   " has just restarted; try again"));
  });
}

void Endpoints::list(ClientId client) {
  directory_client_.list_all(endpoints_.at(client).credentials,
                             for_client(client, [this, client](const wire::DirectoryReply& reply) {
                               for (const wire::RegionLocation& location : reply.locations())
                                 node_.clients.send(client, found_at(location.node(), location.record()));
                               node_.clients.answer_done(client);
                             }));
}

void Endpoints::find(ClientId client, const wire::RegionQuery& query,
                     std::function<void(const wire::RegionLocation&)> then) {
  if (!query.name().empty()) check_region_name(query.name());
  const wire::Credentials& asker = endpoints_.at(client).credentials;
  wire::RegionQuery plain;  // a client's own may carry fields that mean nothing
  plain.set_owner(query.owner() == kOwnUid ? asker.uid() : query.owner());
  plain.set_name(query.name());
  plain.set_id(query.id());
  const StoredRegion* here = store_.regions().find(plain, asker);
  if (here != nullptr && (plain.name().empty() || directory_client_.holds_name(here->record))) {
    wire::RegionLocation location;
    *location.mutable_record() = here->record;
    *location.mutable_node() = node_.self;
    *location.mutable_worker_address() = node_.network.worker_address(NodeContext::kSessionWorker);
    return then(location);
  }
  directory_client_.find(plain, asker,
                         for_client(client, [then = std::move(then)](const wire::DirectoryReply& reply) {
                           if (reply.locations().empty())
                             throw Failure(Code::internal, "the directory's answer is empty");
                           then(reply.locations(0));
                         }));
}

DirectoryClient::OnReply Endpoints::for_client(ClientId client, DirectoryClient::OnReply then) {
  return [this, client, then = std::move(then)](const wire::DirectoryReply& reply) {
    std::optional<Failure> failure;
    if (reply.has_error()) failure = to_failure(reply.error());
    step_for(client, failure, [&] { then(reply); });
  };
}

void Endpoints::step_for(ClientId client, const std::optional<Failure>& failure, const Task& step) {
  if (failure) return node_.clients.refuse(client, *failure);
  try {
    if (endpoints_.contains(client)) step();
  } catch (const Failure& refusal) {
    node_.clients.refuse(client, refusal);
  }
}

void Endpoints::close(ClientId client, const wire::Close& what) {
  if (!endpoints_.contains(client)) return;
  if (what.kind_case() == wire::Close::kSession) return sessions_.disconnect(client, JobId{what.session()});
  release(client, what.ref(), Code::removed, "has been withdrawn; close it");
}

void Endpoints::release(ClientId client, std::uint64_t ref, Code code, std::string_view how) {
  const auto entry = endpoints_.at(client).refs.extract(ref);
  if (!entry) return;
  StoredRegion& region = *store_.regions().find(entry.mapped());
  region.refs.erase({client, ref});
  if (region.maker == client) store_.end(entry.mapped(), Failure(code, describe(region.record), ' ', how));
}

void Endpoints::forget(ClientId client) {
  if (!endpoints_.contains(client)) return;
  const std::string how = cat("has gone with its process on node ", node_.self.name());
  for (const auto& refs = endpoints_.at(client).refs; !refs.empty();)
    release(client, refs.begin()->first, Code::peer_lost, how);
  sessions_.forget(client);
  endpoints_.erase(client);
}

void Endpoints::notify_closed(const StoredRegion& region, const Failure& why) {
  wire::Reply reply;
  *reply.mutable_closed()->mutable_error() = to_wire_error(why);
  for (const auto& [client, ref] : region.refs) {
    endpoints_.at(client).refs.erase(ref);
    reply.mutable_closed()->mutable_what()->set_ref(ref);
    if (region.is_ready) node_.clients.send(client, reply);
  }
}

bool Endpoints::handle(const std::string& sender, const wire::PeerMessage& message) {
  switch (message.kind_case()) {
    case wire::PeerMessage::kDirectoryRequest:
      directory_.handle(message.directory_request());
      return true;
    case wire::PeerMessage::kDirectoryReply:
      directory_client_.on_directory_reply(message.directory_reply());
      return true;
    case wire::PeerMessage::kRelist:
      directory_client_.relist(message.relist());
      return true;
    case wire::PeerMessage::kRemoval:
      remove_here(sender, message.removal());
      return true;
    case wire::PeerMessage::kSession:
      sessions_.handle(sender, JobId{message.job()}, message.session());
      return true;
    default:
      return false;
  }
}

void Endpoints::on_peer_event(const PeerEvent& event) {
  directory_client_.on_peer_event(event);
  sessions_.on_peer_event(event);
}

void Endpoints::tick() {
  directory_.tick();
  store_.tick();
  directory_client_.tick();
  sessions_.tick();
}

}  // namespace farheap::daemon
