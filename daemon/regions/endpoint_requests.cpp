#include "daemon/regions/endpoint_requests.hpp"

#include <algorithm>

#include "daemon/regions/store/region_checks.hpp"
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

void EndpointRequests::serve(ClientId client, const wire::EndpointRequest& request, ReceivedFd& received_fd) {
  if (!endpoints_.contains(client)) endpoints_.try_emplace(client, node_, node_.clients.credentials(client));
  switch (request.kind_case()) {
    case wire::EndpointRequest::kOffer:
      endpoints_.at(client).offer(request.offer(), received_fd);
      return node_.clients.answer_done(client);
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
                    sessions_.connect(client, endpoints_.at(client).credentials(), connect, target);
                  });
    default:
      throw Failure(Code::incompatible,
                    "the daemon (release " FARHEAP_RELEASE ") does not know this request; upgrade it");
  }
}

void EndpointRequests::add_region(ClientId client, std::uint64_t ref, wire::AddRegion request) {
  const bool may_be_kept = request.is_restored() && request.record().kind() == wire::RegionRecord::NAMED;
  if (may_be_kept && !store_.is_restored()) {
    return store_.when_restored([this, client, ref, request] {
      step_for(client, std::nullopt, [&] { add_region(client, ref, request); });
    });
  }
  EndpointState& endpoint = endpoints_.at(client);
  Offers offers = endpoint.take_offers();
  // A client may be in a user namespace, where it cannot know its own uid.
  if (!request.is_restored()) request.mutable_record()->set_owner(endpoint.credentials().uid());
  const wire::RegionRecord& record = request.record();
  StoredRegion* known = store_.regions().find(key_of(record));
  if (may_be_kept && known != nullptr && !known->maker && may_open(known->record, endpoint.credentials())) {
    directory_client_.note_client_restored();
    return add_ref(client, ref, *known, false);
  }
  if (may_be_kept) check_not_removed(record, *offers);
  endpoint.admit_region(request);
  if (known != nullptr) {
    // The region's maker has reconnected after this daemon was silent, and the daemon has yet to read the old
    // connection to its end.
    if (!request.is_restored() || !known->maker)
      throw Failure(Code::invalid_argument, "the region's id is in use");
    store_.end(key_of(record), Failure(Code::unavailable, describe(record), " was cut off from its daemon"));
  }
  endpoint.check_may_add_ref(ref);
  if (record.kind() == wire::RegionRecord::EXPORT && sessions_.count_exports(client) == kMaxExports)
    throw Failure(Code::exhausted, "an endpoint has up to ", kMaxExports,
                  " exports; make fewer and larger ones");
  add_ref(client, ref, store_.add(request, std::move(offers), client), false);
}

void EndpointRequests::open(ClientId client, std::uint64_t ref, const wire::RegionQuery& query) {
  find(client, query, [this, client, ref](const wire::RegionLocation& location) {
    StoredRegion* here =
        store_.regions().find(query_for(location.record()), endpoints_.at(client).credentials());
    if (here != nullptr && here->is(wire::RegionRecord::NAMED)) return add_ref(client, ref, *here, true);
    node_.clients.answer(client, found_at(location.node(), location.record()));
  });
}

