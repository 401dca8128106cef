// This daemon's side of the registry: it keeps the node listed, and forwards the join requests of its
// clients.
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

/// The client of the registry, which also owns this daemon's own `Registry`. It runs on the event loop.
class Membership {
 public:
  using Refuse = std::function<void(ClientId, const Failure&)>;

  /// `refuse` is called for a client whose join request or claim of succession has failed.
  Membership(EventLoop& loop, MessageSender& message_sender, const Settings& settings, wire::Node self,
             Refuse refuse);

  /// Handles a message to or from a registry, and returns false for any other message.
  bool handle(const wire::PeerMessage& message);
  /// Fails the open join requests and claims if the event shows that the registry is lost or has restarted.
  void on_peer_event(const PeerEvent& event);
  /// Announces this node to the registry. Call it several times within the heartbeat limit.
  void tick();

  /// Sends a client's join request to the registry. The request stays open until `finish_join`, `withdraw` or
  /// a refusal.
  void join(wire::JoinRequest join_request);
  /// Closes the client's join request because its job has formed. It returns false if the client was not
  /// waiting.
  bool finish_join(ClientId client) { return joining_.erase(client) > 0; }
  /// Cancels the client's open join request or claim. A job that was forming with this client fails.
  void withdraw(ClientId client);
  /// Asks the registry to record a job as the successor of a failed job. It calls `on_granted` if no other
  /// successor is on record, and otherwise refuses the client.
  void claim_succession(ClientId client, wire::Succession claim, Task on_granted);

  /// Returns the `registry` setting, or this daemon's address if that is not set.
  const std::string& registry() const { return registry_name_; }
  /// Returns the address of one daemon that all nodes agree on. That is the registry's daemon, or with etcd
  /// the first node in the list.
  const std::string& leader_address() const;
  /// Returns what is wrong with the registry. It is empty while the registry answers and lists this node.
  const std::string& problem() const { return problem_; }
  /// Returns the nodes that the registry last listed.
  const wire::Members& members() const { return members_; }
  bool is_listed() const { return problem_.empty() && listed_since_; }
  /// Returns whether every working node has had time to appear in `members`. That is so once the registry has
  /// listed this node for the heartbeat limit. The daemon's own age would not do, since the registry may have
  /// been unreachable.
  bool knows_all_nodes() const { return knows_all_nodes_; }

 private:
  void update_members(const wire::Members& update);
  void on_succession_reply(const wire::Succession& reply);
  void repeat_granted_claims();
  void refuse_claim(ClientId client, std::string_view cause);
  void set_problem(const std::string& problem);

  MessageSender& message_sender_;
  wire::Node self_;
  Duration heartbeat_limit_;
  Refuse refuse_;
  // Every daemon runs a registry, so that all nodes can share one settings file that names one of them.
  std::unique_ptr<Registry> registry_;
  std::string registry_name_;
  std::string registry_address_;  // With etcd it is this daemon's own, since `registry_` does the work.
  Incarnation registry_incarnation_{};
  std::string problem_;
  wire::Members members_;
  std::optional<Clock::time_point> listed_since_;
  // It is updated only when the registry answers, because the list does not improve while the registry is
  // silent.
  bool knows_all_nodes_ = false;
  std::map<ClientId, wire::JoinRequest> joining_;
  std::map<ClientId, std::pair<wire::Succession, Task>> claiming_;
  Successors granted_;  // The claims granted to this node's ranks, which are repeated to a new registry.
};

}  // namespace farheap::daemon
