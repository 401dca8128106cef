// The first daemon to see a rank of a job claims the job's name in etcd, and runs the rendezvous. The other
// daemons find that claim and forward their join requests to its owner. The owner releases the claim when no
// job of that name is forming.
//
// A join request can therefore arrive at a daemon that has released its claim. That daemon treats it like a
// first request: it claims the name again, or it learns that another daemon has done so and sends the request
// back. etcd sees neither join requests nor secrets.
#include "daemon/cluster/registry/etcd/etcd_registry.hpp"

#include "daemon/cluster/registry/etcd/entries.hpp"
#include "daemon/cluster/registry/etcd/session.hpp"
#include "daemon/cluster/registry/rendezvous.hpp"
#include "daemon/cluster/registry/successors.hpp"
#include "proto/wire_error.hpp"

namespace farheap::daemon {
namespace {

class EtcdRegistry final : public Registry {
 public:
  EtcdRegistry(EventLoop& loop, MessageSender& message_sender, const Settings& settings,
               const wire::Node& self)
      : message_sender_(message_sender),
        self_(self),
        ack_timeout_(3 * settings.heartbeat_limit),
        rendezvous_(message_sender),
        session_(loop, settings, self,
                 {.on_acquired = [this](const std::string& key) { admit_waiting(key); },
                  .on_owned_by_other = [this](const std::string& key,
                                              const wire::Node& owner) { redirect_to_owner(key, owner); },
                  .on_unreadable = [this](const std::string& key,
                                          const Failure& failure) { reject_waiting(key, failure); },
                  .on_error =
                      [this](const Failure& failure) {
                        for (const auto& [key, claim] : claims_) reject_waiting(key, failure);
                      }}) {}

  bool handle(const wire::PeerMessage& message) override {
    switch (message.kind_case()) {
      case wire::PeerMessage::kAnnounce:
        answer_announce(message.announce());
        return true;
      case wire::PeerMessage::kJoin:
        route(message.join());
        return true;
      case wire::PeerMessage::kWithdraw:
        withdraw(message.withdraw());
        return true;
      case wire::PeerMessage::kClaimSuccession:
        decide_succession(message.claim_succession());
        return true;
      case wire::PeerMessage::kCounted:
        if (const auto sent = forwarded_.find(message.counted()); sent != forwarded_.end())
          sent->second.counted = true;
        return true;
      case wire::PeerMessage::kMisdirected:
        route_again(message.misdirected());
        return true;
      default:
        observe(message);
        return false;
    }
  }

  void on_peer_event(const PeerEvent& event) override {
    for (const wire::Node& node : rendezvous_.nodes()) {
      if (event.implies_loss_of(node)) rendezvous_.fail_jobs_on(node, event.cause);
    }
    for (auto& [client, sent] : forwarded_) {
      if (sent.claim_owner && event.implies_loss_of(*sent.claim_owner)) on_claim_owner_lost(sent, event);
    }
  }

  void tick() override {
    session_.tick();
    rendezvous_.tick();
    release_idle_claims();

    // Even an empty message must be answered, so each side learns if the other dies.
    std::set<std::string> depended_on;
    for (const wire::Node& node : rendezvous_.nodes()) depended_on.insert(node.address());
    for (auto next = forwarded_.begin(); next != forwarded_.end();) {
      auto& [client, sent] = *next;
      ++next;
      if (sent.claim_owner && !sent.counted && Clock::now() - sent.last_sent > ack_timeout_) {
        const wire::Node claim_owner = *sent.claim_owner;
        sent.claim_owner.reset();
        give_up(sent, claim_owner,
                cat("takes calls but has not called back; check that it can reach ", self_.address()));
      }
      if (sent.claim_owner) depended_on.insert(sent.claim_owner->address());
      if (sent.needs_routing) route_again(client);
    }
    for (const std::string& address : depended_on) message_sender_.send(address, {});
  }

 private:
  /// This daemon's claim on one user's job name, which etcd may not have granted yet.
  struct Claim {
    std::uint32_t uid;
    std::string name;
    std::vector<wire::JoinRequest> waiting;  // for etcd's answer
  };

