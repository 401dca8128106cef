#include "client/src/collectives/teams.hpp"

#include <algorithm>
#include <functional>
#include <numeric>
#include <set>
#include <utility>

namespace farheap::client {

static_assert(kMaxRanks <= 1U << impl::Meeting::kRounds);

Teams::Teams(Job& job) : job_(job) {
  job_.state.set_failure_details([this] { return describe_disagreements(); });
  job_.allocator.set_release_handlers(
      {.in_allocation = [this](const void* start) { depart_and_destroy(start); },
       .at_heartbeat = [this](const void* start) { destroy(start); }});
  std::vector<int> everyone(job_.state.size());
  std::iota(everyone.begin(), everyone.end(), 0);
  world_ = make(std::move(everyone));
  job_.state.heaps().set_world(&world_->table());
}

farheap_team* Teams::make(std::vector<int> ranks, const Team* parent) {
  auto team = std::make_unique<farheap_team>(job_, *this, std::move(ranks));
  const AllocGroup group{team->ranks(), parent != nullptr ? parent->table().meeting : nullptr};
  void* workspace = job_.allocator.allocate(
      group, {.memory = FARHEAP_HOST, .bytes = team->workspace_bytes(), .is_workspace = true});
  team->set_workspace(workspace);
  const std::scoped_lock lock(mutex_);
  return teams_.emplace(workspace, std::move(team)).first->second.get();
}

/// The ranks compare only the set of ranks when they allocate the workspace. So the list must be sorted, or
/// they could disagree on the order without noticing.
farheap_team* Teams::form(std::span<const int> ranks) {
  try {
    check_members(ranks);
  } catch (const Failure& failure) {
    refuse(ranks, failure.what());
    throw;
  }
  return make({ranks.begin(), ranks.end()});
}

void Teams::check_members(std::span<const int> ranks) const {
  for (const int member : ranks) job_.checks.check_rank(member);
  const bool is_rising = std::adjacent_find(ranks.begin(), ranks.end(), std::greater_equal()) == ranks.end();
  if (is_rising && std::binary_search(ranks.begin(), ranks.end(), job_.state.rank())) return;
  throw Failure(Code::invalid_argument, "rank ", job_.state.rank(),
                " cannot form the team; list distinct ranks in rising order, the caller among them");
}

/// Only a list that includes this rank shows who might be waiting for it.
void Teams::refuse(std::span<const int> ranks, const std::string& reason) {
  std::set<int> members;
  for (const int member : ranks) {
    if (impl::is_rank(job_.state.context(), member)) members.insert(member);
  }
  if (!members.contains(job_.state.rank())) return;
  const std::vector<int> sorted(members.begin(), members.end());
  job_.allocator.refuse({.ranks = sorted, .workspace = nullptr}, reason);
}

void Teams::depart_from_all() {
  const std::scoped_lock lock(mutex_);
  for (const auto& [workspace, team] : teams_) team->depart();
}

/// The workspace has been released and the GPU has finished with it, so this rank will enter no more of the
/// team's collectives.
void Teams::depart_and_destroy(const void* workspace) {
  std::unique_lock lock(mutex_);
  const auto entry = teams_.extract(workspace);
  lock.unlock();
  if (entry) entry.mapped()->depart();
}

void Teams::destroy(const void* workspace) {
  const std::scoped_lock lock(mutex_);
  teams_.erase(workspace);
}

std::string Teams::describe_disagreements() {
  std::string text;
  const std::scoped_lock lock(mutex_);
  for (const auto& [workspace, team] : teams_) {
    if (const std::string calls = team->describe_disagreement(); !calls.empty()) text += ": " + calls;
  }
  return text;
}

}  // namespace farheap::client
