#include "daemon/regions/endpoints.hpp"

#include <algorithm>

#include "daemon/memory/offers.hpp"
#include "proto/problem.hpp"

namespace farheap::daemon {
namespace {

wire::Reply found_at(const wire::Node& node, const wire::RegionRecord& record) {
  wire::Reply reply;
  *reply.mutable_region()->mutable_record() = record;
  reply.mutable_region()->set_node(node.name());
  return reply;
}

}  // namespace

Endpoints::Endpoints(const Facilities& node, KeeperMode keeper)
    : node_(node), shelf_(node_, listings_, keeper, [this](const Shelved& region, const Failure& why) {
        ties_.end_region(region, why);
        tell_holders(region, why);
      }) {}

void Endpoints::serve(ClientId client, const wire::EndpointRequest& request, Enclosure& enclosure) {
  if (!visitors_.contains(client)) visitors_[client].credentials = node_.clients.credentials(client);
  switch (request.kind_case()) {
    case wire::EndpointRequest::kOffer:
      return offer(client, request.offer(), enclosure);
    case wire::EndpointRequest::kShelve:
      return shelve(client, request.hold(), request.shelve());
    case wire::EndpointRequest::kPublish:
      return publish(client, request.hold(), request.publish());
    case wire::EndpointRequest::kOpen:
      return open(client, request.hold(), request.open());
    case wire::EndpointRequest::kMayMap:
      return check_path(client, request.hold(), request.may_map());
    case wire::EndpointRequest::kWithdraw:
      return withdraw(client, request.hold());
    case wire::EndpointRequest::kRemove:
      return remove(client, request.remove());
    case wire::EndpointRequest::kList:
      return list(client);
    case wire::EndpointRequest::kFind:
      return find(client, request.find(), [this, client](const wire::Listing& found) {
        node_.clients.answer(client, found_at(found.node(), found.record()));
      });
    case wire::EndpointRequest::kTie:
      return find(client, request.tie().target(),
                  [this, client, tie = request.tie()](const wire::Listing& target) {
                    ties_.call(client, visitors_.at(client).credentials, tie, target);
                  });
    default:
      throw Failure(Code::incompatible,
                    "the daemon (release " FARHEAP_RELEASE ") does not know this request; upgrade it");
  }
}

Offers Endpoints::take_offers(Visitor& visitor) const {
  return visitor.offers ? std::move(visitor.offers)
                        : node_.host_setup.keep(std::make_unique<std::vector<Piece>>());
}

void Endpoints::offer(ClientId client, std::uint64_t bytes, Enclosure& memory) {
  Visitor& visitor = visitors_.at(client);
  Offers offers = take_offers(visitor);  // a refusal forgets the earlier ones too
  add_offer(*offers, bytes, memory, node_.quotas, visitor.credentials.uid());
  visitor.offers = std::move(offers);
  node_.clients.answer_done(client);
}

void Endpoints::shelve(ClientId client, std::uint64_t hold, wire::Shelve request) {
  const bool may_be_kept = request.is_handed_back() && request.record().kind() == wire::RegionRecord::NAMED;
  if (may_be_kept && !shelf_.is_restored()) {
    return shelf_.when_restored([this, client, hold, request] {
      step_for(client, std::nullopt, [&] { shelve(client, hold, request); });
    });
  }
  Visitor& visitor = visitors_.at(client);
  Offers offers = take_offers(visitor);
  // A client may be in a user namespace, where it cannot know its own uid.
  if (!request.is_handed_back()) request.mutable_record()->set_owner(visitor.credentials.uid());
  const wire::RegionRecord& record = request.record();
  Shelved* known = shelf_.regions().find(key_of(record));
  if (may_be_kept && known != nullptr && !known->maker && may_open(known->record, visitor.credentials)) {
    listings_.note_handed_back();
    return take_hold(client, hold, *known, false);
  }
  if (may_be_kept) Shelf::check_not_removed(record, *offers);
  check_may_shelve(visitor, request);
  if (known != nullptr) {
    // Its maker has given this daemon up for its silence, and the old connection is not yet read to its end.
    if (!request.is_handed_back() || !known->maker)
      throw Failure(Code::invalid_argument, "the region's id is in use");
    shelf_.end(key_of(record), Failure(Code::unavailable, describe(record), " was cut off from its daemon"));
  }
  check_may_hold(visitor, hold);
  if (record.kind() == wire::RegionRecord::EXPORT && ties_.count_exports(client) == kMaxExports)
    throw Failure(Code::exhausted, "an endpoint has up to ", kMaxExports,
                  " exports; make fewer and larger ones");
  take_hold(client, hold, shelf_.add(request, std::move(offers), client), false);
}

void Endpoints::check_may_shelve(Visitor& visitor, const wire::Shelve& request) const {
  const wire::RegionRecord& record = request.record();
  if (record.owner() != visitor.credentials.uid())
    throw Failure(Code::forbidden, "only a process of its owner can hand a region back");
  if (record.is_shared() && !request.is_handed_back() &&
      std::ranges::count(visitor.credentials.groups(), record.group()) == 0) {
    throw Failure(Code::forbidden, "this process is not in group ", record.group(),
                  "; share with one that it is in");
  }
  if (record.kind() != wire::RegionRecord::EXPORT || record.gpu().empty()) return;
  if (!visitor.gpu.empty() && visitor.gpu != record.gpu())
    throw Failure(Code::invalid_argument, "an endpoint exports the memory of one GPU; attach another");
  visitor.gpu = record.gpu();
}

void Endpoints::check_may_hold(const Visitor& visitor, std::uint64_t hold) {
  if (visitor.holds.contains(hold)) throw Failure(Code::invalid_argument, "the number of the hold is in use");
  if (visitor.holds.size() == kMaxHolds)
    throw Failure(Code::exhausted, "an endpoint holds up to ", kMaxHolds, " regions; close some");
}

void Endpoints::open(ClientId client, std::uint64_t hold, const wire::RegionQuery& query) {
  find(client, query, [this, client, hold](const wire::Listing& listing) {
    Shelved* here = shelf_.regions().find(query_for(listing.record()), visitors_.at(client).credentials);
    if (here != nullptr && here->is(wire::RegionRecord::NAMED)) return take_hold(client, hold, *here, true);
    node_.clients.answer(client, found_at(listing.node(), listing.record()));
  });
}

void Endpoints::take_hold(ClientId client, std::uint64_t hold, Shelved& region, bool encloses_memory) {
  Visitor& visitor = visitors_.at(client);
  check_may_hold(visitor, hold);
  visitor.holds.emplace(hold, key_of(region.record));
  region.holds.emplace(client, hold);
  Shelf::when_ready(region, [this, client, &region, encloses_memory](const std::optional<Failure>& failure) {
    if (failure) return node_.clients.refuse(client, *failure);
    if (encloses_memory) {
      wire::Reply reply;
      reply.mutable_enclosed();
      node_.clients.send(client, reply, region.descriptor());
    }
    const wire::Reply reply = found_at(node_.self, region.record);
    if (!region.is(wire::RegionRecord::EXPORT)) return node_.clients.answer(client, reply);
    ties_.add_export(region, [this, client, reply] { node_.clients.answer(client, reply); });
  });
}

Shelved& Endpoints::held(ClientId client, std::uint64_t hold) {
  const auto& holds = visitors_.at(client).holds;
  const auto found = holds.find(hold);
  if (found == holds.end()) throw Failure(Code::removed, "the region is no longer there; close it");
  return *shelf_.regions().find(found->second);
}

/// The rule is that of jobs. Only an open GPU says what it can reach.
void Endpoints::check_path(ClientId client, std::uint64_t hold, const wire::BindGpu& reader) {
  const std::shared_ptr<GpuPort> owner = held(client, hold).port;
  if (!owner) throw Failure(Code::invalid_argument, "the region is not in GPU memory");
  const std::vector<std::string> openable(reader.openable().begin(), reader.openable().end());
  const Gpus::Opened decide = [this, client, openable, to = owner->gpu->links](
                                  const std::shared_ptr<GpuPort>& port,
                                  const std::optional<Failure>& failure) {
    step_for(client, std::nullopt, [&] {
      if (failure) throw Failure(Code::forbidden, failure->what());
      const GpuPath path = choose_path(confine(port->gpu->links, port->gpu->all_bus_ids, openable), to);
      if (!path.direct) throw Failure(Code::forbidden, path.why_proxied);
      node_.clients.answer_done(client);
    });
  };
  if (reader.uuid() == owner->gpu->uuid) return decide(owner, std::nullopt);
  node_.gpus.open_port(reader.uuid(), decide);
}

void Endpoints::publish(ClientId client, std::uint64_t hold, std::uint64_t time_to_live_ns) {
  constexpr std::uint64_t kLongestLife = std::uint64_t{1} << 62U;
  const Shelved& region = held(client, hold);
  if (!region.is(wire::RegionRecord::NAMED) || !region.is_ready)
    throw Failure(Code::invalid_argument, "only a named region is published");
  const auto announce = [this, client, key = key_of(region.record)](const std::optional<Failure>& failure) {
    if (failure) return node_.clients.refuse(client, *failure);
    // It is published even if the directory cannot be reached, or if it expires before it is listed.
    const Shelved& published = *shelf_.regions().find(key);
    shelf_.list(published, [this, client, reply = found_at(node_.self, published.record)](
                               const wire::Finding&) { node_.clients.answer(client, reply); });
  };
  shelf_.publish(region, Duration(std::min(time_to_live_ns, kLongestLife)), announce);
}

void Endpoints::withdraw(ClientId client, std::uint64_t hold) {
  Shelved& region = held(client, hold);
  if (!region.is(wire::RegionRecord::EXPORT))
    throw Failure(Code::invalid_argument, "only an export is withdrawn");
  region.lease->on_end = [&loop = node_.loop, &clients = node_.clients, client] {
    loop.post([&clients, client] { clients.answer_done(client); });
  };
  release(client, hold, Code::removed, "has been withdrawn; close it");
}

void Endpoints::remove(ClientId client, const std::string& name) {
  check_region_name(name);
  wire::RegionQuery query;
  query.set_owner(visitors_.at(client).credentials.uid());
  query.set_name(name);
  find(client, query, [this, client](const wire::Listing& listing) {
    if (listing.record().kind() != wire::RegionRecord::NAMED)
      throw Failure(Code::invalid_argument, describe(listing.record()),
                    " goes only with its process; end that");
    listings_.remove(listing, for_client(client, [this, client](const wire::Finding&) {
                       node_.clients.answer_done(client);
                     }));
  });
}

/// A region that this daemon has listed and no longer has was removed by somebody else, which is as good. One
/// that the daemon before has listed may still be on its way back.
void Endpoints::remove_here(const std::string& asker, const wire::Removal& removal) {
  const Done answer = [this, asker, question = removal.question()](const std::optional<Failure>& failure) {
    wire::Note note;
    note.mutable_finding()->set_question(question);
    if (failure) *note.mutable_finding()->mutable_problem() = to_problem(*failure);
    node_.courier.send(asker, std::move(note));
  };
  shelf_.when_restored([this, removal, answer] {
    const Shelved* region = shelf_.regions().find(removal.region());
    if (region != nullptr && !region->maker)
      return shelf_.remove(key_of(region->record), "has been removed", answer);
    if (removal.incarnation() == node_.self.incarnation()) return answer(std::nullopt);
    answer(Failure(Code::unavailable, "the daemon of node ", node_.self.name(),
                   " has just restarted; try again"));
  });
}

void Endpoints::list(ClientId client) {
  listings_.survey(visitors_.at(client).credentials,
                   for_client(client, [this, client](const wire::Finding& finding) {
                     for (const wire::Listing& listing : finding.listings())
                       node_.clients.send(client, found_at(listing.node(), listing.record()));
                     node_.clients.answer_done(client);
                   }));
}

void Endpoints::find(ClientId client, const wire::RegionQuery& query,
                     std::function<void(const wire::Listing&)> then) {
  if (!query.name().empty()) check_region_name(query.name());
  const wire::Credentials& asker = visitors_.at(client).credentials;
  wire::RegionQuery plain;  // a client's own may carry fields that mean nothing
  plain.set_owner(query.owner() == kOwnUid ? asker.uid() : query.owner());
  plain.set_name(query.name());
  plain.set_id(query.id());
  const Shelved* here = shelf_.regions().find(plain, asker);
  if (here != nullptr && (plain.name().empty() || listings_.holds_name(here->record))) {
    wire::Listing listing;
    *listing.mutable_record() = here->record;
    *listing.mutable_node() = node_.self;
    *listing.mutable_station() = node_.network.station(Facilities::kWorker);
    return then(listing);
  }
  listings_.find(plain, asker, for_client(client, [then = std::move(then)](const wire::Finding& finding) {
                   if (finding.listings().empty())
                     throw Failure(Code::internal, "the directory's answer is empty");
                   then(finding.listings(0));
                 }));
}

Listings::Answer Endpoints::for_client(ClientId client, Listings::Answer then) {
  return [this, client, then = std::move(then)](const wire::Finding& finding) {
    std::optional<Failure> failure;
    if (finding.has_problem()) failure = to_failure(finding.problem());
    step_for(client, failure, [&] { then(finding); });
  };
}

void Endpoints::step_for(ClientId client, const std::optional<Failure>& failure, const Task& step) {
  if (failure) return node_.clients.refuse(client, *failure);
  try {
    if (visitors_.contains(client)) step();
  } catch (const Failure& refusal) {
    node_.clients.refuse(client, refusal);
  }
}

void Endpoints::let_go(ClientId client, const wire::LetGo& what) {
  if (!visitors_.contains(client)) return;
  if (what.kind_case() == wire::LetGo::kTie) return ties_.let_go(client, JobId{what.tie()});
  release(client, what.hold(), Code::removed, "has been withdrawn; close it");
}

void Endpoints::release(ClientId client, std::uint64_t hold, Code code, std::string_view how) {
  const auto entry = visitors_.at(client).holds.extract(hold);
  if (!entry) return;
  Shelved& region = *shelf_.regions().find(entry.mapped());
  region.holds.erase({client, hold});
  if (region.maker == client) shelf_.end(entry.mapped(), Failure(code, describe(region.record), ' ', how));
}

void Endpoints::forget(ClientId client) {
  if (!visitors_.contains(client)) return;
  const std::string how = cat("has gone with its process on node ", node_.self.name());
  for (const auto& holds = visitors_.at(client).holds; !holds.empty();)
    release(client, holds.begin()->first, Code::peer_lost, how);
  ties_.forget(client);
  visitors_.erase(client);
}

void Endpoints::tell_holders(const Shelved& region, const Failure& why) {
  wire::Reply reply;
  *reply.mutable_ending()->mutable_problem() = to_problem(why);
  for (const auto& [client, hold] : region.holds) {
    visitors_.at(client).holds.erase(hold);
    reply.mutable_ending()->mutable_what()->set_hold(hold);
    if (region.is_ready) node_.clients.send(client, reply);
  }
}

bool Endpoints::handle(const std::string& sender, const wire::Note& note) {
  switch (note.kind_case()) {
    case wire::Note::kPetition:
      directory_.handle(note.petition());
      return true;
    case wire::Note::kFinding:
      listings_.take(note.finding());
      return true;
    case wire::Note::kRelist:
      listings_.relist(note.relist());
      return true;
    case wire::Note::kRemoval:
      remove_here(sender, note.removal());
      return true;
    case wire::Note::kTie:
      ties_.handle(sender, JobId{note.job()}, note.tie());
      return true;
    default:
      return false;
  }
}

void Endpoints::hear(const PeerNews& news) {
  listings_.hear(news);
  ties_.hear(news);
}

void Endpoints::tick() {
  directory_.tick();
  shelf_.tick();
  listings_.tick();
  ties_.tick();
}

}  // namespace farheap::daemon
