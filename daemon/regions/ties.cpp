#include "daemon/regions/ties.hpp"

#include <future>

#include "common/random.hpp"
#include "daemon/cluster/registry/roster.hpp"
#include "daemon/network/berth.hpp"
#include "daemon/proxy/endpoint_doorbell.hpp"
#include "proto/problem.hpp"

namespace farheap::daemon {
namespace {

using Call = wire::TieNote::Call;

std::pair<JobId, Rank> opposite(std::pair<JobId, Rank> end) {
  return {end.first, end.second == kCaller ? kCallee : kCaller};
}

wire::Ending ending(const Failure& why) {
  wire::Ending ending;
  *ending.mutable_problem() = to_problem(why);
  return ending;
}

wire::TieNote saying(const wire::Ending& ending) {
  wire::TieNote note;
  *note.mutable_ended() = ending;
  return note;
}

/// Throws if the two daemons cannot exchange data.
JobLayout lay_out_tie(JobId id, const Call& call) {
  std::map<std::uint32_t, wire::Enrolment> ranks;
  *ranks[0].mutable_node() = call.node();
  *ranks[0].mutable_station() = call.station();
  *ranks[1].mutable_node() = call.target().node();
  *ranks[1].mutable_station() = call.target().station();
  ranks[0].mutable_join()->set_size(2);
  return lay_out(id, make_roster(ranks));
}

/// The daemon needs only its mapping, so the descriptor closes once it has been sent.
Attachment sent_once(Descriptor descriptor) { return std::make_shared<Descriptor>(std::move(descriptor)); }

}  // namespace

Ties::~Ties() {
  for (const auto& [id, end] : ends_) node_.worker.remove_job(id.first);
  const auto dropped = std::make_shared<std::promise<void>>();
  node_.worker.after_changes([dropped] { dropped->set_value(); });
  dropped->get_future().wait();
}

void Ties::call(ClientId client, const wire::Credentials& asker, const wire::MakeTie& request,
                const wire::Listing& target) {
  const wire::RegionRecord& record = target.record();
  const bool is_peer = record.kind() == wire::RegionRecord::ENDPOINT;
  if (is_peer != (request.caller() != 0) || (is_peer && request.for_kernels()))
    throw Failure(Code::invalid_argument, describe(record),
                  is_peer ? " has no memory" : " takes no messages");
  wire::TieNote note;
  Call& call = *note.mutable_call();
  *call.mutable_target() = target;
  *call.mutable_asker() = asker;
  call.set_caller(request.caller());
  *call.mutable_node() = node_.self;
  *call.mutable_station() = node_.network.station(Facilities::kWorker);

  wire::Join place;
  *place.mutable_whereabouts() = request.whereabouts();
  const EndId id{JobId{random_id()}, kCaller};
  open_end(id, {client, key_of(record), is_peer ? record.id() : 0, describe(record), target.node()}, call,
           request.for_kernels() ? Producer::gpu : Producer::host,
           Berth(node_.network, asker.uid(), place).rails);
  calls_[id] = RunningClock::now() + node_.patience();
  after_worker([this, id, note] {
    if (ends_.contains(id)) tell(note.call().target().node().address(), opposite(id), note);
  });
}

void Ties::open_end(EndId id, End end, const Call& call, std::optional<Producer> producer,
                    const Rails& rails) {
  if (end.client && guests_[*end.client].ends.size() == kMaxTies)
    throw Failure(Code::exhausted, "an endpoint is connected to up to ", kMaxTies,
                  " regions and peers; close some");
  JobLayout layout = lay_out_tie(id.first, call);
  layout.never_splices = true;
  const auto charge = [&](std::uint64_t bytes) {
    return node_.quotas.charge(call.asker().uid(), {.pinned_memory = bytes, .regions = 1});
  };
  end.charge = charge(0);
  end.producer = producer;
  end.serial = ++last_serial_;
  std::shared_ptr<SharedRing> ring;
  if (producer) {
    ring = node_.host_setup.keep(std::make_unique<SharedRing>(*producer), charge(sizeof(impl::Ring)));
    ring->doorbell = {};  // the endpoint's serves it
    end.enclosures.push_back(sent_once(std::move(ring->file)));
  }
  std::vector<std::shared_ptr<Chunk>> host_heap;
  if (producer == Producer::host) {
    const std::shared_ptr<EndpointDoorbell>& doorbell = doorbell_of(*end.client);
    end.enclosures.emplace_back(doorbell, &doorbell->event);
    end.enclosures.emplace_back(doorbell, &doorbell->page.descriptor());
    if (end.peer != 0) {
      const auto inbox =
          node_.host_setup.keep(std::make_unique<Chunk>(0, kInboxBytes, nullptr), charge(kInboxBytes));
      end.enclosures.push_back(sent_once(inbox->take_descriptor()));
      host_heap = {inbox, {doorbell, &doorbell->page}};
    }
  }

  // Within a node both ranks are at one station, which the caller's end makes.
  const auto [job, rank] = id;
  const bool is_within = node_.is_self(end.far_node);
  if (!is_within || rank == kCaller) {
    layout.own_station = layout.station_of[index(rank)];
    layout.meters = node_.statistics.meters_for(layout);
    const auto traffic = std::make_shared<Traffic>(2, node_.network.nics().size());
    node_.worker.add_job(std::move(layout), [rails, traffic](ProxyJob& tie) {
      for (const Rank served : {kCaller, kCallee}) {
        if (tie.serves(served)) tie.add_rank(served, rails, traffic);
      }
    });
  }
  if (!host_heap.empty()) {
    node_.worker.change_job(job, [id, host_heap](ProxyJob& tie) {
      tie.memory(id.second).set_chunks(impl::Region::host_heap, host_heap);
    });
  }
  if (end.client) guests_[*end.client].ends.insert(id);
  if (end.uses_exports()) {
    const Guest& guest = guests_[*end.client];
    node_.worker.change_job(job, [id, exports = guest.host_exports](ProxyJob& tie) {
      tie.memory(id.second).share_regions(exports);
    });
    for (const RegionKey& key : guest.exports) {
      if (const Shelved& region = *shelf_.regions().find(key); region.port) lend(id, region);
    }
  }
  if (producer) node_.worker.add_ring(job, rank, *producer, ring);
  if (rank == kCallee) callees_.emplace(end.target, job);
  ends_.emplace(id, std::move(end));
}

const std::shared_ptr<EndpointDoorbell>& Ties::doorbell_of(ClientId client) {
  Guest& guest = guests_[client];
  if (!guest.doorbell) {
    auto doorbell = node_.host_setup.keep(std::make_unique<EndpointDoorbell>());
    node_.worker.add_doorbell(doorbell);
    guest.doorbell = std::move(doorbell);
  }
  return guest.doorbell;
}

void Ties::lend(EndId id, const Shelved& region) {
  node_.worker.change_job(id.first, [id, number = region.local_region, memory = region.memory,
                                     port = region.port](ProxyJob& tie) {
    tie.memory(id.second).attach_gpu(port);
    tie.memory(id.second).add_region(number, memory);
  });
}

std::size_t Ties::count_exports(ClientId client) const {
  const auto guest = guests_.find(client);
  return guest != guests_.end() ? guest->second.exports.size() : 0;
}

void Ties::add_export(const Shelved& region, Task then) {
  Guest& guest = guests_[*region.maker];
  guest.exports.insert(key_of(region.record));
  if (region.port) {
    for (const EndId& id : guest.ends) {
      if (ends_.at(id).uses_exports()) lend(id, region);
    }
  } else {
    node_.worker.after_changes([exports = guest.host_exports, number = region.local_region,
                                memory = region.memory] { (*exports)[number] = memory; });
  }
  after_worker(std::move(then));
}

void Ties::handle(const std::string& sender, JobId id, const wire::TieNote& note) {
  const EndId own{id, note.to_rank() == index(kCaller) ? kCaller : kCallee};
  if (note.has_call()) return accept(id, note.call());
  if (!ends_.contains(own)) {
    if (note.has_ended()) return;
    wire::Ending unknown =
        ending(Failure(Code::peer_lost, "node ", node_.self.name(), " has restarted or lost touch"));
    unknown.mutable_what()->set_tie(static_cast<std::uint64_t>(id));  // which no other ending in a note has
    return tell(sender, opposite(own), saying(unknown));
  }
  if (note.has_accepted() && calls_.erase(own) > 0) {
    start_probing(own);
    hand_over(own);
  }
  if (note.has_ended()) {
    const auto far = far_nodes_.find(ends_.at(own).far_node.address());
    if (far != far_nodes_.end() && note.ended().has_what()) far->second.has_lost_one = true;
    close(own, note.ended(), std::nullopt);
  }
}

void Ties::accept(JobId id, const Call& call) {
  const wire::RegionQuery query = query_for(call.target().record());
  const auto refuse = [this, id, address = call.node().address()](const Failure& why) {
    tell(address, {id, kCaller}, saying(ending(why)));
  };
  // The daemon before this one has listed it, and it may be here again.
  if (!node_.is_self(call.target().node()) && call.target().record().kind() != wire::RegionRecord::ENDPOINT)
    return refuse(Failure(Code::peer_lost, "node ", node_.self.name(), " has just restarted; try again"));
  Shelved* target =
      node_.is_self(call.target().node()) ? shelf_.regions().find(query, call.asker()) : nullptr;
  if (target == nullptr) return refuse(absence_of(query, call.asker().uid()));
  Shelf::when_ready(*target, [this, target, id, call, refuse](const std::optional<Failure>& failure) {
    try {
      if (failure) throw Failure(*failure);
      accept_at(*target, id, call);
    } catch (const Failure& why) {
      refuse(why);
    }
  });
}

void Ties::accept_at(const Shelved& target, JobId id, const Call& call) {
  const EndId own{id, kCallee};
  const bool is_peer = target.is(wire::RegionRecord::ENDPOINT);
  if (is_peer != (call.caller() != 0) || ends_.contains(own))
    throw Failure(Code::stale, "it has been replaced");
  open_end(own,
           {is_peer ? target.maker : std::nullopt, key_of(target.record), call.caller(),
            cat("endpoint ", hex(call.caller())), call.node()},
           call, is_peer ? std::optional(Producer::host) : std::nullopt, target.rails);
  if (!is_peer) {
    node_.worker.change_job(
        id, [heap = data_of(target.record).region, data = std::make_shared<Chunk>(target.memory),
             counter = target.counter, port = target.port](ProxyJob& tie) {
          RankMemory& memory = tie.memory(kCallee);
          std::vector<std::shared_ptr<Chunk>> on_host;
          heap == impl::Region::gpu_heap ? memory.set_chunks(heap, {data}) : on_host.push_back(data);
          if (counter) {
            on_host.push_back(counter);
            const std::byte* closed = counter->at(counter->offset() + kClosedWordOffset);
            memory.heed_status({counter, reinterpret_cast<const std::uint64_t*>(closed)});
          }
          memory.set_chunks(impl::Region::host_heap, std::move(on_host));
          if (port) memory.attach_gpu(port);
        });
  }
  after_worker([this, own] {
    if (!ends_.contains(own)) return;
    start_probing(own);
    if (ends_.at(own).client) hand_over(own);
    wire::TieNote note;
    note.mutable_accepted();
    tell(ends_.at(own).far_node.address(), opposite(own), note);
  });
}

void Ties::hand_over(EndId id) {
  End& end = ends_.at(id);
  const bool has_called = id.second == kCaller;
  wire::Reply reply;
  reply.mutable_enclosed();
  for (const Attachment& enclosure : std::exchange(end.enclosures, {}))
    node_.clients.send(*end.client, reply, enclosure);
  wire::Tied& tied = has_called ? *reply.mutable_tied() : *reply.mutable_called();
  tied.set_tie(static_cast<std::uint64_t>(id.first));
  tied.set_peer(end.peer);
  has_called ? node_.clients.answer(*end.client, reply) : node_.clients.send(*end.client, reply);
}

/// The client hears only once the worker has stopped, since it will then use its memory for something else.
void Ties::close(EndId id, const std::optional<wire::Ending>& here,
                 const std::optional<wire::Ending>& there) {
  const End end = std::move(ends_.extract(id).mapped());
  const bool is_calling = calls_.erase(id) > 0;
  stop_probing(end);
  if (id.second == kCallee) callees_.erase({end.target, id.first});
  if (there) tell(end.far_node.address(), opposite(id), saying(*there));
  if (end.client) guests_[*end.client].ends.erase(id);
  if (!end.client || !here) return node_.worker.remove_job(id.first);
  wire::Reply reply;
  *reply.mutable_ending() = *here;
  reply.mutable_ending()->mutable_what()->set_tie(static_cast<std::uint64_t>(id.first));
  const Task report = [this, client = *end.client, is_calling, reply] {
    is_calling ? node_.clients.refuse(client, to_failure(reply.ending().problem()))
               : node_.clients.send(client, reply);
  };
  node_.worker.remove_job(id.first, [&loop = node_.loop, report] { loop.post(report); });
}

void Ties::end_region(const Shelved& region, const Failure& why) {
  const RegionKey key = key_of(region.record);
  for (auto callee = callees_.lower_bound({key, {}}); callee != callees_.end() && callee->first == key;)
    close({callee++->second, kCallee}, ending(why), ending(why));

  const auto guest = region.maker ? guests_.find(*region.maker) : guests_.end();
  if (guest == guests_.end() || guest->second.exports.erase(key) == 0) return;
  if (!region.port) {
    // A tie that dozes has no command under way.
    const auto& exports = guest->second.host_exports;
    node_.worker.change_awake_jobs(
        guest->second.doorbell,
        [exports, number = region.local_region](ProxyJob& job) { job.keep_until_drained(*exports, number); });
    return node_.worker.after_changes([exports, number = region.local_region] { exports->erase(number); });
  }
  for (const EndId& id : guest->second.ends) {
    if (!ends_.at(id).uses_exports()) continue;
    node_.worker.change_job(id.first, [id, number = region.local_region](ProxyJob& tie) {
      tie.when_drained([&memory = tie.memory(id.second), number] { memory.remove_region(number); });
    });
  }
}

/// An endpoint that has called itself has both ends. It hears when the worker has stopped, as for any end.
void Ties::let_go(ClientId client, JobId id) {
  for (const Rank rank : {kCaller, kCallee}) {
    const auto end = ends_.find({id, rank});
    if (end == ends_.end() || end->second.client != client || calls_.contains({id, rank})) continue;
    const wire::Ending why = ending(
        Failure(Code::peer_lost, "the endpoint on node ", node_.self.name(), " has closed the connection"));
    close({id, rank}, why, why);
  }
}

void Ties::forget(ClientId client) {
  const Failure why(Code::peer_lost, "the endpoint on node ", node_.self.name(), " has detached or died");
  for (const EndId& id : std::exchange(guests_[client].ends, {})) close(id, std::nullopt, ending(why));
  if (const auto& doorbell = guests_[client].doorbell) node_.worker.remove_doorbell(*doorbell);
  guests_.erase(client);
}

void Ties::fail(JobId id, const std::string& reason) {
  for (const Rank rank : {kCaller, kCallee}) {
    const wire::Ending why = ending(Failure(Code::peer_lost, reason));
    if (ends_.contains({id, rank})) close({id, rank}, why, why);
  }
}

void Ties::hear(const PeerNews& news) {
  std::vector<EndId> affected;
  for (const auto& [id, end] : ends_) {
    if (news.ends(end.far_node)) affected.push_back(id);
  }
  for (const EndId& id : affected) {
    const End& end = ends_.at(id);
    close(id,
          ending(Failure(Code::peer_lost, end.far_name, " is out of reach: ", news.describe(end.far_node))),
          std::nullopt);
  }
}

void Ties::start_probing(EndId id) {
  const End& end = ends_.at(id);
  if (!node_.is_self(end.far_node)) far_nodes_[end.far_node.address()].ends[end.serial] = id;
}

void Ties::stop_probing(const End& end) {
  const auto far = far_nodes_.find(end.far_node.address());
  if (far == far_nodes_.end()) return;
  far->second.ends.erase(end.serial);
  if (far->second.ends.empty()) far_nodes_.erase(far);
}

/// A daemon that restarts or loses touch drops all of its ends that lead here. So the oldest is probed for
/// them all, and the others only once one has turned out to be unknown there.
void Ties::tick() {
  end_unanswered_calls();
  wire::TieNote note;
  note.mutable_probe();
  for (auto& [address, far] : far_nodes_) {
    for (const auto& [serial, id] : far.ends) {
      tell(address, opposite(id), note);
      if (!far.has_lost_one) break;
    }
    far.has_lost_one = false;
  }
}

void Ties::end_unanswered_calls() {
  const RunningClock::TimePoint now = RunningClock::now();
  std::vector<EndId> overdue;
  for (const auto& [id, deadline] : calls_) {
    if (deadline < now) overdue.push_back(id);
  }
  for (const EndId& id : overdue) {
    const wire::Ending why = ending(Failure(Code::peer_lost, "node ", ends_.at(id).far_node.name(),
                                            " has not answered for ", format_duration(node_.patience())));
    close(id, why, why);
  }
}

void Ties::tell(const std::string& address, EndId to, wire::TieNote note) {
  note.set_to_rank(index(to.second));
  wire::Note envelope = note_for(to.first);
  *envelope.mutable_tie() = std::move(note);
  node_.courier.send(address, std::move(envelope));
}

void Ties::after_worker(Task task) {
  node_.worker.after_changes([&loop = node_.loop, task = std::move(task)] { loop.post(task); });
}

}  // namespace farheap::daemon
