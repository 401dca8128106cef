#include "daemon/job/local_job.hpp"

#include <optional>
#include <utility>
#include <vector>

#include "common/random.hpp"
#include "daemon/job/job_reports.hpp"
#include "daemon/job/state/gpu_binding.hpp"
#include "daemon/job/state/rank_setup.hpp"
#include "proto/blame.hpp"
#include "proto/limits.hpp"

namespace farheap::daemon {

LocalJob::LocalJob(const Context& context, JobId id, wire::Roster roster, bool spans_nodes)
    : job_(context.node, id, std::move(roster), spans_nodes),
      allocations_(job_, fail_callback()),
      registrations_(job_),
      pause_(job_, allocations_, context.rendezvous, context.is_coordinator_quiesced, fail_callback()),
      reattachment_(job_, pause_, registrations_, fail_callback()) {}

FailJob LocalJob::fail_callback() {
  return [this](const std::string& reason, Cause cause, const wire::Blame& blame) {
    fail(reason, cause, blame);
  };
}

std::shared_ptr<LocalJob> LocalJob::create(const Context& context, JobId id, wire::Roster roster,
                                           const std::map<Rank, RankPlacement>& placements) {
  const bool spans_nodes = roster.nodes_size() > 1;
  std::shared_ptr<LocalJob> made(new LocalJob(context, id, std::move(roster), spans_nodes));
  JobState& job = made->job_;
  job.set_owner(made);
  for (const auto& [rank, placement] : placements) {
    const wire::Roster::RankEntry& entry = job.roster().ranks(static_cast<int>(rank));
    RankState& added = job.add_rank(rank, ClientId{entry.client()}, placement);
    added.placement.worker = job.roster().workers(static_cast<int>(entry.worker_index())).worker();
  }
  job.add_to_workers(/*is_held=*/false);
  return made;
}

std::shared_ptr<LocalJob> LocalJob::recreate(const Context& context, uid_t uid, const wire::Reattach& first) {
  wire::Roster roster = remembered_roster(context.node.self, uid, first);
  const bool spans_nodes =
      first.local_ranks_size() < roster.ranks_size() && !context.node.network.nics().empty();
  std::shared_ptr<LocalJob> made(new LocalJob(context, JobId{random_id()}, std::move(roster), spans_nodes));
  made->job_.set_owner(made);
  made->reattachment_.start(first);
  return made;
}

void LocalJob::start() {
  log::info("job ", quote(job_.name()), " of uid ", job_.uid(), " starts with ", job_.ranks().size(),
            " of its ", job_.size(), " ranks here");
  try {
    for (const auto& entry : job_.ranks()) answer_join(entry.first);
  } catch (const Failure& failure) {
    fail(cat("node ", job_.node().self.name(), ": ", failure.what()));
  }
}

void LocalJob::answer_join(Rank rank) {
  RankState& joined = job_.at(rank);
  const std::shared_ptr<SharedRing> ring = make_ring(job_, Producer::host);
  joined.host_ring = ring;
  job_.worker_of(rank).install_rank(job_.id(), rank, {.host_ring = ring});

  const wire::Roster& roster = job_.roster();
  Clients& clients = job_.node().clients;
  std::vector<wire::Reply> nodes(roster.nodes_size());
  for (int other = 0; other < roster.ranks_size(); ++other)
    nodes[roster.ranks(other).node()].mutable_node()->add_ranks(other);
  for (int node = 0; node < roster.nodes_size(); ++node) {
    nodes[node].mutable_node()->set_name(roster.nodes(node).name());
    clients.send(joined.client, nodes[node]);
  }
  wire::Reply reply;
  reply.mutable_ring();
  clients.send(joined.client, reply, {ring, &ring->file});
  reply.mutable_joined()->set_max_heap(roster.max_heap());
  reply.mutable_joined()->set_job_tag(roster.tag());
  reply.mutable_joined()->set_token(roster.token());
  *reply.mutable_placement() = describe_placement(job_, joined);
  clients.answer(joined.client, reply, {ring, &ring->doorbell});
}

void LocalJob::handle(Rank rank, const wire::Request& request, ReceivedFd& received_fd) {
  if (request.has_abandon()) {
    const std::string reason = printable(request.abandon().substr(0, kMaxReasonBytes));
    return fail(cat(job_.describe(rank), " gave up: ", reason), Cause::rank_error,
                checked_blame(request.blame()));
  }
  if (!job_.at(rank).is_present) throw Failure(Code::invalid_argument, "this rank has left its job");
  if (request.has_mapping_failed()) return note_failed_mapping(job_, rank, request.mapping_failed());
  if (request.has_offer()) return registrations_.offer(rank, request.offer(), received_fd);
  if (request.has_restore() != reattachment_.is_restoring(rank))
    throw Failure(Code::invalid_argument,
                  "a rank restores its state right after it reattaches, and at no other time");
  if (request.has_restore()) return reattachment_.restore(rank, request.restore(), received_fd);
  if (request.has_allocate()) return allocate(rank, request.allocate(), received_fd);
  if (request.has_released()) return release(rank, request.released());
  if (!is_running()) {
    deferred_[rank] = request;
    return;
  }
  if (request.has_bind_gpu()) bind_gpu(rank, request.bind_gpu());
  if (request.has_register_memory()) registrations_.register_memory(rank, request.register_memory());
  if (request.has_deregister()) registrations_.deregister(rank, impl::Region{request.deregister()});
  if (request.has_leave()) leave(rank);
}

void LocalJob::handle(const std::string& sender, const wire::PeerMessage& message) {
  switch (message.kind_case()) {
    case wire::PeerMessage::kDrain:
      return registrations_.drain(sender, message.drain());
    case wire::PeerMessage::kDrained:
      return registrations_.count_drained(Rank{message.drained()});
    case wire::PeerMessage::kPrepare:
      return allocations_.prepare(message.prepare());
    case wire::PeerMessage::kDecided: {
      const bool has_concluded_plan = allocations_.apply_outcome(message.decided());
      if (has_concluded_plan) pause_.advance();
      return;
    }
    case wire::PeerMessage::kUnpause: {
      const bool runs_again = pause_.unpause();
      if (runs_again) repeat_interrupted_requests();
      return;
    }
    case wire::PeerMessage::kFailed:
      return fail_here(message.failed(), Cause::remote, message.blame());
    case wire::PeerMessage::kFinished:
      log::info("job ", quote(job_.name()), " has finished");
      return job_.set_finished();
    default:
      return pause_.handle(sender, message);
  }
}

void LocalJob::allocate(Rank rank, const wire::Allocate& request, ReceivedFd& adopted) {
  const std::optional<wire::Allocate> recorded = allocations_.record_request(rank, request, adopted);
  if (recorded && is_running()) allocations_.send_request(rank, *recorded);
}

void LocalJob::release(Rank rank, const wire::Released& released) {
  const bool is_due = allocations_.record_releases(rank, released);
  if (is_due && is_running()) allocations_.send_releases(rank);
}

void LocalJob::bind_gpu(Rank rank, const wire::BindGpu& request) {
  if (job_.at(rank).gpu) throw Failure(Code::invalid_argument, "this rank already has a GPU");
  const auto on_open = [this, rank, request](std::shared_ptr<GpuQueue> gpu_queue,
                                             const std::optional<Failure>& failure) {
    if (failure) return job_.refuse(rank, *failure);
    try {
      job_.at(rank).gpu_ring = make_ring(job_, Producer::gpu);
    } catch (const Failure& refusal) {
      return job_.refuse(rank, refusal);
    }
    attach_gpu(rank, request.visible_gpus(), std::move(gpu_queue));
  };
  job_.node().gpus.open_gpu_queue(request.uuid(), job_.unless_over(on_open));
}

void LocalJob::attach_gpu(Rank rank, std::uint32_t visible_gpus, std::shared_ptr<GpuQueue> gpu_queue) {
  assign_gpu(job_, rank, std::move(gpu_queue));
  const RankState& bound = job_.at(rank);
  job_.worker_of(rank).install_rank(
      job_.id(), rank, {.gpu_queue = bound.gpu, .rails = bound.placement.rails, .gpu_ring = bound.gpu_ring});

  wire::Reply reply;
  reply.mutable_ring();
  *reply.mutable_placement() = describe_placement(job_, bound);
  reply.mutable_placement()->set_shared_gpu(warn_of_shared_gpu(job_, rank, visible_gpus));
  const auto answer = [this, client = bound.client, reply,
                       ring = bound.gpu_ring](const std::optional<Failure>&) {
    job_.node().clients.answer(client, reply, {ring, &ring->file});
  };
  // The rank pins its host heaps when it gets the answer. Pages that an allocation on another of its threads
  // is zeroing must be gone by then, so the answer waits for what the set-up thread is doing.
  find_gpu_paths(job_, rank, [this, answer](const std::optional<Failure>& failure) {
    if (failure)
      return fail(cat("node ", job_.node().self.name(), ": ", failure->what()), Cause::link_or_gpu);
    job_.node().host_setup.submit([] {}, job_.unless_over(answer));
  });
}

/// Other ranks may write to this rank's memory after it has left, whatever it then does with its status word.
/// So the worker must ignore that word before the rank gets its answer.
void LocalJob::leave(Rank rank) {
  const Task finish = job_.unless_over([this, rank, id = job_.id()] {
    if (!is_running()) {
      wire::Request request;
      request.mutable_leave();
      deferred_[rank] = std::move(request);
    } else if (id == job_.id()) {
      finish_leaving(rank);
    } else {
      leave(rank);  // The job has resumed meanwhile, so the worker must be told again.
    }
  });
  job_.worker_of(rank).change_job(job_.id(), [rank, finish, &loop = job_.node().loop](ProxyJob& job) {
    job.memory(rank).ignore_status();
    loop.post(finish);
  });
}

void LocalJob::finish_leaving(Rank rank) {
  job_.at(rank).is_present = false;
  wire::Reply notice;  // Without it, the next daemon would wait for this rank to reattach.
  notice.mutable_absent()->add_ranks(index(rank));
  job_.send_to_ranks(notice);
  wire::PeerMessage message = message_for(job_.id());
  message.set_left(index(rank));
  job_.send_to_coordinator(std::move(message));
  job_.answer_done(rank);
}

/// The previous coordinator took its allocation requests with it, and the previous workers what they had to
/// drain.
void LocalJob::repeat_interrupted_requests() {
  for (const auto& entry : job_.ranks()) {
    const Rank rank = entry.first;
    try {
      allocations_.resend(rank);
      registrations_.resume(rank);
      ReceivedFd none;
      const auto request = deferred_.extract(rank);
      if (request) handle(rank, request.mapped(), none);
    } catch (const Failure& failure) {
      job_.refuse(rank, failure);
    }
  }
}

void LocalJob::disconnect(Rank rank) {
  if (!job_.at(rank).is_present) return;
  wire::Blame blame = blame_on(index(rank));
  blame.set_is_death(true);
  fail(cat(job_.describe(rank), " disconnected without leaving"), Cause::rank_died, blame);
}

void LocalJob::tick() {
  if (pause_.state().needs_roster()) {
    reattachment_.tick();
    if (!job_.is_over()) pause_.tick();
    return;
  }
  if (is_running()) {
    // Some releases may be waiting for an allocation request that has not come.
    for (const auto& entry : job_.ranks()) allocations_.send_releases(entry.first);
  }
  wire::PeerMessage message = message_for(job_.id());
  message.mutable_probe_coordinator();
  job_.send_to_coordinator(std::move(message));
}

/// While the job is not running its coordinator may be gone, so this node tells the other nodes itself. But a
/// node whose ranks have all left then tells nobody, because the job may have resumed without it.
void LocalJob::fail(const std::string& reason, Cause cause, const wire::Blame& blame) {
  if (job_.is_over()) return;
  wire::PeerMessage message = message_for(job_.id());
  message.set_report_failure(reason);
  *message.mutable_blame() = blame;
  if (is_running()) {
    job_.send_to_coordinator(message);
  } else if (job_.has_present_rank()) {
    job_.send_to_coordinator(message);
    message.set_failed(reason);
    job_.send_to_nodes(message);
  }
  fail_here(reason, cause, blame);
}

void LocalJob::fail_here(const std::string& reason, Cause cause, const wire::Blame& blame) {
  if (job_.is_over()) return;
  job_.set_failed(reason, cause);
  log::warning("job ", quote(job_.name()), " has failed: ", reason);
  // No rank may go on writing to a rank of this node that has learnt of the failure. So all rings are marked
  // as failed before any rank is told.
  for (const auto& [rank, rank_state] : job_.ranks()) {
    if (rank_state.is_present && rank_state.host_ring) rank_state.host_ring->set_failed();
  }
  wire::Reply reply;
  reply.set_job_failed(reason);
  *reply.mutable_blame() = blame;
  for (const auto& [rank, rank_state] : job_.ranks()) job_.node().clients.send(rank_state.client, reply);
  pause_.announce_failure();
}

}  // namespace farheap::daemon
