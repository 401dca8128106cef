#include "daemon/cluster/registry/rendezvous.hpp"

#include <algorithm>
#include <set>

#include "common/random.hpp"
#include "daemon/cluster/registry/roster.hpp"
#include "proto/wire_error.hpp"

namespace farheap::daemon {
namespace {

std::string describe(const wire::JoinRequest& join_request) {
  return cat("rank ", join_request.join().rank(), " (node ", join_request.node().name(), ')');
}

}  // namespace

Rendezvous::JobKey Rendezvous::key_of(const wire::JoinRequest& join_request) {
  return {join_request.uid(), join_request.join().name(), join_request.join().number(),
          join_request.join().secret()};
}

void Rendezvous::join(const wire::JoinRequest& join_request) {
  try {
    add_rank(join_request);
  } catch (const Failure& failure) {
    reject(join_request, failure);
  }
}

void Rendezvous::add_rank(const wire::JoinRequest& join_request) {
  const wire::Join& join = join_request.join();
  if (join.rank() >= join.size() || join.size() > kMaxRanks) {
    throw Failure(Code::invalid_argument, "there can be no rank ", join.rank(), " of ", join.size());
  }
  const auto job = pending_jobs_.try_emplace(key_of(join_request)).first;
  auto& ranks = job->second.ranks;
  if (!ranks.empty() && ranks.begin()->second.join().size() != join.size()) {
    const wire::JoinRequest& first = ranks.begin()->second;
    const Failure failure(Code::disagreement, "ranks disagree on the job's size: ", describe(first), " says ",
                          first.join().size(), " and ", describe(join_request), " says ", join.size());
    fail_job(job, failure);
    throw Failure(failure);
  }
  if (const auto [taken, is_new] = ranks.emplace(join.rank(), join_request); !is_new) {
    if (same_client(taken->second, join_request)) return;  // sent again after a call that seemed to fail
    throw Failure(Code::invalid_argument, describe(taken->second),
                  " has already joined; give each process its own rank, and each job its own name");
  }

  std::size_t& ranks_on_node = job->second.ranks_on[join_request.node().name()];
  ++ranks_on_node;
  if (ranks_on_node > kMaxRanksPerNode) {
    fail_job(job, Failure(Code::invalid_argument, "node ", join_request.node().name(),
                          " has more than the limit of ", kMaxRanksPerNode,
                          " ranks of this job; spread them over more nodes"));
    return;
  }

  const auto timeout =
      static_cast<Duration::rep>(std::min<std::uint64_t>(join.timeout_ns(), std::uint64_t{1} << 61U));
  job->second.deadline = std::min(job->second.deadline, Clock::now() + Duration(timeout));
  if (ranks.size() < join.size()) return;
  form(job);
}

void Rendezvous::form(Jobs::iterator job) {
  wire::PeerMessage message = message_for(JobId{random_id()});
  try {
    *message.mutable_formed() = make_roster(job->second.ranks);
  } catch (const Failure& failure) {
    fail_job(job, failure);
    return;
  }
  pending_jobs_.erase(job);
  const std::string coordinator = message.formed().nodes(0).address();
  message_sender_.send(coordinator, std::move(message));
}

void Rendezvous::withdraw(const wire::JoinRequest& join_request) {
  const auto job = pending_jobs_.find(key_of(join_request));
  if (job == pending_jobs_.end()) return;
  const auto rank = job->second.ranks.find(join_request.join().rank());
  if (rank == job->second.ranks.end() || !same_client(rank->second, join_request)) return;
  fail_job(job,
           Failure(Code::job_failed, describe(join_request), " disconnected before all ranks had joined"));
}

void Rendezvous::fail_jobs_on(const wire::Node& node, std::string_view cause) {
  for (auto job = pending_jobs_.begin(); job != pending_jobs_.end();) {
    const auto& ranks = job->second.ranks;
    const bool affected = std::any_of(ranks.begin(), ranks.end(), [&](const auto& rank) {
      return rank.second.node().incarnation() == node.incarnation();
    });
    job = affected ? fail_job(job, Failure(Code::job_failed, "node ", node.name(), ' ', cause))
                   : std::next(job);
  }
}

bool Rendezvous::has_pending_job(std::uint32_t uid, const std::string& name) const {
  const auto job = pending_jobs_.lower_bound({uid, name, 0, ""});
  return job != pending_jobs_.end() && std::get<0>(job->first) == uid && std::get<1>(job->first) == name;
}

std::vector<wire::JoinRequest> Rendezvous::take_requests(std::uint32_t uid, const std::string& name) {
  std::vector<wire::JoinRequest> join_requests;
  while (has_pending_job(uid, name)) {
    const auto job = pending_jobs_.extract(pending_jobs_.lower_bound({uid, name, 0, ""}));
    for (auto& [rank, join_request] : job.mapped().ranks) join_requests.push_back(std::move(join_request));
  }
  return join_requests;
}

std::vector<wire::Node> Rendezvous::nodes() const {
  std::vector<wire::Node> nodes;
  std::set<std::uint64_t> seen;
  for (const auto& [key, job] : pending_jobs_) {
    for (const auto& [rank, join_request] : job.ranks) {
      if (seen.insert(join_request.node().incarnation()).second) nodes.push_back(join_request.node());
    }
  }
  return nodes;
}

void Rendezvous::tick() {
  const Clock::time_point now = Clock::now();
  for (auto job = pending_jobs_.begin(); job != pending_jobs_.end();) {
    job = now < job->second.deadline ? std::next(job) : fail_job(job, describe_timeout(job->second));
  }
}

Failure Rendezvous::describe_timeout(const PendingJob& job) const {
  const std::uint32_t size = job.ranks.begin()->second.join().size();
  std::vector<std::uint32_t> missing;
  for (std::uint32_t rank = 0; rank < size; ++rank) {
    if (!job.ranks.contains(rank)) missing.push_back(rank);
  }
  const wire::JoinRequest& first = job.ranks.begin()->second;
  const bool is_split = std::any_of(pending_jobs_.begin(), pending_jobs_.end(), [&](const auto& other) {
    const auto& [uid, name, number, secret] = other.first;
    return uid == first.uid() && name == first.join().name() && number != first.join().number();
  });
  return Failure(
      Code::timed_out, describe_ranks(missing), " of ", size, " did not join within ",
      format_duration(Clock::now() - job.since),
      is_split || first.join().number() > 0
          ? "; processes meet only if they have joined this name equally often, so use a new name if some "
            "are new"
          : "; every rank needs the same user, job name and secret, and its daemon the same registry");
}

void Rendezvous::reject(const wire::JoinRequest& join_request, const Failure& failure) {
  wire::PeerMessage message;
  message.mutable_rejection()->set_client(join_request.client());
  *message.mutable_rejection()->mutable_error() = to_wire_error(failure);
  message_sender_.send(join_request.node().address(), std::move(message));
}

Rendezvous::Jobs::iterator Rendezvous::fail_job(Jobs::iterator job, const Failure& failure) {
  for (const auto& [rank, join_request] : job->second.ranks) reject(join_request, failure);
  return pending_jobs_.erase(job);
}

}  // namespace farheap::daemon
