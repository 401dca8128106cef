#include "daemon/cluster/registry/gathering.hpp"

#include <algorithm>
#include <set>

#include "common/random.hpp"
#include "daemon/cluster/registry/roster.hpp"
#include "proto/problem.hpp"

namespace farheap::daemon {
namespace {

std::string describe(const wire::Enrolment& enrolment) {
  return cat("rank ", enrolment.join().rank(), " (node ", enrolment.node().name(), ')');
}

}  // namespace

Gathering::JobKey Gathering::key_of(const wire::Enrolment& enrolment) {
  return {enrolment.uid(), enrolment.join().name(), enrolment.join().number(), enrolment.join().secret()};
}

void Gathering::enrol(const wire::Enrolment& enrolment) {
  try {
    add_rank(enrolment);
  } catch (const Failure& failure) {
    reject(enrolment, failure);
  }
}

void Gathering::add_rank(const wire::Enrolment& enrolment) {
  const wire::Join& join = enrolment.join();
  if (join.rank() >= join.size() || join.size() > kMaxRanks) {
    throw Failure(Code::invalid_argument, "there can be no rank ", join.rank(), " of ", join.size());
  }
  const auto job = forming_.try_emplace(key_of(enrolment)).first;
  auto& ranks = job->second.ranks;
  if (!ranks.empty() && ranks.begin()->second.join().size() != join.size()) {
    const wire::Enrolment& first = ranks.begin()->second;
    const Failure failure(Code::disagreement, "ranks disagree on the job's size: ", describe(first), " says ",
                          first.join().size(), " and ", describe(enrolment), " says ", join.size());
    dissolve(job, failure);
    throw Failure(failure);
  }
  if (const auto [taken, is_new] = ranks.emplace(join.rank(), enrolment); !is_new) {
    if (same_client(taken->second, enrolment)) return;  // sent again after a call that seemed to fail
    throw Failure(Code::invalid_argument, describe(taken->second),
                  " has already joined; give each process its own rank, and each job its own name");
  }

  if (++job->second.ranks_on[enrolment.node().name()] > kMaxRanksPerNode) {
    dissolve(job,
             Failure(Code::invalid_argument, "node ", enrolment.node().name(), " has more than the limit of ",
                     kMaxRanksPerNode, " ranks of this job; spread them over more nodes"));
    return;
  }

  const auto patience =
      static_cast<Duration::rep>(std::min<std::uint64_t>(join.timeout_ns(), std::uint64_t{1} << 61U));
  job->second.deadline = std::min(job->second.deadline, Clock::now() + Duration(patience));
  if (ranks.size() < join.size()) return;
  form(job);
}

void Gathering::form(Jobs::iterator job) {
  wire::Note note = note_for(JobId{random_id()});
  try {
    *note.mutable_formed() = make_roster(job->second.ranks);
  } catch (const Failure& failure) {
    dissolve(job, failure);
    return;
  }
  forming_.erase(job);
  const std::string home = note.formed().nodes(0).address();
  courier_.send(home, std::move(note));
}

void Gathering::withdraw(const wire::Enrolment& enrolment) {
  const auto job = forming_.find(key_of(enrolment));
  if (job == forming_.end()) return;
  const auto rank = job->second.ranks.find(enrolment.join().rank());
  if (rank == job->second.ranks.end() || !same_client(rank->second, enrolment)) return;
  dissolve(job, Failure(Code::job_failed, describe(enrolment), " disconnected before all ranks had joined"));
}

void Gathering::lose(const wire::Node& node, std::string_view cause) {
  for (auto job = forming_.begin(); job != forming_.end();) {
    const auto& ranks = job->second.ranks;
    const bool affected = std::any_of(ranks.begin(), ranks.end(), [&](const auto& rank) {
      return rank.second.node().incarnation() == node.incarnation();
    });
    job = affected ? dissolve(job, Failure(Code::job_failed, "node ", node.name(), ' ', cause))
                   : std::next(job);
  }
}

bool Gathering::gathers(std::uint32_t uid, const std::string& name) const {
  const auto job = forming_.lower_bound({uid, name, 0, ""});
  return job != forming_.end() && std::get<0>(job->first) == uid && std::get<1>(job->first) == name;
}

std::vector<wire::Enrolment> Gathering::surrender(std::uint32_t uid, const std::string& name) {
  std::vector<wire::Enrolment> enrolments;
  while (gathers(uid, name)) {
    const auto job = forming_.extract(forming_.lower_bound({uid, name, 0, ""}));
    for (auto& [rank, enrolment] : job.mapped().ranks) enrolments.push_back(std::move(enrolment));
  }
  return enrolments;
}

std::vector<wire::Node> Gathering::nodes() const {
  std::vector<wire::Node> nodes;
  std::set<std::uint64_t> seen;
  for (const auto& [key, job] : forming_) {
    for (const auto& [rank, enrolment] : job.ranks) {
      if (seen.insert(enrolment.node().incarnation()).second) nodes.push_back(enrolment.node());
    }
  }
  return nodes;
}

void Gathering::tick() {
  const Clock::time_point now = Clock::now();
  for (auto job = forming_.begin(); job != forming_.end();) {
    job = now < job->second.deadline ? std::next(job) : dissolve(job, describe_timeout(job->second));
  }
}

Failure Gathering::describe_timeout(const Forming& job) const {
  const std::uint32_t size = job.ranks.begin()->second.join().size();
  std::vector<std::uint32_t> missing;
  for (std::uint32_t rank = 0; rank < size; ++rank) {
    if (!job.ranks.contains(rank)) missing.push_back(rank);
  }
  const wire::Enrolment& first = job.ranks.begin()->second;
  const bool is_split = std::any_of(forming_.begin(), forming_.end(), [&](const auto& other) {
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

void Gathering::reject(const wire::Enrolment& enrolment, const Failure& failure) {
  wire::Note note;
  note.mutable_rejection()->set_client(enrolment.client());
  *note.mutable_rejection()->mutable_problem() = to_problem(failure);
  courier_.send(enrolment.node().address(), std::move(note));
}

Gathering::Jobs::iterator Gathering::dissolve(Jobs::iterator job, const Failure& failure) {
  for (const auto& [rank, enrolment] : job->second.ranks) reject(enrolment, failure);
  return forming_.erase(job);
}

}  // namespace farheap::daemon
