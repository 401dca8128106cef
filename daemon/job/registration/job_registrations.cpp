#include "daemon/job/registration/job_registrations.hpp"

#include <algorithm>
#include <optional>
#include <utility>

#include "daemon/job/state/rank_setup.hpp"
#include "daemon/memory/offers.hpp"
#include "proto/limits.hpp"

namespace farheap::daemon {

std::shared_ptr<JobRegistrations::Pieces> JobRegistrations::take_offers(Rank rank) {
  auto offered = offers_.extract(rank);
  if (offered) return std::move(offered.mapped());
  return job_.node().host_setup.keep(std::make_unique<Pieces>());
}

void JobRegistrations::offer(Rank rank, std::uint64_t bytes, ReceivedFd& memory) {
  std::shared_ptr<Pieces> offered = take_offers(rank);
  add_offer(*offered, bytes, memory, job_.node().quotas, job_.uid());
  offers_[rank] = std::move(offered);
  job_.answer_done(rank);
}

void JobRegistrations::register_memory(Rank rank, const wire::Register& request) {
  const auto on_mapped = [this, rank](const std::shared_ptr<Registered>& memory) {
    add_region(rank, memory);
  };
  const auto on_failure = [this, rank](const Failure& failure) { job_.refuse(rank, failure); };
  map(rank, request, on_mapped, on_failure);
}

void JobRegistrations::map(Rank rank, const wire::Register& request,
                           std::function<void(std::shared_ptr<Registered>)> on_mapped,
                           std::function<void(const Failure&)> on_failure) {
  const RankState& state = job_.at(rank);
  const std::shared_ptr<Pieces> pieces = take_offers(rank);
  if (state.regions.size() == kMaxRegistrations) {
    throw Failure(Code::exhausted, "the rank has reached its limit of ", kMaxRegistrations,
                  " registrations; deregister some");
  }
  if (!request.has_host_file() && !state.gpu)
    throw Failure(Code::invalid_argument, "the rank has bound no GPU");
  if (request.has_cuda_ipc()) check_may_take_ipc(job_.uid(), job_.node().settings);

  const std::shared_ptr<OpenGpu> gpu = request.has_host_file() ? nullptr : state.gpu->gpu;
  SetupThread& thread = setup_thread_for(job_, state, !request.has_host_file());
  const auto made = std::make_shared<std::shared_ptr<Registered>>();
  const Amounts amounts{.gpu_memory = request.has_new_cuda_ipc() ? round_up(request.bytes(), kChunkStep) : 0,
                        .pinned_memory = gpu ? 0 : request.bytes(),
                        .regions = std::max<std::uint64_t>(pieces->size(), 1)};
  thread.submit(
      [request, pieces, amounts, gpu, made, &thread, &quotas = job_.node().quotas, uid = job_.uid(),
       plan = registration_plan_for(job_, state)] {
        Registered::check_size(request.bytes());
        // The region's reservation replaces those of its pieces.
        for (Piece& piece : *pieces) piece.reservation.reset();
        QuotaReservation reservation = quotas.reserve(uid, amounts, gpu ? gpu->uuid : "");
        *made =
            thread.keep(std::make_unique<Registered>(request, *pieces, gpu, plan), std::move(reservation));
      },
      job_.unless_over([made, on_mapped = std::move(on_mapped),
                        on_failure = std::move(on_failure)](const std::optional<Failure>& failure) {
        if (failure) return on_failure(*failure);
        on_mapped(std::move(*made));
      }));
}

/// The low 16 bits of an id are reused. The bits above them count how often, so a stale handle names nothing.
void JobRegistrations::add_region(Rank rank, const std::shared_ptr<Registered>& memory) {
  RankState& state = job_.at(rank);
  do {
    ++state.last_region;
  } while (!is_registration(state.last_region) || state.regions.contains(impl::Region{state.last_region}));
  const impl::Region region{state.last_region};
  state.regions[region] = memory;

  wire::Reply reply;
  reply.mutable_registered()->set_region(state.last_region);
  reply.mutable_registered()->set_cuda_ipc(memory->cuda_ipc());
  const Task answer =
      job_.unless_over([this, client = state.client, reply] { job_.node().clients.answer(client, reply); });
  const auto add = [rank, region, memory, answer, &loop = job_.node().loop](ProxyJob& job) {
    job.memory(rank).add_region(region, memory);
    loop.post(answer);
  };
  job_.worker_of(rank).change_job(job_.id(), add);
}

/// Any rank may have a transfer for the region under way, so every node drains its rings first.
void JobRegistrations::deregister(Rank rank, impl::Region region) {
  if (!job_.at(rank).regions.contains(region))
    throw Failure(Code::invalid_argument, "this rank has no region ", region, " registered");
  deregistrations_[rank] = {region, job_.roster().nodes_size()};
  wire::PeerMessage message = message_for(job_.id());
  message.set_drain(index(rank));
  job_.send_to_nodes(message);
}

void JobRegistrations::resume(Rank rank) {
  const auto found = deregistrations_.find(rank);
  if (found != deregistrations_.end()) deregister(rank, found->second.region);
}

void JobRegistrations::drain(const std::string& requester, std::uint32_t rank) {
  const Task answer = job_.with_this_roster([this, requester, rank] {
    wire::PeerMessage message = message_for(job_.id());
    message.set_drained(rank);
    job_.node().message_sender.send(requester, std::move(message));
  });
  job_.on_every_worker([](ProxyJob& job, const Task& done) { job.when_drained(done); }, answer);
}

void JobRegistrations::count_drained(Rank rank) {
  const auto found = deregistrations_.find(rank);
  if (found == deregistrations_.end()) return;
  Deregistration& deregistration = found->second;
  --deregistration.undrained_nodes;
  if (deregistration.undrained_nodes != 0) return;

  const impl::Region region = deregistration.region;
  const Task answer = job_.with_this_roster([this, rank, region] {
    deregistrations_.erase(rank);
    job_.at(rank).regions.erase(region);
    job_.answer_done(rank);
  });
  job_.worker_of(rank).change_job(job_.id(), [answer, rank, region, &loop = job_.node().loop](ProxyJob& job) {
    RankMemory& memory = job.memory(rank);
    const auto last_use = memory.remove_region(region);
    job.when([&memory, last_use] { return memory.reached(last_use); },
             [answer, &loop] { loop.post(answer); });
  });
}

}  // namespace farheap::daemon