void EndpointRequests::add_ref(ClientId client, std::uint64_t ref, StoredRegion& region, bool passes_memory) {
  endpoints_.at(client).add_ref(ref, key_of(region.record));
  region.refs.emplace(client, ref);
  region.when_ready([this, client, &region, passes_memory](const std::optional<Failure>& failure) {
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

StoredRegion& EndpointRequests::referenced_region(ClientId client, std::uint64_t ref) {
  const auto& refs = endpoints_.at(client).refs();
  const auto found = refs.find(ref);
  if (found == refs.end()) throw Failure(Code::removed, "the region is no longer there; close it");
  return *store_.regions().find(found->second);
}

/// Applies the same rule as for the ranks of a job. The reader's GPU must be open to say which GPUs it can
/// map.
void EndpointRequests::check_path(ClientId client, std::uint64_t ref, const wire::BindGpu& reader) {
  const std::shared_ptr<GpuQueue> owner = referenced_region(client, ref).gpu_queue;
  if (!owner) throw Failure(Code::invalid_argument, "the region is not in GPU memory");
  const Gpus::Found answer = [this, client](const std::vector<GpuPath>& paths,
                                            const std::optional<Failure>& failure) {
    step_for(client, std::nullopt, [&] {
      if (failure) throw Failure(Code::forbidden, failure->what());
      if (!paths.front().direct) throw Failure(Code::forbidden, paths.front().why_proxied);
      node_.clients.answer_done(client);
    });
  };
  const Gpus::Opened decide = [this, answer, to = owner->gpu](const std::shared_ptr<GpuQueue>& gpu_queue,
                                                              const std::optional<Failure>& failure) {
    if (failure) return answer({}, failure);
    node_.gpus.find_paths({{gpu_queue->gpu, to}}, answer);
  };
  if (reader.uuid() == owner->gpu->uuid) return decide(owner, std::nullopt);
  node_.gpus.open_gpu_queue(reader.uuid(), decide);
}

void EndpointRequests::publish(ClientId client, std::uint64_t ref, std::uint64_t time_to_live_ns) {
  constexpr std::uint64_t kLongestLife = std::uint64_t{1} << 62U;
  const StoredRegion& region = referenced_region(client, ref);
  if (!region.is(wire::RegionRecord::NAMED) || !region.is_ready)
    throw Failure(Code::invalid_argument, "only a named region is published");
  const auto announce = [this, client, key = key_of(region.record)](const std::optional<Failure>& failure) {
    if (failure) return node_.clients.refuse(client, *failure);
    // It is published even if the directory cannot be reached, or if it expires before it is listed.
    const StoredRegion& published = *store_.regions().find(key);
    directory_client_.list(published.record,
                           [this, client, reply = found_at(node_.self, published.record)](
                               const wire::DirectoryReply&) { node_.clients.answer(client, reply); });
  };
  store_.publish(region, Duration(std::min(time_to_live_ns, kLongestLife)), announce);
}

void EndpointRequests::withdraw(ClientId client, std::uint64_t ref) {
  StoredRegion& region = referenced_region(client, ref);
  if (!region.is(wire::RegionRecord::EXPORT))
    throw Failure(Code::invalid_argument, "only an export is withdrawn");
  region.lifetime->on_end = [&loop = node_.loop, &clients = node_.clients, client] {
    loop.post([&clients, client] { clients.answer_done(client); });
  };
  release(client, ref, Code::removed, "has been withdrawn; close it");
}

void EndpointRequests::remove(ClientId client, const std::string& name) {
  check_region_name(name);
  wire::RegionQuery query;
  query.set_owner(endpoints_.at(client).credentials().uid());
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

void EndpointRequests::list(ClientId client) {
  directory_client_.list_all(endpoints_.at(client).credentials(),
                             for_client(client, [this, client](const wire::DirectoryReply& reply) {
                               for (const wire::RegionLocation& location : reply.locations())
                                 node_.clients.send(client, found_at(location.node(), location.record()));
                               node_.clients.answer_done(client);
                             }));
}

void EndpointRequests::find(ClientId client, const wire::RegionQuery& query,
                            std::function<void(const wire::RegionLocation&)> then) {
  if (!query.name().empty()) check_region_name(query.name());
  const wire::Credentials& asker = endpoints_.at(client).credentials();
  wire::RegionQuery plain;  // without any unknown fields that the client sent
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

DirectoryClient::OnReply EndpointRequests::for_client(ClientId client, DirectoryClient::OnReply then) {
  return [this, client, then = std::move(then)](const wire::DirectoryReply& reply) {
    std::optional<Failure> failure;
    if (reply.has_error()) failure = to_failure(reply.error());
    step_for(client, failure, [&] { then(reply); });
  };
}

void EndpointRequests::step_for(ClientId client, const std::optional<Failure>& failure, const Task& step) {
  if (failure) return node_.clients.refuse(client, *failure);
  try {
    if (endpoints_.contains(client)) step();
  } catch (const Failure& refusal) {
    node_.clients.refuse(client, refusal);
  }
}

void EndpointRequests::close(ClientId client, const wire::Close& what) {
  if (!endpoints_.contains(client)) return;
  if (what.kind_case() == wire::Close::kSession) return sessions_.disconnect(client, JobId{what.session()});
  release(client, what.ref(), Code::removed, "has been withdrawn; close it");
}

void EndpointRequests::release(ClientId client, std::uint64_t ref, Code code, std::string_view how) {
  const std::optional<RegionKey> key = endpoints_.at(client).remove_ref(ref);
  if (!key) return;
  StoredRegion& region = *store_.regions().find(*key);
  region.refs.erase({client, ref});
  if (region.maker == client) store_.end(*key, Failure(code, describe(region.record), ' ', how));
}

void EndpointRequests::forget(ClientId client) {
  if (!endpoints_.contains(client)) return;
  const std::string how = cat("has gone with its process on node ", node_.self.name());
  const auto& refs = endpoints_.at(client).refs();
  while (!refs.empty()) release(client, refs.begin()->first, Code::peer_lost, how);
  sessions_.forget(client);
  endpoints_.erase(client);
}

void EndpointRequests::notify_closed(const StoredRegion& region, const Failure& why) {
  wire::Reply reply;
  *reply.mutable_closed()->mutable_error() = to_wire_error(why);
  for (const auto& [client, ref] : region.refs) {
    endpoints_.at(client).remove_ref(ref);
    reply.mutable_closed()->mutable_what()->set_ref(ref);
    if (region.is_ready) node_.clients.send(client, reply);
  }
}

}  // namespace farheap::daemon
