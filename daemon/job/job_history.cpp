#include "daemon/job/job_history.hpp"

#include <algorithm>

#include "proto/limits.hpp"

namespace farheap::daemon {
namespace {

/// For each user, so that nobody's jobs push out another's.
constexpr std::ptrdiff_t kMostRemembered = 32;
constexpr Duration kLongestRemembered = std::chrono::hours(24);

}  // namespace

void JobHistory::remember(JobRecord ended) {
  const uid_t uid = ended.report.uid();
  ended_.push_front(std::move(ended));
  std::ptrdiff_t kept = 0;
  std::erase_if(ended_,
                [&](const JobRecord& job) { return job.report.uid() == uid && ++kept > kMostRemembered; });
}

const JobRecord* JobHistory::find(uid_t uid, const std::string& name) const {
  const auto job = std::ranges::find_if(ended_, [&](const JobRecord& ended) {
    return ended.report.name() == name && may_see(uid, ended.report.uid());
  });
  return job != ended_.end() ? &*job : nullptr;
}

const JobRecord* JobHistory::find(JobId id) const {
  const auto job = std::ranges::find(ended_, id, &JobRecord::id);
  return job != ended_.end() ? &*job : nullptr;
}

const JobRecord* JobHistory::find(uid_t uid, std::uint64_t token) const {
  const auto job = std::ranges::find_if(
      ended_, [&](const JobRecord& ended) { return ended.token == token && ended.report.uid() == uid; });
  return job != ended_.end() ? &*job : nullptr;
}

void JobHistory::note_regrouping(uid_t uid, std::uint64_t token, Rank rank) {
  for (JobRecord& ended : ended_) {
    if (ended.token == token && ended.report.uid() == uid && ended.regrouped.size() < kMaxRanksPerNode)
      ended.regrouped.insert(rank);
  }
}

std::vector<std::string> JobHistory::names(uid_t uid) const {
  std::vector<std::string> found;
  for (const JobRecord& job : ended_) {
    if (may_see(uid, job.report.uid())) found.push_back(job.report.name());
  }
  return found;
}

void JobHistory::inquire(ClientId client, const JobRecord& job, Question question) {
  Inquiry& inquiry = inquiries_[++last_inquiry_] = {client, job.report, {}, Clock::now() + timeout_};
  inquiry.report.set_age_ns((Clock::now() - job.since).count());
  wire::PeerMessage message = message_for(job.id);
  if (question == Question::reports) {
    message.set_report_query(last_inquiry_);
  } else {
    message.mutable_survivor_query()->set_query_id(last_inquiry_);
    message.mutable_survivor_query()->set_uid(job.report.uid());
    message.mutable_survivor_query()->set_token(job.token);
  }
  for (const wire::Node& node : job.nodes) {
    inquiry.unheard[node.address()] = node.name();
    message_sender_.send(node.address(), message);
  }
}

void JobHistory::give_account(const std::string& asker, std::uint64_t inquiry, const JobRecord* job) {
  wire::PeerMessage message;
  message.mutable_query_reply()->set_query_id(inquiry);
  if (job != nullptr)
    message.mutable_query_reply()->mutable_ranks()->Add(job->ranks.begin(), job->ranks.end());
  message_sender_.send(asker, std::move(message));
}

void JobHistory::take_account(const std::string& sender, const wire::QueryReply& account) {
  const auto inquiry = inquiries_.find(account.query_id());
  if (inquiry == inquiries_.end() || !inquiry->second.unheard.contains(sender)) return;
  wire::Reply reply;
  for (const wire::RankReport& rank : account.ranks()) {
    *reply.mutable_rank_report() = rank;
    clients_.send(inquiry->second.client, reply);
  }
  for (const wire::RankProgress& entry : account.progress()) {
    *reply.mutable_rank_progress() = entry;
    clients_.send(inquiry->second.client, reply);
  }
  const bool is_roll_call = inquiry->second.report.name().empty();
  const bool has_forgotten = !is_roll_call && reply.kind_case() == wire::Reply::KIND_NOT_SET;
  strike_off(inquiry->second, sender, has_forgotten ? "has restarted or forgotten the job" : "");
  conclude();
}

void JobHistory::on_peer_event(const PeerEvent& event) {
  if (event.incarnation != Incarnation{}) return;
  for (auto& [number, inquiry] : inquiries_) strike_off(inquiry, event.address, event.cause);
  conclude();
}

void JobHistory::tick() {
  const Clock::time_point now = Clock::now();
  while (!ended_.empty() && now - ended_.back().since > kLongestRemembered) ended_.pop_back();
  for (auto& [number, inquiry] : inquiries_) {
    while (now > inquiry.deadline && !inquiry.unheard.empty())
      strike_off(inquiry, inquiry.unheard.begin()->first, "has not answered");
  }
  conclude();
}

void JobHistory::strike_off(Inquiry& inquiry, const std::string& address, const std::string& gap) {
  constexpr int kMostGaps = 32;  // the report must fit in a packet
  const auto node = inquiry.unheard.extract(address);
  if (node && !gap.empty() && inquiry.report.gaps_size() < kMostGaps)
    inquiry.report.add_gaps(cat("node ", node.mapped(), ' ', gap.substr(0, 1024)));
}

void JobHistory::conclude() {
  std::erase_if(inquiries_, [&](const auto& entry) {
    const Inquiry& inquiry = entry.second;
    if (!inquiry.unheard.empty()) return false;
    wire::Reply reply;
    *reply.mutable_job_report() = inquiry.report;
    clients_.send(inquiry.client, reply);
    clients_.answer_done(inquiry.client);
    return true;
  });
}

}  // namespace farheap::daemon
