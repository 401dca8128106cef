// The life of a job on this node. Allocation, registration, restarts and reports have files of their own.
#include "daemon/job/local_job.hpp"

#include <algorithm>

#include "daemon/cluster/registry/roster.hpp"
#include "proto/blame.hpp"
#include "proto/limits.hpp"

namespace farheap::daemon {

LocalJob::LocalJob(const NodeContext& node, ResumeRendezvous& rendezvous,
                   std::function<bool(JobId)> is_home_still, JobId id, wire::Roster roster,
                   const std::map<Rank, RankPlacement>& placements)
    : node_(node),
      rendezvous_(rendezvous),
      is_home_still_(std::move(is_home_still)),
      id_(id),
      roster_(std::move(roster)),
      spans_nodes_(roster_.nodes_size() > 1) {
  for (const auto& [rank, placement] : placements) {
    const wire::Roster::RankEntry& seat = roster_.ranks(static_cast<int>(rank));
    add_rank(rank, ClientId{seat.client()}, placement).placement.worker =
        roster_.workers(static_cast<int>(seat.worker_index())).worker();
  }
  open_stations();
}

LocalJob::~LocalJob() {
  for (Worker* worker : workers_) worker->remove_job(id_);
}

LocalJob::RankState& LocalJob::add_rank(Rank rank, ClientId client, const RankPlacement& placement) {
  const auto traffic = std::make_shared<Traffic>(roster_.ranks_size(), node_.network.nics().size());
  return ranks_.emplace(rank, RankState{client, placement, traffic}).first->second;
}

void LocalJob::open_stations() {
  JobLayout layout = make_layout(id_, roster_);
  for (layout.own_index = 0; layout.own_index < layout.workers.size(); ++layout.own_index) {
    if (layout.own().id.incarnation == Incarnation{node_.self.incarnation()}) open_station(layout);
  }
}

void LocalJob::open_station(JobLayout layout) {
  std::vector<RankDesc> ranks;
  ranks.reserve(ranks_.size());
  for (const auto& [rank, state] : ranks_) ranks.push_back({rank, state.placement.rails, state.traffic});
  layout.stats = node_.statistics.stats_for(layout);
  Worker& worker = *workers_.emplace_back(node_.workers.at(layout.own().id.worker).get());
  worker.add_job(std::move(layout), std::move(ranks), phase_ != Phase::running);
}

void LocalJob::on_every_worker(const std::function<void(ProxyJob&, const Task&)>& work, Task then) {
  const Task count = [busy = std::make_shared<std::size_t>(workers_.size()), then = std::move(then)] {
    if (--*busy == 0) then();
  };
  const Task done = [count, &loop = node_.loop] { loop.post(count); };
  for (Worker* worker : workers_) worker->change_job(id_, [work, done](ProxyJob& job) { work(job, done); });
}

RegistrationPlan LocalJob::exposure_of(const RankState& state) const {
  return spans_nodes_ ? node_.network.registration_plan(state.placement.worker, state.placement.rails)
                      : RegistrationPlan();
}

void LocalJob::start() {
  log::info("job ", quote(roster_.name()), " of uid ", uid(), " starts with ", ranks_.size(), " of its ",
            roster_.ranks_size(), " ranks here");
  try {
    for (auto& [rank, state] : ranks_) welcome(rank, state);
  } catch (const Failure& failure) {
    fail(cat("node ", node_.self.name(), ": ", failure.what()));
  }
}

std::shared_ptr<SharedRing> LocalJob::make_ring(Producer producer, Descriptor file) const {
  QuotaReservation reservation =
      node_.quotas.reserve(uid(), {.pinned_memory = sizeof(impl::Ring), .regions = 1});
  return node_.host_setup.keep(
      file ? std::make_unique<SharedRing>(producer, std::move(file)) : std::make_unique<SharedRing>(producer),
      std::move(reservation));
}

void LocalJob::welcome(Rank rank, RankState& state) {
  const auto ring = state.rings[0] = make_ring(Producer::host);
  worker_of(rank).install_rank(id_, rank, {.host_ring = ring});

  std::vector<wire::Reply> nodes(roster_.nodes_size());
  for (int other = 0; other < roster_.ranks_size(); ++other) {
    nodes[roster_.ranks(other).node()].mutable_node()->add_ranks(other);
  }
  for (int node = 0; node < roster_.nodes_size(); ++node) {
    nodes[node].mutable_node()->set_name(roster_.nodes(node).name());
    node_.clients.send(state.client, nodes[node]);
  }
  wire::Reply reply;
  reply.mutable_ring();
  node_.clients.send(state.client, reply, {ring, &ring->file});
  reply.mutable_joined()->set_max_heap(roster_.max_heap());
  reply.mutable_joined()->set_job_tag(roster_.tag());
  reply.mutable_joined()->set_token(roster_.token());
  *reply.mutable_placement() = describe_placement(state);
  node_.clients.answer(state.client, reply, {ring, &ring->doorbell});
}

void LocalJob::handle(Rank rank, const wire::Request& request, ReceivedFd& received_fd) {
  RankState& state = ranks_.at(rank);
  if (request.has_abandon())
    return fail(cat(describe(rank), " gave up: ", printable(request.abandon().substr(0, kMaxReasonBytes))),
                Cause::rank_error, checked_blame(request.blame()));
  if (!state.present) throw Failure(Code::invalid_argument, "this rank has left its job");
  if (request.has_offer()) return offer(rank, request.offer(), received_fd);
  if (request.has_restore() != state.is_restoring)
    throw Failure(Code::invalid_argument, "a rank hands back right after its comeback, and at no other time");
  if (request.has_restore()) return hand_back(rank, request.restore(), received_fd);
  if (request.has_allocate()) return vote(rank, request.allocate(), received_fd);
  if (request.has_released()) return note_releases(rank, request.released());
  if (phase_ != Phase::running) {
    state.deferred = request;
    return;
  }
  if (request.has_bind_gpu()) bind_gpu(rank, request.bind_gpu());
  if (request.has_register_memory()) register_memory(rank, request.register_memory());
  if (request.has_deregister()) deregister(rank, impl::Region{request.deregister()});
  if (request.has_leave()) leave(rank);
}

void LocalJob::handle(const std::string& sender, const wire::PeerMessage& message) {
  if (message.has_drain()) drain(sender, message.drain());
  if (message.has_drained()) count_drained(Rank{message.drained()});
  if (message.has_prepare()) prepare(message.prepare());
  if (message.has_decided()) announce(message.decided());
  if (message.has_pause() && message.pause().ack_from() != 0) askers_.insert(sender);
  if (message.has_pause()) pause(message.pause());
  if (message.has_pause_ack()) settled_.insert(sender);
  if (message.has_missing() && interruption_) interruption_->missing = message.missing();
  if (message.has_extend_deadline()) put_off_deadline();
  if (message.has_unpause() && phase_ == Phase::resuming) go_on();
  if (message.has_reattach_failure() && phase_ == Phase::paused)
    fail(message.reattach_failure(), Cause::restart, message.blame());
  if (message.has_failed()) end_in_failure(message.failed(), Cause::remote, message.blame());
  if (message.has_finished()) {
    log::info("job ", quote(roster_.name()), " has finished");
    over_ = true;
  }
}

void LocalJob::bind_gpu(Rank rank, const wire::BindGpu& request) {
  if (ranks_.at(rank).gpu) throw Failure(Code::invalid_argument, "this rank already has a GPU");
  node_.gpus.open_gpu_queue(
      request.uuid(),
      unless_over([this, rank, request](std::shared_ptr<GpuQueue> gpu_queue, const auto& failure) {
        try {
          if (failure) throw Failure(*failure);
          finish_binding(rank, request, std::move(gpu_queue));
        } catch (const Failure& refusal) {
          node_.clients.refuse(ranks_.at(rank).client, refusal);
        }
      }));
}

void LocalJob::give_gpu(RankState& state, const wire::BindGpu& request,
                        std::shared_ptr<GpuQueue> gpu_queue) const {
  const OpenGpu& gpu = *gpu_queue->gpu;
  state.links = confine(gpu.links, gpu.all_bus_ids, {request.openable().begin(), request.openable().end()});
  state.placement.bind_gpu(node_.network, gpu.bus_id);
  state.gpu = std::move(gpu_queue);
}

void LocalJob::finish_binding(Rank rank, const wire::BindGpu& request, std::shared_ptr<GpuQueue> gpu_queue) {
  RankState& state = ranks_.at(rank);
  const auto ring = state.rings[1] = make_ring(Producer::gpu);
  give_gpu(state, request, std::move(gpu_queue));
  worker_of(rank).install_rank(id_, rank,
                               {.gpu_queue = state.gpu, .rails = state.placement.rails, .gpu_ring = ring});
  wire::Reply reply;
  reply.mutable_ring();
  *reply.mutable_placement() = describe_placement(state);
  // The rank will pin its host heaps. Pages that an allocation on another thread is zeroing must be gone by
  // then.
  const auto answer = [this, client = state.client, reply, ring](const std::optional<Failure>&) {
    node_.clients.answer(client, reply, {ring, &ring->file});
  };
  node_.host_setup.submit([] {}, unless_over(answer));
}

/// Others may write to the rank's memory after it has left, whatever it then does with its status word.
void LocalJob::leave(Rank rank) {
  const Task finish = unless_over([this, rank, id = id_] {
    if (phase_ == Phase::running && id == id_) return finish_leaving(rank);
    if (phase_ == Phase::running) return leave(rank);
    ranks_.at(rank).deferred.emplace().mutable_leave();
  });
  worker_of(rank).change_job(id_, [rank, finish, &loop = node_.loop](ProxyJob& job) {
    job.memory(rank).ignore_status();
    loop.post(finish);
  });
}

void LocalJob::finish_leaving(Rank rank) {
  ranks_.at(rank).present = false;
  wire::Reply event;  // or the next daemon would wait for this rank
  event.mutable_absent()->add_ranks(index(rank));
  send_to_ranks(event);
  wire::PeerMessage message = message_for(id_);
  message.set_left(index(rank));
  send_to_coordinator(std::move(message));
  answer_done(rank);
}

void LocalJob::answer_done(Rank rank, Attachment attachment) {
  node_.clients.answer_done(ranks_.at(rank).client, std::move(attachment));
}

void LocalJob::disconnect(Rank rank) {
  if (!ranks_.at(rank).present) return;
  wire::Blame blame = blame_on(index(rank));
  blame.set_is_death(true);
  fail(cat(describe(rank), " disconnected without leaving"), Cause::rank_died, blame);
}

/// A node that has been silent for the whole limit has had its chance to restart. But just after a restart,
/// the call that went unanswered may have been for the daemon before.
void LocalJob::on_peer_event(const PeerEvent& event) {
  for (const wire::Node& node : roster_.nodes()) {
    if (!event.implies_loss_of(node)) continue;
    settled_.insert(node.address());
    const bool is_final =
        event.is_silence && phase_ == Phase::running &&
        (resumed_ == Clock::time_point() || Clock::now() - resumed_ > node_.settings.heartbeat_limit);
    is_final ? fail(event.describe(node), Cause::node_lost) : suspect(event.describe(node), Cause::node_lost);
  }
}

void LocalJob::tick() {
  if (phase_ == Phase::paused) return tick_while_paused();
  for (const auto& [rank, state] : ranks_) {
    if (phase_ == Phase::running) send_vote(rank, nullptr);  // for releases whose vote has not come
  }
  wire::PeerMessage message = message_for(id_);
  message.mutable_probe_coordinator();
  send_to_coordinator(std::move(message));
}

/// While the job is interrupted its home may be gone. And it may have gone on without a node whose ranks have
/// all left, so such a node keeps its failure to itself.
void LocalJob::fail(const std::string& reason, Cause cause, const wire::Blame& blame) {
  if (over_) return;
  wire::PeerMessage message = message_for(id_);
  message.set_report_failure(reason);
  *message.mutable_blame() = blame;
  if (!interruption_ || has_anyone_present()) send_to_coordinator(message);
  if (interruption_ && has_anyone_present()) {
    message.set_failed(reason);
    for (const wire::Node& node : roster_.nodes()) node_.message_sender.send(node.address(), message);
  }
  end_in_failure(reason, cause, blame);
}

void LocalJob::end_in_failure(const std::string& reason, Cause cause, const wire::Blame& blame) {
  if (std::exchange(over_, true)) return;
  failure_ = reason.substr(0, kMaxReasonBytes);
  cause_ = cause;
  log::warning("job ", quote(roster_.name()), " has failed: ", reason);
  // No rank may go on writing to a neighbour that has heard, so all fail before any is told.
  for (const auto& [rank, state] : ranks_) {
    if (state.present && state.rings[0]) state.rings[0]->set_failed();
  }
  wire::Reply reply;
  reply.set_job_failed(reason);
  *reply.mutable_blame() = blame;
  for (const auto& [rank, state] : ranks_) node_.clients.send(state.client, reply);
  if (!interruption_ || !spans_nodes_ || !has_anyone_present()) return;
  wire::ResumeRequest epitaph = attendance();
  epitaph.set_failure(failure_);
  const Duration rest = interruption_->deadline - RunningClock::now();
  rendezvous_.announce_failure(std::move(epitaph),
                               Clock::now() + std::max(rest, node_.settings.heartbeat_limit));
}

bool LocalJob::has_anyone_present() const {
  return std::ranges::any_of(ranks_, [](const auto& state) { return state.second.present; });
}

void LocalJob::send_to_ranks(const wire::Reply& reply) {
  for (const auto& [rank, state] : ranks_) {
    if (state.present) node_.clients.send(state.client, reply);
  }
}

std::string LocalJob::describe(Rank rank) const {
  return cat("rank ", rank, " (node ", node_.self.name(), ')');
}

}  // namespace farheap::daemon
