#include "daemon/job/recovery/resume_rendezvous.hpp"

#include "common/random.hpp"
#include "daemon/cluster/registry/roster.hpp"

namespace farheap::daemon {
namespace {

/// Without its epitaph a job still fails, only later.
constexpr std::size_t kMostEpitaphs = 256;

}  // namespace

/// A job on one node needs no other.
void ResumeRendezvous::attend(JobId former, wire::ResumeRequest attendance, bool spans_nodes) {
  const std::string host = spans_nodes ? membership_.leader_address() : attendance.ranks(0).node().address();
  wire::PeerMessage message = message_for(former);
  *message.mutable_resume_request() = std::move(attendance);
  message_sender_.send(host, std::move(message));
}

void ResumeRendezvous::mourn(wire::ResumeRequest epitaph, Clock::time_point until) {
  if (epitaphs_.size() == kMostEpitaphs) epitaphs_.pop_front();
  attend({}, epitaphs_.emplace_back(std::move(epitaph), until).first, true);
}

void ResumeRendezvous::admit(JobId former, const wire::ResumeRequest& attendance) {
  const wire::Roster& job = attendance.job();
  const auto entry = hosted_.try_emplace({job.uid(), job.token(), attendance.size()}).first;
  Reunion& reunion = entry->second;
  reunion.last_attended = Clock::now();
  if (reunion.failure.empty()) reunion.failure = attendance.failure();
  if (!attendance.ranks().empty()) seat(reunion, former, attendance);
  if (attendance.is_restoring()) {
    wire::PeerMessage message;
    message.mutable_extend_deadline();
    tell_guests(reunion, std::move(message));
  }

  try {
    if (!reunion.failure.empty()) throw Failure(Code::job_failed, reunion.failure);
    if (reunion.ranks.empty() || reunion.ranks.size() + reunion.lost.size() < attendance.size() ||
        !missing_from(reunion, attendance.size()).empty())
      return;
    form(reunion, job);
    hosted_.erase(entry);
  } catch (const Failure& failure) {
    wire::PeerMessage message;
    message.set_failed(reunion.failure = failure.what());
    tell_guests(reunion, std::move(message));
    reunion.guests.clear();
    reunion.ranks.clear();
  }
}

/// Whoever had one of these ranks before was the daemon that this one has replaced, or this one.
void ResumeRendezvous::seat(Reunion& reunion, JobId former, const wire::ResumeRequest& attendance) {
  const wire::Node& node = attendance.ranks(0).node();
  const auto known = reunion.guests.find(node.incarnation());
  reunion.lost.insert(attendance.lost().begin(), attendance.lost().end());
  if (known != reunion.guests.end() && known->second.former == former) return;

  std::set<std::uint64_t> replaced;
  if (known != reunion.guests.end()) replaced.insert(node.incarnation());
  for (const wire::JoinRequest& join_request : attendance.ranks()) {
    if (const auto holder = reunion.ranks.find(join_request.join().rank()); holder != reunion.ranks.end())
      replaced.insert(holder->second.node().incarnation());
  }
  for (const std::uint64_t incarnation : replaced) {
    reunion.guests.erase(incarnation);
    std::erase_if(reunion.ranks,
                  [&](const auto& rank) { return rank.second.node().incarnation() == incarnation; });
  }
  reunion.guests[node.incarnation()] = {node.address(), former};
  for (const wire::JoinRequest& join_request : attendance.ranks())
    reunion.ranks[join_request.join().rank()] = join_request;
}

std::vector<std::uint32_t> ResumeRendezvous::missing_from(const Reunion& reunion, std::uint32_t size) {
  std::vector<std::uint32_t> missing;
  for (std::uint32_t rank = 0; rank < size; ++rank) {
    if (!reunion.ranks.contains(rank) && !reunion.lost.contains(rank)) missing.push_back(rank);
  }
  return missing;
}

void ResumeRendezvous::form(const Reunion& reunion, const wire::Roster& job) {
  wire::PeerMessage message = message_for(JobId{random_id()});
  wire::Roster& roster = *message.mutable_formed() = make_roster(reunion.ranks, false);
  roster.MergeFrom(job);
  for (const wire::Node& node : roster.nodes())
    roster.add_previous_ids(static_cast<std::uint64_t>(reunion.guests.at(node.incarnation()).former));
  const std::string home = roster.nodes(0).address();
  message_sender_.send(home, std::move(message));
}

void ResumeRendezvous::tell_guests(const Reunion& reunion, wire::PeerMessage message) {
  for (const auto& [incarnation, guest] : reunion.guests) {
    message.set_job(static_cast<std::uint64_t>(guest.former));
    message_sender_.send(guest.address, message);
  }
}

void ResumeRendezvous::tick() {
  const Clock::time_point now = Clock::now();
  std::erase_if(epitaphs_, [&](const auto& epitaph) { return now > epitaph.second; });
  for (const auto& [epitaph, until] : epitaphs_) attend({}, epitaph, true);

  std::erase_if(hosted_,
                [&](const auto& entry) { return now - entry.second.last_attended > heartbeat_limit_; });
  for (const auto& [key, reunion] : hosted_) {
    if (reunion.guests.empty()) continue;
    wire::PeerMessage message;
    message.set_missing(describe_ranks(missing_from(reunion, std::get<2>(key))));
    tell_guests(reunion, std::move(message));
  }
}

}  // namespace farheap::daemon
