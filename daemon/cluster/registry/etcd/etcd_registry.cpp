// The registry over etcd. Each daemon has one, which takes its own node's enrolments to where they are
// gathered.
//
// The first daemon to see a rank claims the job's name in etcd and gathers the ranks; the others find its
// claim and forward theirs. It releases the claim when no job of that name is forming. An enrolment can
// therefore arrive where there is no claim any more, and is then treated like a first one: that daemon claims
// the name again, or learns that another has and sends the enrolment back. etcd sees neither enrolments nor
// secrets.
#include "daemon/cluster/registry/etcd/entries.hpp"
#include "daemon/cluster/registry/etcd/session.hpp"
#include "daemon/cluster/registry/gathering.hpp"
#include "daemon/cluster/registry/registry.hpp"
#include "daemon/cluster/registry/successors.hpp"
#include "proto/problem.hpp"

namespace farheap::daemon {
namespace {

class EtcdRegistry final : public Registry {
 public:
  EtcdRegistry(EventLoop& loop, Courier& courier, const Settings& settings, const wire::Node& self)
      : courier_(courier),
        self_(self),
        patience_(3 * settings.heartbeat_limit),
        gathering_(courier),
        session_(loop, settings, self,
                 {.on_won = [this](const std::string& key) { gather(key); },
                  .on_lost = [this](const std::string& key, const wire::Node& owner) { yield(key, owner); },
                  .on_unreadable = [this](const std::string& key,
                                          const Failure& failure) { refuse(key, failure); },
                  .on_setback =
                      [this](const Failure& failure) {
                        for (const auto& [key, claim] : claims_) refuse(key, failure);
                      }}) {}

  bool handle(const wire::Note& note) override {
    switch (note.kind_case()) {
      case wire::Note::kAnnounce:
        answer(note.announce());
        return true;
      case wire::Note::kEnrol:
        place(note.enrol());
        return true;
      case wire::Note::kWithdraw:
        withdraw(note.withdraw());
        return true;
      case wire::Note::kClaimSuccession:
        judge(note.claim_succession());
        return true;
      case wire::Note::kCounted:
        if (const auto sent = forwarded_.find(note.counted()); sent != forwarded_.end())
          sent->second.counted = true;
        return true;
      case wire::Note::kMisdirected:
        place_again(note.misdirected());
        return true;
      default:
        overhear(note);
        return false;
    }
  }

  void hear(const PeerNews& news) override {
    for (const wire::Node& node : gathering_.nodes()) {
      if (news.ends(node)) gathering_.lose(node, news.cause);
    }
    for (auto& [client, sent] : forwarded_) {
      if (sent.gatherer && news.ends(*sent.gatherer)) lose_gatherer(sent, news);
    }
  }

  void tick() override {
    session_.tick();
    gathering_.tick();
    release_idle_claims();

    // A note that says nothing still has to be answered, so each side learns if the other dies.
    std::set<std::string> depended_on;
    for (const wire::Node& node : gathering_.nodes()) depended_on.insert(node.address());
    for (auto next = forwarded_.begin(); next != forwarded_.end();) {
      auto& [client, sent] = *next++;
      if (sent.gatherer && !sent.counted && Clock::now() - sent.last_sent > patience_) {
        give_up(sent, *std::exchange(sent.gatherer, std::nullopt),
                cat("takes calls but has not called back; check that it can reach ", self_.address()));
      }
      if (sent.gatherer) depended_on.insert(sent.gatherer->address());
      if (sent.stranded) place_again(client);
    }
    for (const std::string& address : depended_on) courier_.send(address, {});
  }

 private:
  /// On one user's job name, whether won yet or not.
  struct Claim {
    std::uint32_t uid;
    std::string name;
    std::vector<wire::Enrolment> waiting;  // for etcd's answer
  };

  /// An enrolment of this node's that has been sent to another.
  struct Forwarded {
    wire::Enrolment enrolment;
    Clock::time_point since = Clock::now();
    std::optional<wire::Node> gatherer = {};
    Clock::time_point last_sent = {};
    bool counted = false;
    bool stranded = false;  // its gatherer never answered, so it is to be placed again
  };

