#include "daemon/job/state/job_state.hpp"

#include <algorithm>

#include "daemon/cluster/registry/roster.hpp"
#include "proto/limits.hpp"

namespace farheap::daemon {

JobState::JobState(const NodeContext& node, JobId id, wire::Roster roster, bool spans_nodes)
    : node_(node), id_(id), roster_(std::move(roster)), spans_nodes_(spans_nodes) {}

void JobState::replace_roster(JobId id, wire::Roster roster) {
  id_ = id;
  roster_ = std::move(roster);
}

RankState& JobState::add_rank(Rank rank, ClientId client, const RankPlacement& placement) {
  const auto traffic = std::make_shared<Traffic>(size(), node_.network.nics().size());
  return ranks_.emplace(rank, RankState{client, placement, traffic}).first->second;
}

bool JobState::has_present_rank() const {
  return std::ranges::any_of(ranks_, [](const auto& entry) { return entry.second.is_present; });
}

std::string JobState::describe(Rank rank) const {
  return cat("rank ", rank, " (node ", node_.self.name(), ')');
}

void JobState::add_to_workers(bool is_held) {
  JobLayout layout = make_layout(id_, roster_);
  for (layout.own_index = 0; layout.own_index < layout.workers.size(); ++layout.own_index) {
    if (layout.own().id.incarnation == Incarnation{node_.self.incarnation()}) add_to_worker(layout, is_held);
  }
}

void JobState::add_to_worker(JobLayout layout, bool is_held) {
  std::vector<RankDesc> descs;
  descs.reserve(ranks_.size());
  for (const auto& [rank, state] : ranks_) descs.push_back({rank, state.placement.rails, state.traffic});
  layout.stats = node_.statistics.stats_for(layout);
  Worker& worker = *node_.workers.at(layout.own().id.worker);
  workers_.push_back(&worker);
  worker.add_job(std::move(layout), std::move(descs), is_held);
}

void JobState::remove_from_workers() {
  for (Worker* worker : workers_) worker->remove_job(id_);
  workers_.clear();
}

bool JobState::uses(const Worker& worker) const { return std::ranges::count(workers_, &worker) > 0; }

void JobState::post_to_workers(const std::function<void(ProxyJob&)>& change) {
  for (Worker* worker : workers_) worker->change_job(id_, change);
}

void JobState::on_every_worker(const std::function<void(ProxyJob&, const Task& done)>& work, Task then) {
  const Task count = [busy = std::make_shared<std::size_t>(workers_.size()), then = std::move(then)] {
    --*busy;
    if (*busy == 0) then();
  };
  const Task done = [count, &loop = node_.loop] { loop.post(count); };
  post_to_workers([work, done](ProxyJob& job) { work(job, done); });
}

void JobState::send_to_coordinator(wire::PeerMessage message) const {
  node_.message_sender.send(roster_.nodes(0).address(), std::move(message));
}

void JobState::send_to_nodes(const wire::PeerMessage& message) const {
  for (const wire::Node& target : roster_.nodes()) node_.message_sender.send(target.address(), message);
}

void JobState::send_to_ranks(const wire::Reply& reply) const {
  for (const auto& [rank, state] : ranks_) {
    if (state.is_present) node_.clients.send(state.client, reply);
  }
}

void JobState::answer_done(Rank rank, Attachment attachment) const {
  node_.clients.answer_done(ranks_.at(rank).client, std::move(attachment));
}

void JobState::refuse(Rank rank, const Failure& failure) const {
  node_.clients.refuse(ranks_.at(rank).client, failure);
}

void JobState::set_failed(const std::string& reason, Cause cause) {
  is_over_ = true;
  failure_ = reason.substr(0, kMaxReasonBytes);
  cause_ = cause;
}

Task JobState::with_this_roster(Task task) const {
  return unless_over([this, id = id_, task = std::move(task)] {
    if (id == id_) task();
  });
}

}  // namespace farheap::daemon
