#include "daemon/job/recovery/resume_rendezvous.hpp"

#include "common/random.hpp"
#include "daemon/cluster/registry/roster.hpp"

namespace farheap::daemon {
namespace {

/// A job whose notice is dropped still fails on the other nodes, only later.
constexpr std::size_t kMostFailureNotices = 256;

}  // namespace

void ResumeRendezvous::send_request(JobId previous_id, wire::ResumeRequest request, bool spans_nodes) {
  const std::string host = spans_nodes ? membership_.leader_address() : request.ranks(0).node().address();
  wire::PeerMessage message = message_for(previous_id);
  *message.mutable_resume_request() = std::move(request);
  message_sender_.send(host, std::move(message));
}

void ResumeRendezvous::announce_failure(wire::ResumeRequest notice, Clock::time_point until) {
  if (failure_notices_.size() == kMostFailureNotices) failure_notices_.pop_front();
  failure_notices_.emplace_back(notice, until);
  send_request({}, std::move(notice), true);
}

void ResumeRendezvous::handle_request(JobId previous_id, const wire::ResumeRequest& request) {
  const wire::Roster& job = request.job();
  const auto entry = hosted_.try_emplace({job.uid(), job.token(), request.size()}).first;
  PausedJob& paused = entry->second;
  paused.last_request = Clock::now();
  if (paused.failure.empty()) paused.failure = request.failure();
  if (!request.ranks().empty()) add_participant(paused, previous_id, request);
  if (request.is_restoring()) {
    wire::PeerMessage message;
    message.mutable_extend_deadline();
    send_to_participants(paused, std::move(message));
  }

  try {
    if (!paused.failure.empty()) throw Failure(Code::job_failed, paused.failure);
    if (paused.ranks.empty() || paused.ranks.size() + paused.lost.size() < request.size() ||
        !missing_from(paused, request.size()).empty())
      return;
    form(paused, job);
    hosted_.erase(entry);
  } catch (const Failure& failure) {
    wire::PeerMessage message;
    paused.failure = failure.what();
    message.set_failed(paused.failure);
    send_to_participants(paused, std::move(message));
    paused.participants.clear();
    paused.ranks.clear();
  }
}

/// A participant that already has one of the request's ranks is the sender itself, or a daemon that the
/// sender has replaced. The request takes its place.
void ResumeRendezvous::add_participant(PausedJob& paused, JobId previous_id,
                                       const wire::ResumeRequest& request) {
  const wire::Node& node = request.ranks(0).node();
  const auto known = paused.participants.find(node.incarnation());
  paused.lost.insert(request.lost().begin(), request.lost().end());
  if (known != paused.participants.end() && known->second.previous_id == previous_id) return;

  std::set<std::uint64_t> replaced;
  if (known != paused.participants.end()) replaced.insert(node.incarnation());
  for (const wire::JoinRequest& join_request : request.ranks()) {
    if (const auto holder = paused.ranks.find(join_request.join().rank()); holder != paused.ranks.end())
      replaced.insert(holder->second.node().incarnation());
  }
  for (const std::uint64_t incarnation : replaced) {
    paused.participants.erase(incarnation);
    std::erase_if(paused.ranks,
                  [&](const auto& rank) { return rank.second.node().incarnation() == incarnation; });
  }
  paused.participants[node.incarnation()] = {node.address(), previous_id};
  for (const wire::JoinRequest& join_request : request.ranks())
    paused.ranks[join_request.join().rank()] = join_request;
}

std::vector<std::uint32_t> ResumeRendezvous::missing_from(const PausedJob& paused, std::uint32_t size) {
  std::vector<std::uint32_t> missing;
  for (std::uint32_t rank = 0; rank < size; ++rank) {
    if (!paused.ranks.contains(rank) && !paused.lost.contains(rank)) missing.push_back(rank);
  }
  return missing;
}

void ResumeRendezvous::form(const PausedJob& paused, const wire::Roster& job) {
  wire::PeerMessage message = message_for(JobId{random_id()});
  wire::Roster& roster = *message.mutable_formed();
  roster = make_roster(paused.ranks, false);
  roster.MergeFrom(job);
  for (const wire::Node& node : roster.nodes())
    roster.add_previous_ids(
        static_cast<std::uint64_t>(paused.participants.at(node.incarnation()).previous_id));
  const std::string coordinator = roster.nodes(0).address();
  message_sender_.send(coordinator, std::move(message));
}

void ResumeRendezvous::send_to_participants(const PausedJob& paused, wire::PeerMessage message) {
  for (const auto& [incarnation, participant] : paused.participants) {
    message.set_job(static_cast<std::uint64_t>(participant.previous_id));
    message_sender_.send(participant.address, message);
  }
}

void ResumeRendezvous::tick() {
  const Clock::time_point now = Clock::now();
  std::erase_if(failure_notices_, [&](const auto& notice) { return now > notice.second; });
  for (const auto& [notice, until] : failure_notices_) send_request({}, notice, true);

  std::erase_if(hosted_,
                [&](const auto& entry) { return now - entry.second.last_request > heartbeat_limit_; });
  for (const auto& [key, paused] : hosted_) {
    if (paused.participants.empty()) continue;
    wire::PeerMessage message;
    message.set_missing(describe_ranks(missing_from(paused, std::get<2>(key))));
    send_to_participants(paused, std::move(message));
  }
}

}  // namespace farheap::daemon
