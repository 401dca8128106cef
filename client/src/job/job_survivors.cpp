// Who is left of a job, and how they form another.
#include <algorithm>
#include <set>

#include "client/src/base/backoff.hpp"
#include "client/src/base/digest.hpp"
#include "client/src/job/job.hpp"
#include "proto/wire_error.hpp"

namespace farheap::client {
namespace {

/// Ranks meet only if they have the same old job, and the same idea of who is left of it.
std::string secret_of(std::uint64_t token, const std::vector<int>& survivors) {
  Digest digest;
  for (const int rank : survivors) digest.add(rank);
  return hex(token) + hex(digest.value());
}

/// On a connection of its own, since a request of the job's may never have been answered. A new daemon puts
/// it off while it learns its cluster, which takes somewhat more than the heartbeat limit.
std::vector<wire::RankProgress> ask_daemon(const Identity& identity, Duration heartbeat_limit,
                                           const wire::Request& request) {
  const Backoff backoff(identity.hooks, 5 * heartbeat_limit);
  const UninheritedDescriptor socket(create_packet_socket);
  DaemonConnection daemon(socket.get(), identity.socket, [&] { identity.hooks.check_interrupt(); });
  daemon.send(request);
  std::vector<wire::RankProgress> standings;
  for (wire::Reply reply; !(reply = daemon.receive().reply).has_done();) {
    if (reply.has_rank_progress()) standings.push_back(reply.rank_progress());
    if (!reply.has_refused()) continue;
    if (const Failure refusal = to_failure(reply.refused());
        refusal.code() != Code::timed_out || !backoff.pause())
      throw Failure(refusal);
    daemon.send(request);
  }
  return standings;
}

}  // namespace

Job::Census Job::take_census() const {
  if (is_inherited()) throw Failure(Code::invalid_argument, "a forked child cannot use its parent's job");
  wire::Request request;
  request.set_survivor_query(pass_);
  std::set<int> alive;
  std::vector<std::uint32_t> regrouped;
  int left = 0;
  for (const wire::RankProgress& standing : ask_daemon(identity_, link_.heartbeat_limit(), request)) {
    if (standing.rank() >= node_of_.size()) continue;
    if (standing.is_connected() && !standing.has_left()) alive.insert(static_cast<int>(standing.rank()));
    if (standing.has_left()) ++left;
    if (standing.has_regrouped()) regrouped.push_back(standing.rank());
  }
  std::ranges::sort(regrouped);
  return {{alive.begin(), alive.end()}, regrouped, left};
}

/// The daemons are asked only once the world's own flags suggest it, so a large job that waits does not load
/// them.
bool Job::is_alone() const {
  if (!world_->has_heard_only_departures()) return false;
  if (const GpuContext* side = heaps_->gpu(); side != nullptr && !Releases::is_idle(side->gpu()))
    return false;
  try {
    return take_census().left == size() - 1;
  } catch (const Failure&) {
    return false;  // a daemon is restarting, and the next look will tell
  }
}

void Job::fail_as_alone(const std::string& goal) {
  wire::Blame blame;
  blame.set_waiter(rank());
  if (size() == 2) blame.set_rank(1 - rank());
  give_up(cat("every other rank has left the job while it waited ", goal,
              "; a rank must send its signals before it leaves"),
          blame);
}

/// It also leaves a mark on this node, or ranks whose daemon was away would try to form a second job.
void Job::claim_succession(const Job& next) const {
  wire::Request request;
  wire::Regrouped& regrouped = *request.mutable_regrouped();
  regrouped.set_token(pass_);
  regrouped.set_rank(rank());
  regrouped.set_successor(next.context().job_tag);
  regrouped.set_age_ns(Duration(Clock::now() - started_).count());
  ask_daemon(identity_, link_.heartbeat_limit(), request);
}

/// Nobody decides who has survived. Each rank tries to join those that it has found, and looks again if they
/// do not all come.
std::vector<int> Job::regroup(const std::function<const Job&(const Identity&)>& join) {
  check_joined();
  if (!impl::has_failed(context()))
    throw Failure(Code::invalid_argument,
                  "the job has not failed; abandon it first, or leave it and join another");
  link_.reason(std::chrono::seconds(1));  // as in `throw_failure`

  const Backoff backoff(identity_.hooks,
                        Duration(std::min(identity_.join_timeout_ns, std::uint64_t{1} << 61U)));
  for (;;) {
    const Clock::time_point start = Clock::now();
    const auto [ranks, regrouped, left] = take_census();
    if (!regrouped.empty()) {
      throw Failure(Code::unavailable, "the job has been regrouped already, by ", describe_ranks(regrouped),
                    "; join a job of a new name");
    }
    const auto own = std::ranges::find(ranks, rank());
    if (own == ranks.end()) {
      throw Failure(Code::unavailable, "rank ", rank(), " lost its daemon as the job failed, so the others ",
                    "do not count it as a survivor; join a job of a new name");
    }
    Identity next = identity_;
    next.rank = static_cast<int>(own - ranks.begin());
    next.size = static_cast<int>(ranks.size());
    next.source = "their order in the job that failed";
    next.secret = secret_of(pass_, ranks);
    // A silent node makes every census slow, and the others may be in the middle of one.
    next.regroup_ns = (std::chrono::seconds(1) + 2 * (Clock::now() - start)).count();
    const Job* joined = nullptr;
    try {
      joined = &join(next);
    } catch (const Failure& failure) {
      if (failure.code() != Code::timed_out && failure.code() != Code::job_failed) throw;
      if (backoff.is_over()) {
        throw Failure(Code::timed_out, "the survivors (", describe_ranks({ranks.begin(), ranks.end()}),
                      ") did not all regroup within ", format_duration(backoff.spent()),
                      "; each must regroup, or close the job");
      }
      continue;
    }
    claim_succession(*joined);
    return ranks;
  }
}

}  // namespace farheap::client
