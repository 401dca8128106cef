#include "client/src/job/survivors.hpp"

#include <algorithm>
#include <set>

#include "client/src/base/backoff.hpp"
#include "client/src/base/digest.hpp"
#include "farheap/impl/collectives/departure.hpp"
#include "proto/wire_error.hpp"

namespace farheap::client {
namespace {

constexpr Duration kTimeToNoticeFailure = std::chrono::seconds(1);

/// Ranks get the same secret only if they come from the same job, and have found the same survivors.
std::string secret_of(std::uint64_t token, const std::vector<int>& survivors) {
  Digest digest;
  for (const int rank : survivors) digest.add(rank);
  return hex(token) + hex(digest.value());
}

/// Uses a new connection, because a request on the job's own may never have been answered. A daemon that has
/// just started refuses with a timeout until it knows its cluster, which takes somewhat longer than the
/// heartbeat limit.
std::vector<wire::RankProgress> ask_daemon(const Identity& identity, Duration heartbeat_limit,
                                           const wire::Request& request) {
  const Backoff backoff(identity.hooks, 5 * heartbeat_limit);
  const UninheritedDescriptor socket(create_packet_socket);
  DaemonConnection daemon(socket.get(), identity.socket, [&] { identity.hooks.check_interrupt(); });
  daemon.send(request);
  std::vector<wire::RankProgress> ranks;
  for (;;) {
    const wire::Reply reply = daemon.receive().reply;
    if (reply.has_done()) return ranks;
    if (reply.has_rank_progress()) ranks.push_back(reply.rank_progress());
    if (!reply.has_refused()) continue;
    const Failure refusal = to_failure(reply.refused());
    if (refusal.code() != Code::timed_out || !backoff.pause()) throw Failure(refusal);
    daemon.send(request);
  }
}

}  // namespace

Survivors::QueryResult Survivors::query() const {
  if (state_.is_inherited())
    throw Failure(Code::invalid_argument, "a forked child cannot use its parent's job");
  wire::Request request;
  request.set_survivor_query(state_.token());
  std::set<int> alive;
  std::vector<std::uint32_t> regrouped;
  int left = 0;
  for (const wire::RankProgress& progress :
       ask_daemon(state_.identity(), state_.connection().heartbeat_limit(), request)) {
    if (progress.rank() >= static_cast<std::uint32_t>(state_.size())) continue;
    if (progress.is_connected() && !progress.has_left()) alive.insert(static_cast<int>(progress.rank()));
    if (progress.has_left()) ++left;
    if (progress.has_regrouped()) regrouped.push_back(progress.rank());
  }
  std::ranges::sort(regrouped);
  return {{alive.begin(), alive.end()}, regrouped, left};
}

/// It asks the daemons only when the world's barrier flags suggest that the others have left. So the ranks
/// of a large job do not load the daemons while they wait.
bool Survivors::is_alone() const {
  if (!impl::has_heard_only_departures(*state_.context().world)) return false;
  if (!state_.is_gpu_idle()) return false;
  try {
    return query().left == state_.size() - 1;
  } catch (const Failure&) {
    return false;  // a daemon is restarting, and the next query will tell
  }
}

void Survivors::fail_as_alone(const std::string& goal) const {
  wire::Blame blame;
  blame.set_waiter(state_.rank());
  if (state_.size() == 2) blame.set_rank(1 - state_.rank());
  state_.abandon(cat("every other rank has left the job while it waited ", goal,
                     "; a rank must send its signals before it leaves"),
                 blame);
}

/// A rank whose join is about to fail is still connected to the successor for a moment, so this watches for a
/// while. A rank that is dying can be gone from one job before the other, so it must be missed twice.
bool Survivors::have_all_joined(const Survivors& successor) const {
  const Backoff backoff(state_.identity().hooks, kTimeToNoticeFailure);
  for (bool missed_before = false;;) {
    const std::vector<int> joined = successor.list();
    const auto [ranks, regrouped, left] = query();
    if (!regrouped.empty()) return true;  // another rank has decided
    const bool missed = !std::ranges::includes(joined, ranks);
    if (missed && missed_before) return false;
    if (!backoff.pause() && !missed) return true;
    missed_before = missed;
  }
}

/// The request also records the succession on this node. Without that, ranks whose daemon was unreachable
/// would try to form a second job.
void Survivors::claim_succession(std::uint64_t successor_tag) const {
  wire::Request request;
  wire::Regrouped& regrouped = *request.mutable_regrouped();
  regrouped.set_token(state_.token());
  regrouped.set_rank(state_.rank());
  regrouped.set_successor(successor_tag);
  regrouped.set_age_ns(state_.age().count());
  ask_daemon(state_.identity(), state_.connection().heartbeat_limit(), request);
}

/// No single process decides who has survived. Each rank tries to join the survivors that it has found, and
/// asks again if they do not all arrive.
std::vector<int> Survivors::regroup(const Join& join) const {
  state_.check_joined();
  if (!impl::has_failed(state_.context()))
    throw Failure(Code::invalid_argument,
                  "the job has not failed; abandon it first, or leave it and join another");
  state_.connection().reason(std::chrono::seconds(1));  // as in `JobState::throw_failure`

  const Backoff backoff(state_.identity().hooks, state_.identity().join_timeout());
  for (;;) {
    const Clock::time_point start = Clock::now();
    const auto [ranks, regrouped, left] = query();
    if (!regrouped.empty()) {
      throw Failure(Code::unavailable, "the job has been regrouped already, by ", describe_ranks(regrouped),
                    "; join a job of a new name");
    }
    const auto own = std::ranges::find(ranks, state_.rank());
    if (own == ranks.end()) {
      throw Failure(Code::unavailable, "rank ", state_.rank(),
                    " lost its daemon as the job failed, so the others ",
                    "do not count it as a survivor; join a job of a new name");
    }
    Identity next = state_.identity();
    next.rank = static_cast<int>(own - ranks.begin());
    next.size = static_cast<int>(ranks.size());
    next.source = "their order in the job that failed";
    next.secret = secret_of(state_.token(), ranks);
    // A silent node makes every query slow, and the other ranks may be in the middle of one.
    next.attempt_ns = (std::chrono::seconds(1) + 2 * (Clock::now() - start)).count();
    std::uint64_t successor_tag = 0;
    try {
      successor_tag = join(next);
    } catch (const Failure& failure) {
      if (failure.code() != Code::timed_out && failure.code() != Code::job_failed) throw;
      if (backoff.is_over()) {
        throw Failure(Code::timed_out, "the survivors (", describe_ranks({ranks.begin(), ranks.end()}),
                      ") did not all regroup within ", format_duration(backoff.spent()),
                      "; each must regroup, or close the job");
      }
      continue;
    }
    claim_succession(successor_tag);
    return ranks;
  }
}

}  // namespace farheap::client