  /// A join request of this node that has been sent to the daemon that owns the claim.
  struct Forwarded {
    wire::JoinRequest join_request;
    Clock::time_point since = Clock::now();
    std::optional<wire::Node> claim_owner = {};
    Clock::time_point last_sent = {};
    bool counted = false;
    bool needs_routing = false;  // The claim's owner never answered, so the request must be routed again.
  };

  bool is_own(const wire::JoinRequest& join_request) const {
    return join_request.node().incarnation() == self_.incarnation();
  }

  std::string key_of(const wire::JoinRequest& join_request) const {
    return entries::claim_key(session_.prefix(), join_request.uid(), join_request.join().name());
  }

  void answer_announce(const wire::Announce& announcement) {
    wire::PeerMessage message;
    wire::Members& members = *message.mutable_members();
    if (announcement.node().incarnation() == self_.incarnation()) {
      members = session_.members().since(announcement.known_version());
      if (session_.problem()) *members.mutable_error() = to_wire_error(*session_.problem());
    } else {
      *members.mutable_error() =
          to_wire_error(Failure(Code::invalid_argument, "the daemon at ", self_.address(),
                                " uses etcd; give every node the same --registry"));
    }
    message_sender_.send(announcement.node().address(), std::move(message));
  }

  void decide_succession(const wire::Succession& claim) {
    wire::PeerMessage message;
    *message.mutable_succession() = claim;
    const std::string key = entries::successor_key(session_.prefix(), claim.uid(), claim.failed());
    const auto on_stored = [this, key, message](const std::string& value) mutable {
      message.mutable_succession()->set_successor(entries::successor_in(key, value));
      message_sender_.send(self_.address(), message);
    };
    const auto on_failure = [this, message](const Failure& failure) mutable {
      *message.mutable_succession()->mutable_error() = to_wire_error(failure);
      message_sender_.send(self_.address(), message);
    };
    const auto lifetime = std::chrono::ceil<std::chrono::seconds>(Successors::kRetention);
    session_.store_once({key, entries::encode(self_, claim.successor()), lifetime, on_stored, on_failure});
  }

  void route(const wire::JoinRequest& join_request) {
    const std::string key = key_of(join_request);
    Claim& claim =
        claims_.try_emplace(key, Claim{join_request.uid(), join_request.join().name()}).first->second;
    claim.waiting.push_back(join_request);
    if (session_.holds(key)) {
      admit_waiting(key);
    } else {
      session_.want(key, entries::encode(self_));
    }
  }

  void route_again(std::uint64_t client) {
    const auto found = forwarded_.find(client);
    if (found == forwarded_.end()) return;
    Forwarded& sent = found->second;
    sent = {sent.join_request, sent.since};  // forgets the earlier attempt
    wire::JoinRequest join_request = sent.join_request;
    const std::uint64_t timeout = join_request.join().timeout_ns();
    const auto waited = static_cast<std::uint64_t>(Duration(Clock::now() - sent.since).count());
    join_request.mutable_join()->set_timeout_ns(timeout - std::min(timeout, waited));
    route(join_request);
  }

  std::vector<wire::JoinRequest> take_waiting(const std::string& key) {
    const auto claim = claims_.find(key);
    return claim == claims_.end() ? std::vector<wire::JoinRequest>()
                                  : std::exchange(claim->second.waiting, {});
  }

  void admit_waiting(const std::string& key) {
    for (const wire::JoinRequest& join_request : take_waiting(key)) {
      wire::PeerMessage message;
      message.set_counted(join_request.client());
      if (!is_own(join_request)) message_sender_.send(join_request.node().address(), std::move(message));
      rendezvous_.join(join_request);
    }
    release_idle_claims();
  }

  /// Passes on the requests for a name that another daemon has claimed. The rendezvous may have some already,
  /// if this daemon's claim expired with its lease and the other daemon was quicker to claim the name again.
  void redirect_to_owner(const std::string& key, const wire::Node& owner) {
    const auto claim = claims_.extract(key);
    if (!claim) return;
    std::vector<wire::JoinRequest> join_requests =
        rendezvous_.take_requests(claim.mapped().uid, claim.mapped().name);
    join_requests.insert(join_requests.end(), claim.mapped().waiting.begin(), claim.mapped().waiting.end());
    for (const wire::JoinRequest& join_request : join_requests) {
      wire::PeerMessage message;
      if (is_own(join_request)) {
        Forwarded& sent =
            forwarded_.try_emplace(join_request.client(), Forwarded{join_request}).first->second;
        sent.claim_owner = owner;
        sent.last_sent = Clock::now();
        *message.mutable_join() = join_request;
        message_sender_.send(owner.address(), std::move(message));
      } else {
        message.set_misdirected(join_request.client());
        message_sender_.send(join_request.node().address(), std::move(message));
      }
    }
  }

