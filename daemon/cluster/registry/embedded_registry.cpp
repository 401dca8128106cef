#include "daemon/cluster/registry/embedded_registry.hpp"

#include <optional>

#include "daemon/base/log.hpp"
#include "daemon/base/running_clock.hpp"
#include "daemon/cluster/registry/member_list.hpp"
#include "daemon/cluster/registry/rendezvous.hpp"
#include "daemon/cluster/registry/successors.hpp"
#include "proto/wire_error.hpp"

namespace farheap::daemon {
namespace {

class EmbeddedRegistry final : public Registry {
 public:
  EmbeddedRegistry(MessageSender& message_sender, Duration heartbeat_limit)
      : message_sender_(message_sender), heartbeat_limit_(heartbeat_limit), rendezvous_(message_sender) {}

  bool handle(const wire::PeerMessage& message) override {
    if (message.has_announce()) answer_announce(message.announce());
    if (message.has_join()) join(message.join());
    if (message.has_withdraw()) rendezvous_.withdraw(message.withdraw());
    if (message.has_claim_succession()) decide_succession(message.claim_succession());
    return message.has_announce() || message.has_join() || message.has_withdraw() ||
           message.has_claim_succession();
  }

  void tick() override {
    const RunningClock::TimePoint now = RunningClock::now();
    if (!started_) started_ = now;
    for (auto member = last_heard_.begin(); member != last_heard_.end();) {
      const auto [name, heard] = *member;
      ++member;  // before `remove_member` erases the entry
      if (now - heard > heartbeat_limit_)
        remove_member(name, cat("has been silent for ", format_duration(heartbeat_limit_)));
    }
    rendezvous_.tick();
    successors_.tick();
  }

 private:
  void answer_announce(const wire::Announce& announcement) {
    const std::optional<Failure> refusal = add_member(announcement.node());
    wire::PeerMessage message;
    *message.mutable_members() = members_.since(announcement.known_version());
    if (refusal) *message.mutable_members()->mutable_error() = to_wire_error(*refusal);
    message_sender_.send(announcement.node().address(), std::move(message));
  }

  void join(const wire::JoinRequest& join_request) {
    if (const std::optional<Failure> refusal = add_member(join_request.node()))
      return rendezvous_.reject(join_request, *refusal);
    rendezvous_.join(join_request);
  }

  /// A previous registry may have recorded a successor for a job that is older than this registry. The
  /// successor's nodes repeat that claim within the heartbeat limit, so until then an unknown claim cannot be
  /// decided.
  void decide_succession(wire::Succession claim) {
    const Duration age = started_ ? RunningClock::now() - *started_ : Duration();
    const bool may_be_unaware =
        age < heartbeat_limit_ && claim.age_ns() > static_cast<std::uint64_t>(age.count());
    if (may_be_unaware && successors_.find(claim) == 0) {
      *claim.mutable_error() = to_wire_error(Failure(Code::timed_out, "the registry has only just started"));
    } else {
      claim.set_successor(successors_.record(claim));
    }
    if (claim.client() == 0) return;
    wire::PeerMessage message;
    *message.mutable_succession() = claim;
    message_sender_.send(claim.asker(), std::move(message));
  }

  /// Lists the node, or records that it is still alive. It returns the reason if the node cannot be listed.
  std::optional<Failure> add_member(const wire::Node& node) {
    const auto holder = members_.nodes().find(node.name());
    if (holder != members_.nodes().end() && holder->second.incarnation() != node.incarnation()) {
      if (holder->second.address() != node.address()) return name_clash(holder->second, node);
      remove_member(node.name(), "has restarted");
    }
    if (last_heard_.insert_or_assign(node.name(), RunningClock::now()).second) {
      members_.put(node);
      if (!node.address().empty())
        log::info("node ", node.name(), " (", node.address(), ") is in the cluster");
    }
    return std::nullopt;
  }

  void remove_member(const std::string& name, std::string_view cause) {
    const wire::Node& node = members_.nodes().at(name);
    log::warning("node ", name, " (", node.address(), ") ", cause);
    rendezvous_.fail_jobs_on(node, cause);
    members_.erase(name);
    last_heard_.erase(name);
  }

  MessageSender& message_sender_;
  Duration heartbeat_limit_;
  MemberList members_;
  std::map<std::string, RunningClock::TimePoint> last_heard_;  // for each member, by name
  Rendezvous rendezvous_;
  Successors successors_;
  std::optional<RunningClock::TimePoint> started_;  // its first tick
};

}  // namespace

std::unique_ptr<Registry> make_embedded_registry(MessageSender& message_sender, Duration heartbeat_limit) {
  return std::make_unique<EmbeddedRegistry>(message_sender, heartbeat_limit);
}

}  // namespace farheap::daemon
