#include "daemon/cluster/membership.hpp"

#include <algorithm>

#include "daemon/base/etcd_address.hpp"
#include "proto/problem.hpp"

namespace farheap::daemon {

Membership::Membership(EventLoop& loop, Courier& courier, const Settings& settings, wire::Node self,
                       Refuse refuse)
    : courier_(courier),
      self_(std::move(self)),
      heartbeat_limit_(settings.heartbeat_limit),
      refuse_(std::move(refuse)),
      registry_name_(settings.registry.empty() ? self_.address() : settings.registry) {
  const bool uses_etcd = EtcdAddress::is_meant_by(settings.registry);
  registry_ = uses_etcd ? Registry::in_etcd(loop, courier, settings, self_)
                        : Registry::embedded(courier, settings.heartbeat_limit);
  registry_address_ = uses_etcd ? self_.address() : registry_name_;
}

bool Membership::handle(const wire::Note& note) {
  if (registry_->handle(note)) return true;
  switch (note.kind_case()) {
    case wire::Note::kMembers:
      update_members(note.members());
      knows_all_nodes_ = listed_since_ && Clock::now() - *listed_since_ >= heartbeat_limit_;
      note_problem(note.members().problem().text());
      return true;
    case wire::Note::kRejection:
      if (const ClientId client{note.rejection().client()}; enrolling_.erase(client) > 0)
        refuse_(client, to_failure(note.rejection().problem()));
      return true;
    case wire::Note::kSuccession:
      take_verdict(note.succession());
      return true;
    default:
      return false;
  }
}

void Membership::update_members(const wire::Members& update) {
  if (update.edition() == members_.edition()) return;
  std::map<std::string, wire::Node> nodes;
  if (update.since() != 0) {
    if (update.since() != members_.edition()) return;  // an answer that another has overtaken
    for (const wire::Node& node : members_.nodes()) nodes[node.name()] = node;
  }
  for (const std::string& name : update.departed()) nodes.erase(name);
  for (const wire::Node& node : update.nodes()) nodes[node.name()] = node;
  members_.Clear();
  members_.set_edition(update.edition());
  for (auto& [name, node] : nodes) *members_.add_nodes() = std::move(node);

  if (std::ranges::count(members_.nodes(), self_.incarnation(), &wire::Node::incarnation) == 0) {
    listed_since_.reset();
  } else if (!listed_since_ || update.since() == 0) {  // a whole list may be that of a new registry
    listed_since_ = Clock::now();
  }
}

void Membership::hear(const PeerNews& news) {
  registry_->hear(news);
  if (news.address != registry_address_) return;
  const bool lost = news.incarnation == Incarnation{};
  const bool restarted =
      !lost && registry_incarnation_ != Incarnation{} && registry_incarnation_ != news.incarnation;
  registry_incarnation_ = news.incarnation;
  for (const wire::Succession& claim : lost ? std::vector<wire::Succession>() : granted_.claims()) {
    wire::Note note;
    *note.mutable_claim_succession() = claim;
    courier_.send(registry_address_, std::move(note));
  }
  if (!lost && !restarted) return;
  note_problem(cat("the registry at ", news.address, ' ', news.cause));
  while (!claiming_.empty()) refuse_claim(claiming_.begin()->first, problem_);
  while (!enrolling_.empty()) {
    const ClientId client = enrolling_.begin()->first;
    withdraw(client);  // in case its enrolment did get through
    refuse_(client, Failure(Code::unavailable, problem_, "; check that daemon, and join again"));
  }
}

void Membership::tick() {
  wire::Note note;
  *note.mutable_announce()->mutable_node() = self_;
  note.mutable_announce()->set_known_edition(members_.edition());
  courier_.send(registry_address_, std::move(note));
  registry_->tick();
  granted_.tick();
}

void Membership::enrol(wire::Enrolment enrolment) {
  *enrolment.mutable_node() = self_;
  wire::Note note;
  *note.mutable_enrol() = enrolment;
  enrolling_[ClientId{enrolment.client()}] = std::move(enrolment);
  courier_.send(registry_address_, std::move(note));
}

void Membership::claim_succession(ClientId client, wire::Succession claim, Task on_granted) {
  claim.set_asker(self_.address());
  claim.set_client(static_cast<std::uint64_t>(client));
  wire::Note note;
  *note.mutable_claim_succession() = claim;
  claiming_[client] = {std::move(claim), std::move(on_granted)};
  courier_.send(registry_address_, std::move(note));
}

void Membership::take_verdict(const wire::Succession& verdict) {
  const ClientId client{verdict.client()};
  const auto open = claiming_.find(client);
  if (open == claiming_.end() || open->second.first.failed() != verdict.failed()) return;
  if (verdict.has_problem()) return refuse_claim(client, verdict.problem().text());
  const auto [claim, on_granted] = std::move(claiming_.extract(open).mapped());
  granted_.record(verdict);
  if (verdict.successor() == claim.successor()) return on_granted();
  refuse_(client,
          Failure(Code::unavailable, "the job has been regrouped already, by ranks that this node could ",
                  "not reach; join a job of a new name"));
}

void Membership::refuse_claim(ClientId client, std::string_view cause) {
  claiming_.erase(client);
  refuse_(client, Failure(Code::timed_out, "it is not known whether other ranks have regrouped: ", cause));
}

void Membership::withdraw(ClientId client) {
  claiming_.erase(client);
  auto enrolment = enrolling_.extract(client);
  if (!enrolment) return;
  wire::Note note;
  *note.mutable_withdraw() = std::move(enrolment.mapped());
  courier_.send(registry_address_, std::move(note));
}

const std::string& Membership::meeting_place() const {
  const bool uses_etcd = registry_address_ != registry_name_;
  return uses_etcd && !members_.nodes().empty() ? members_.nodes(0).address() : registry_address_;
}

void Membership::note_problem(const std::string& problem) {
  if (problem == problem_) return;
  problem_ = problem;
  if (problem.empty()) {
    log::info("the registry at ", registry_name_, " lists this node");
  } else {
    log::error(problem);
  }
}

}  // namespace farheap::daemon