  bool is_own(const wire::Enrolment& enrolment) const {
    return enrolment.node().incarnation() == self_.incarnation();
  }

  std::string key_of(const wire::Enrolment& enrolment) const {
    return entries::claim_key(session_.prefix(), enrolment.uid(), enrolment.join().name());
  }

  void answer(const wire::Announce& announcement) {
    wire::Note note;
    wire::Members& members = *note.mutable_members();
    if (announcement.node().incarnation() == self_.incarnation()) {
      members = session_.members().since(announcement.known_edition());
      if (session_.problem()) *members.mutable_problem() = to_problem(*session_.problem());
    } else {
      *members.mutable_problem() =
          to_problem(Failure(Code::invalid_argument, "the daemon at ", self_.address(),
                             " uses etcd; give every node the same --registry"));
    }
    courier_.send(announcement.node().address(), std::move(note));
  }

  void judge(const wire::Succession& claim) {
    wire::Note note;
    *note.mutable_succession() = claim;
    const std::string key = entries::successor_key(session_.prefix(), claim.uid(), claim.failed());
    const auto on_stored = [this, key, note](const std::string& value) mutable {
      note.mutable_succession()->set_successor(entries::successor_in(key, value));
      courier_.send(self_.address(), note);
    };
    const auto on_failure = [this, note](const Failure& failure) mutable {
      *note.mutable_succession()->mutable_problem() = to_problem(failure);
      courier_.send(self_.address(), note);
    };
    const auto lifetime = std::chrono::ceil<std::chrono::seconds>(Successors::kLongestKept);
    session_.store_once({key, entries::encode(self_, claim.successor()), lifetime, on_stored, on_failure});
  }

  void place(const wire::Enrolment& enrolment) {
    const std::string key = key_of(enrolment);
    Claim& claim = claims_.try_emplace(key, Claim{enrolment.uid(), enrolment.join().name()}).first->second;
    claim.waiting.push_back(enrolment);
    session_.holds(key) ? gather(key) : session_.want(key, entries::encode(self_));
  }

  void place_again(std::uint64_t client) {
    const auto found = forwarded_.find(client);
    if (found == forwarded_.end()) return;
    Forwarded& sent = found->second = {found->second.enrolment, found->second.since};
    wire::Enrolment enrolment = sent.enrolment;
    const std::uint64_t timeout = enrolment.join().timeout_ns();
    const auto waited = static_cast<std::uint64_t>(Duration(Clock::now() - sent.since).count());
    enrolment.mutable_join()->set_timeout_ns(timeout - std::min(timeout, waited));
    place(enrolment);
  }

  std::vector<wire::Enrolment> take_waiting(const std::string& key) {
    const auto claim = claims_.find(key);
    return claim == claims_.end() ? std::vector<wire::Enrolment>() : std::exchange(claim->second.waiting, {});
  }

  void gather(const std::string& key) {
    for (const wire::Enrolment& enrolment : take_waiting(key)) {
      wire::Note note;
      note.set_counted(enrolment.client());
      if (!is_own(enrolment)) courier_.send(enrolment.node().address(), std::move(note));
      gathering_.enrol(enrolment);
    }
    release_idle_claims();
  }

  /// Ranks have been gathered here already if the claim went with a lease, and another daemon was quicker.
  void yield(const std::string& key, const wire::Node& owner) {
    const auto claim = claims_.extract(key);
    if (!claim) return;
    std::vector<wire::Enrolment> enrolments = gathering_.surrender(claim.mapped().uid, claim.mapped().name);
    enrolments.insert(enrolments.end(), claim.mapped().waiting.begin(), claim.mapped().waiting.end());
    for (const wire::Enrolment& enrolment : enrolments) {
      wire::Note note;
      if (is_own(enrolment)) {
        Forwarded& sent = forwarded_.try_emplace(enrolment.client(), Forwarded{enrolment}).first->second;
        sent.gatherer = owner;
        sent.last_sent = Clock::now();
        *note.mutable_enrol() = enrolment;
        courier_.send(owner.address(), std::move(note));
      } else {
        note.set_misdirected(enrolment.client());
        courier_.send(enrolment.node().address(), std::move(note));
      }
    }
  }

