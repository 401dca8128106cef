#include "client/src/collectives/teams.hpp"

#include <algorithm>
#include <functional>
#include <numeric>
#include <set>
#include <utility>

namespace farheap::client {

static_assert(kMaxRanks <= UINT16_MAX, "a table holds positions in 16 bits");

Teams::Teams(Job& job) : job_(job) {
  job_.state.set_failure_details([this] { return describe_disagreements(); });
  job_.allocator.set_release_handlers(
      {.in_allocation = [this](const void* start) { depart_and_destroy(start); },
       .at_heartbeat = [this](const void* start) { destroy(start); }});
  std::vector<int> everyone(job_.state.size());
  std::iota(everyone.begin(), everyone.end(), 0);
  world_ = make(everyone);
  job_.state.heaps().set_world(&world_->table());
}

farheap_team* Teams::make(const std::vector<int>& ranks, const Team* parent, Team::Purpose purpose) {
  auto team = std::make_unique<farheap_team>(job_, *this, ranks, purpose);
  const AllocGroup group{team->ranks(), parent != nullptr ? parent->table().workspace : nullptr};
  void* workspace = job_.allocator.allocate(group, {.memory = FARHEAP_HOST,
                                                    .bytes = Team::workspace_bytes(team->size()),
                                                    .is_workspace = true,
                                                    .is_internal = purpose == Team::Purpose::messages});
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

/// The order of the workspaces is the same on every rank.
void Teams::grant_wishes_for_scratch() {
  if (!has_wishes_.exchange(false)) return;
  for (const std::shared_ptr<farheap_team>& team : list()) team->scratch().grant_wish();
}

void Teams::await_started_calls() {
  for (const std::shared_ptr<farheap_team>& team : list()) team->await_started_calls();
}

std::vector<std::shared_ptr<farheap_team>> Teams::list() {
  std::vector<std::shared_ptr<farheap_team>> all;
  const std::scoped_lock lock(mutex_);
  for (const auto& [workspace, team] : teams_) all.push_back(team);
  return all;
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
  std::unique_lock lock(mutex_);
  const auto entry = teams_.extract(workspace);
  lock.unlock();  // first, since the team's destructor waits for its threads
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
