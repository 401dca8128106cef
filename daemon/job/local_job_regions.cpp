// A node's part in registering and deregistering its ranks' own memory.
#include "daemon/job/local_job.hpp"
#include "daemon/memory/offers.hpp"
#include "proto/limits.hpp"

namespace farheap::daemon {

using impl::Region;

std::shared_ptr<LocalJob::Pieces> LocalJob::take_offers(RankState& state) const {
  return state.offered ? std::move(state.offered) : node_.host_setup.keep(std::make_unique<Pieces>());
}

/// A refusal forgets the rank's earlier offers too.
void LocalJob::offer(Rank rank, std::uint64_t bytes, ReceivedFd& memory) {
  RankState& state = ranks_.at(rank);
  std::shared_ptr<Pieces> offered = take_offers(state);
  add_offer(*offered, bytes, memory, node_.quotas, uid());
  state.offered = std::move(offered);
  answer_done(rank);
}

void LocalJob::register_memory(Rank rank, const wire::Register& request) {
  map_region(
      rank, request, [this, rank](const std::shared_ptr<Registered>& memory) { add_region(rank, memory); },
      [this, rank](const Failure& failure) { node_.clients.refuse(ranks_.at(rank).client, failure); });
}

void LocalJob::map_region(Rank rank, const wire::Register& request,
                          std::function<void(std::shared_ptr<Registered>)> then,
                          std::function<void(const Failure&)> otherwise) {
  RankState& state = ranks_.at(rank);
  const auto pieces = take_offers(state);
  if (state.regions.size() == kMaxRegistrations) {
    throw Failure(Code::exhausted, "the rank has reached its limit of ", kMaxRegistrations,
                  " registrations; deregister some");
  }
  if (!request.has_host_file() && !state.gpu)
    throw Failure(Code::invalid_argument, "the rank has bound no GPU");
  if (request.has_cuda_ipc()) check_may_take_ipc(uid(), node_.settings);

  const std::shared_ptr<OpenGpu> gpu = request.has_host_file() ? nullptr : state.gpu->gpu;
  SetupThread& thread = thread_for(state, gpu != nullptr);
  const auto made = std::make_shared<std::shared_ptr<Registered>>();
  const Amounts amounts{.gpu_memory = request.has_new_cuda_ipc() ? round_up(request.bytes(), kChunkStep) : 0,
                        .pinned_memory = gpu ? 0 : request.bytes(),
                        .regions = std::max<std::uint64_t>(pieces->size(), 1)};
  thread.submit(
      [=, &thread, &quotas = node_.quotas, uid = uid(), registration_plan = exposure_of(state)] {
        Registered::check_size(request.bytes());
        for (Piece& piece : *pieces) piece.reservation.reset();  // the region's takes their place
        QuotaReservation reservation = quotas.reserve(uid, amounts, gpu ? gpu->uuid : "");
        *made = thread.keep(std::make_unique<Registered>(request, *pieces, gpu, registration_plan),
                            std::move(reservation));
      },
      unless_over([made, then = std::move(then),
                   otherwise = std::move(otherwise)](const std::optional<Failure>& failure) {
        failure ? otherwise(*failure) : then(std::move(*made));
      }));
}

/// Ids go round, and the generation above them counts the laps, so a stale handle names nothing.
void LocalJob::add_region(Rank rank, const std::shared_ptr<Registered>& memory) {
  RankState& state = ranks_.at(rank);
  do {
    ++state.last_region;
  } while (!is_registration(state.last_region) || state.regions.contains(Region{state.last_region}));
  const Region region{state.last_region};
  state.regions[region] = memory;

  wire::Reply reply;
  reply.mutable_registered()->set_region(state.last_region);
  reply.mutable_registered()->set_cuda_ipc(memory->cuda_ipc());
  const Task answer =
      unless_over([this, client = state.client, reply] { node_.clients.answer(client, reply); });
  worker_of(rank).change_job(id_, [=, &loop = node_.loop](ProxyJob& job) {
    job.memory(rank).add_region(region, memory);
    loop.post(answer);
  });
}

/// Any rank may have a transfer for the region under way, so every node drains its rings first.
void LocalJob::deregister(Rank rank, Region region) {
  RankState& state = ranks_.at(rank);
  if (!state.regions.contains(region))
    throw Failure(Code::invalid_argument, "this rank has no region ", region, " registered");
  state.leaving_region = region;
  state.undrained = roster_.nodes_size();
  wire::PeerMessage message = message_for(id_);
  message.set_drain(index(rank));
  for (const wire::Node& node : roster_.nodes()) node_.message_sender.send(node.address(), message);
}

void LocalJob::drain(const std::string& asker, std::uint32_t rank) {
  const Task answer = with_this_roster([this, asker, rank] {
    wire::PeerMessage message = message_for(id_);
    message.set_drained(rank);
    node_.message_sender.send(asker, std::move(message));
  });
  on_every_worker([](ProxyJob& job, const Task& done) { job.when_drained(done); }, answer);
}

void LocalJob::count_drained(Rank rank) {
  const auto state = ranks_.find(rank);
  if (state == ranks_.end() || --state->second.undrained != 0) return;
  const Task answer = with_this_roster([this, rank, &leaver = state->second] {
    leaver.regions.erase(std::exchange(leaver.leaving_region, Region::none));
    answer_done(rank);
  });
  worker_of(rank).change_job(
      id_, [answer, rank, region = state->second.leaving_region, &loop = node_.loop](ProxyJob& job) {
        RankMemory& memory = job.memory(rank);
        job.when([&memory, unused = memory.remove_region(region)] { return memory.reached(unused); },
                 [answer, &loop] { loop.post(answer); });
      });
}

}  // namespace farheap::daemon