  void refuse(const std::string& key, const Failure& failure) {
    for (const wire::Enrolment& enrolment : take_waiting(key)) gathering_.reject(enrolment, failure);
  }

  void withdraw(const wire::Enrolment& enrolment) {
    if (const auto claim = claims_.find(key_of(enrolment)); claim != claims_.end())
      std::erase_if(claim->second.waiting, [&](const auto& other) { return same_client(enrolment, other); });
    gathering_.withdraw(enrolment);
    release_idle_claims();
    if (!is_own(enrolment)) return;
    if (const auto sent = forwarded_.extract(enrolment.client()); sent && sent.mapped().gatherer) {
      wire::Note note;
      *note.mutable_withdraw() = enrolment;
      courier_.send(sent.mapped().gatherer->address(), std::move(note));
    }
  }

  void lose_gatherer(Forwarded& sent, const PeerNews& news) {
    if (!sent.counted &&
        news.incarnation != Incarnation{}) {  // its successor has the enrolment, and will see to it
      return sent.gatherer->set_incarnation(static_cast<std::uint64_t>(news.incarnation));
    }
    const wire::Node gatherer = *std::exchange(sent.gatherer, std::nullopt);
    // The claim may be that of a daemon that died before this rank came. If so, it goes with its lease.
    sent.stranded =
        !sent.counted && sent.last_sent - sent.since < session_.lease_time() + std::chrono::seconds(1);
    if (!sent.stranded) give_up(sent, gatherer, news.cause);
  }

  /// The gatherer may be alive and have the enrolment, which would then keep the rank from joining again.
  void give_up(const Forwarded& sent, const wire::Node& gatherer, const std::string& cause) {
    wire::Note note;
    *note.mutable_withdraw() = sent.enrolment;
    courier_.send(gatherer.address(), std::move(note));
    const Failure failure(Code::job_failed, "node ", gatherer.name(), " (", gatherer.address(),
                          "), which gathers the job's ranks, ", cause);
    log::error(failure.what());
    gathering_.reject(sent.enrolment, failure);
  }

  void release_idle_claims() {
    std::erase_if(claims_, [&](const auto& entry) {
      const auto& [key, claim] = entry;
      const bool idle = claim.waiting.empty() && !gathering_.gathers(claim.uid, claim.name);
      if (idle) session_.release(key);
      return idle;
    });
  }

  /// Follows the end of each enrolment, and keeps an entry for each job whose home is here.
  void overhear(const wire::Note& note) {
    if (note.has_rejection()) forwarded_.erase(note.rejection().client());
    for (const wire::Roster::Seat& seat : note.start().seats()) {
      if (note.start().nodes(static_cast<int>(seat.node())).incarnation() == self_.incarnation())
        forwarded_.erase(seat.client());
    }
    const auto job_key = [&] { return entries::job_key(session_.prefix(), JobId{note.job()}); };
    if (note.has_formed()) session_.want(job_key(), entries::encode(note.formed()));
    if (note.has_finished() || note.has_failed()) session_.release(job_key());
  }

  Courier& courier_;
  wire::Node self_;
  Duration patience_;  // for a gatherer to count an enrolment
  Gathering gathering_;
  std::map<std::string, Claim> claims_;           // by key
  std::map<std::uint64_t, Forwarded> forwarded_;  // by client
  EtcdSession session_;
};

}  // namespace

std::unique_ptr<Registry> Registry::in_etcd(EventLoop& loop, Courier& courier, const Settings& settings,
                                            const wire::Node& self) {
  return std::make_unique<EtcdRegistry>(loop, courier, settings, self);
}

}  // namespace farheap::daemon