  void reject_waiting(const std::string& key, const Failure& failure) {
    for (const wire::JoinRequest& join_request : take_waiting(key)) rendezvous_.reject(join_request, failure);
  }

  void withdraw(const wire::JoinRequest& join_request) {
    if (const auto claim = claims_.find(key_of(join_request)); claim != claims_.end())
      std::erase_if(claim->second.waiting,
                    [&](const auto& other) { return same_client(join_request, other); });
    rendezvous_.withdraw(join_request);
    release_idle_claims();
    if (!is_own(join_request)) return;
    if (const auto sent = forwarded_.extract(join_request.client()); sent && sent.mapped().claim_owner) {
      wire::PeerMessage message;
      *message.mutable_withdraw() = join_request;
      message_sender_.send(sent.mapped().claim_owner->address(), std::move(message));
    }
  }

  void on_claim_owner_lost(Forwarded& sent, const PeerEvent& event) {
    if (!sent.counted && event.incarnation != Incarnation{}) {
      // The daemon that has replaced the owner received the request, and will handle it.
      return sent.claim_owner->set_incarnation(static_cast<std::uint64_t>(event.incarnation));
    }
    const wire::Node claim_owner = *sent.claim_owner;
    sent.claim_owner.reset();
    // The claim may be that of a daemon that died before this rank came. If so, it goes with its lease.
    sent.needs_routing =
        !sent.counted && sent.last_sent - sent.since < session_.lease_time() + std::chrono::seconds(1);
    if (!sent.needs_routing) give_up(sent, claim_owner, event.cause);
  }

  /// Fails a forwarded request. It is also withdrawn, because the claim's owner may be alive and would
  /// otherwise refuse the rank when it joins again.
  void give_up(const Forwarded& sent, const wire::Node& claim_owner, const std::string& cause) {
    wire::PeerMessage message;
    *message.mutable_withdraw() = sent.join_request;
    message_sender_.send(claim_owner.address(), std::move(message));
    const Failure failure(Code::job_failed, "node ", claim_owner.name(), " (", claim_owner.address(),
                          "), which runs the job's rendezvous, ", cause);
    log::error(failure.what());
    rendezvous_.reject(sent.join_request, failure);
  }

  void release_idle_claims() {
    std::erase_if(claims_, [&](const auto& entry) {
      const auto& [key, claim] = entry;
      const bool idle = claim.waiting.empty() && !rendezvous_.has_pending_job(claim.uid, claim.name);
      if (idle) session_.release(key);
      return idle;
    });
  }

  /// Forgets forwarded requests once they are answered, and keeps an entry in etcd for each job that this
  /// daemon coordinates.
  void observe(const wire::PeerMessage& message) {
    if (message.has_rejection()) forwarded_.erase(message.rejection().client());
    for (const wire::Roster::RankEntry& entry : message.start().ranks()) {
      if (message.start().nodes(static_cast<int>(entry.node())).incarnation() == self_.incarnation())
        forwarded_.erase(entry.client());
    }
    const auto job_key = [&] { return entries::job_key(session_.prefix(), JobId{message.job()}); };
    if (message.has_formed()) session_.want(job_key(), entries::encode(message.formed()));
    if (message.has_finished() || message.has_failed()) session_.release(job_key());
  }

  MessageSender& message_sender_;
  wire::Node self_;
  Duration ack_timeout_;  // for the claim's owner to acknowledge a join request
  Rendezvous rendezvous_;
  std::map<std::string, Claim> claims_;           // by key
  std::map<std::uint64_t, Forwarded> forwarded_;  // by client
  EtcdSession session_;
};

}  // namespace

std::unique_ptr<Registry> make_etcd_registry(EventLoop& loop, MessageSender& message_sender,
                                             const Settings& settings, const wire::Node& self) {
  return std::make_unique<EtcdRegistry>(loop, message_sender, settings, self);
}

}  // namespace farheap::daemon
