// This daemon's dealings with the registry: keeps the node listed, and enrols its clients in their jobs.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "daemon/attach/clients.hpp"
#include "daemon/base/event_loop.hpp"
#include "daemon/base/settings.hpp"
#include "daemon/cluster/registry/registry.hpp"
#include "daemon/cluster/registry/successors.hpp"

namespace farheap::daemon {

class Membership {
 public:
  using Refuse = std::function<void(ClientId, const Failure&)>;

  /// `refuse` is called for a client whose enrolment has come to nothing.
  Membership(EventLoop& loop, MessageSender& message_sender, const Settings& settings, wire::Node self,
             Refuse refuse);

  /// Returns false if the note is neither to nor from a registry.
  bool handle(const wire::PeerMessage& message);
  void on_peer_event(const PeerEvent& event);
  void tick();

  void join(wire::JoinRequest join_request);
  /// The client's job has formed. Returns false if the client has stopped waiting for that.
  bool finish_join(ClientId client) { return joining_.erase(client) > 0; }
  void withdraw(ClientId client);
  /// Has the registry record a successor. Calls `on_granted` if it is the only one, and else refuses the
  /// client.
  void claim_succession(ClientId client, wire::Succession claim, Task on_granted);

  const std::string& registry() const { return registry_name_; }
  /// The address of a daemon that all nodes agree on: the registry, or under etcd the first that is listed.
  const std::string& leader_address() const;
  /// Empty while the registry answers and lists this node.
  const std::string& problem() const { return problem_; }
  const wire::Members& members() const { return members_; }
  bool is_listed() const { return problem_.empty() && listed_since_; }
  /// Whether every node that works has had time to get into `members`. That takes a registry which has listed
  /// this one for the heartbeat limit: the daemon's own age says nothing of what it has heard.
  bool knows_all_nodes() const { return knows_all_nodes_; }

 private:
  void update_members(const wire::Members& update);
  void on_succession_reply(const wire::Succession& reply);
  void refuse_claim(ClientId client, std::string_view cause);
  void set_problem(const std::string& problem);

  MessageSender& message_sender_;
  wire::Node self_;
  Duration heartbeat_limit_;
  Refuse refuse_;
  // Every daemon has one, so that all nodes can share settings that name one of them.
  std::unique_ptr<Registry> registry_;
  std::string registry_name_;
  std::string registry_address_;  // this daemon's own with etcd, for which `registry_` stands in
  Incarnation registry_incarnation_{};
  std::string problem_;
  wire::Members members_;
  std::optional<Clock::time_point> listed_since_;
  // Judged only when the registry answers: while it is silent, time passes but the list learns nothing.
  bool knows_all_nodes_ = false;
  std::map<ClientId, wire::JoinRequest> joining_;
  std::map<ClientId, std::pair<wire::Succession, Task>> claiming_;
  Successors granted_;  // to this node's ranks. A new registry is told of them again
};

}  // namespace farheap::daemon
