#include "daemon/cluster/membership.hpp"

#include <algorithm>

#include "daemon/base/etcd_address.hpp"
#include "daemon/cluster/registry/embedded_registry.hpp"
#include "daemon/cluster/registry/etcd/etcd_registry.hpp"
#include "proto/wire_error.hpp"

namespace farheap::daemon {

Membership::Membership(EventLoop& loop, MessageSender& message_sender, const Settings& settings,
                       wire::Node self, Refuse refuse)
    : message_sender_(message_sender),
      self_(std::move(self)),
      heartbeat_limit_(settings.heartbeat_limit),
      refuse_(std::move(refuse)),
      registry_name_(settings.registry.empty() ? self_.address() : settings.registry) {
  const bool uses_etcd = EtcdAddress::is_url(settings.registry);
  registry_ = uses_etcd ? make_etcd_registry(loop, message_sender, settings, self_)
                        : make_embedded_registry(message_sender, settings.heartbeat_limit);
  registry_address_ = uses_etcd ? self_.address() : registry_name_;
}

bool Membership::handle(const wire::PeerMessage& message) {
  if (registry_->handle(message)) return true;
  switch (message.kind_case()) {
    case wire::PeerMessage::kMembers:
      update_members(message.members());
      knows_all_nodes_ = listed_since_ && Clock::now() - *listed_since_ >= heartbeat_limit_;
      set_problem(message.members().error().text());
      return true;
    case wire::PeerMessage::kRejection:
      if (const ClientId client{message.rejection().client()}; joining_.erase(client) > 0)
        refuse_(client, to_failure(message.rejection().error()));
      return true;
    case wire::PeerMessage::kSuccession:
      on_succession_reply(message.succession());
      return true;
    default:
      return false;
  }
}

void Membership::update_members(const wire::Members& update) {
  if (update.version() == members_.version()) return;
  std::map<std::string, wire::Node> nodes;
  if (update.since() != 0) {
    if (update.since() != members_.version()) return;  // a newer answer has arrived already
    for (const wire::Node& node : members_.nodes()) nodes[node.name()] = node;
  }
  for (const std::string& name : update.departed()) nodes.erase(name);
  for (const wire::Node& node : update.nodes()) nodes[node.name()] = node;
  members_.Clear();
  members_.set_version(update.version());
  for (auto& [name, node] : nodes) *members_.add_nodes() = std::move(node);

  if (std::ranges::count(members_.nodes(), self_.incarnation(), &wire::Node::incarnation) == 0) {
    listed_since_.reset();
  } else if (!listed_since_ || update.since() == 0) {  // a whole list may be that of a new registry
    listed_since_ = Clock::now();
  }
}

void Membership::on_peer_event(const PeerEvent& event) {
  registry_->on_peer_event(event);
  if (event.address != registry_address_) return;
  const bool lost = event.incarnation == Incarnation{};
  const bool restarted =
      !lost && registry_incarnation_ != Incarnation{} && registry_incarnation_ != event.incarnation;
  registry_incarnation_ = event.incarnation;
  if (!lost) repeat_granted_claims();
  if (!lost && !restarted) return;
  set_problem(cat("the registry at ", event.address, ' ', event.cause));
  while (!claiming_.empty()) refuse_claim(claiming_.begin()->first, problem_);
  while (!joining_.empty()) {
    const ClientId client = joining_.begin()->first;
    withdraw(client);  // in case its join request did arrive
    refuse_(client, Failure(Code::unavailable, problem_, "; check that daemon, and join again"));
  }
}

void Membership::repeat_granted_claims() {
  for (const wire::Succession& claim : granted_.claims()) {
    wire::PeerMessage message;
    *message.mutable_claim_succession() = claim;
    message_sender_.send(registry_address_, std::move(message));
  }
}

void Membership::tick() {
  wire::PeerMessage message;
  *message.mutable_announce()->mutable_node() = self_;
  message.mutable_announce()->set_known_version(members_.version());
  message_sender_.send(registry_address_, std::move(message));
  registry_->tick();
  granted_.tick();
}

void Membership::join(wire::JoinRequest join_request) {
  *join_request.mutable_node() = self_;
  wire::PeerMessage message;
  *message.mutable_join() = join_request;
  joining_[ClientId{join_request.client()}] = std::move(join_request);
  message_sender_.send(registry_address_, std::move(message));
}

void Membership::claim_succession(ClientId client, wire::Succession claim, Task on_granted) {
  claim.set_asker(self_.address());
  claim.set_client(static_cast<std::uint64_t>(client));
  wire::PeerMessage message;
  *message.mutable_claim_succession() = claim;
  claiming_[client] = {std::move(claim), std::move(on_granted)};
  message_sender_.send(registry_address_, std::move(message));
}

void Membership::on_succession_reply(const wire::Succession& reply) {
  const ClientId client{reply.client()};
  const auto open = claiming_.find(client);
  if (open == claiming_.end() || open->second.first.failed() != reply.failed()) return;
  if (reply.has_error()) return refuse_claim(client, reply.error().text());
  const auto [claim, on_granted] = std::move(claiming_.extract(open).mapped());
  granted_.record(reply);
  if (reply.successor() == claim.successor()) return on_granted();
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
  auto join_request = joining_.extract(client);
  if (!join_request) return;
  wire::PeerMessage message;
  *message.mutable_withdraw() = std::move(join_request.mapped());
  message_sender_.send(registry_address_, std::move(message));
}

const std::string& Membership::leader_address() const {
  const bool uses_etcd = registry_address_ != registry_name_;
  return uses_etcd && !members_.nodes().empty() ? members_.nodes(0).address() : registry_address_;
}

void Membership::set_problem(const std::string& problem) {
  if (problem == problem_) return;
  problem_ = problem;
  if (problem.empty()) {
    log::info("the registry at ", registry_name_, " lists this node");
  } else {
    log::error(problem);
  }
}

}  // namespace farheap::daemon
