// The embedded registry, which lists a node for as long as it hears from it.
#include "daemon/cluster/registry/registry.hpp"

#include <optional>

#include "daemon/base/running_clock.hpp"
#include "daemon/cluster/registry/gathering.hpp"
#include "daemon/cluster/registry/member_list.hpp"
#include "daemon/cluster/registry/successors.hpp"
#include "proto/problem.hpp"

namespace farheap::daemon {
namespace {

class EmbeddedRegistry final : public Registry {
 public:
  EmbeddedRegistry(Courier& courier, Duration heartbeat_limit)
      : courier_(courier), heartbeat_limit_(heartbeat_limit), gathering_(courier) {}

  bool handle(const wire::Note& note) override {
    if (note.has_announce()) answer(note.announce());
    if (note.has_enrol()) enrol(note.enrol());
    if (note.has_withdraw()) gathering_.withdraw(note.withdraw());
    if (note.has_claim_succession()) judge(note.claim_succession());
    return note.has_announce() || note.has_enrol() || note.has_withdraw() || note.has_claim_succession();
  }

  void tick() override {
    const RunningClock::TimePoint now = RunningClock::now();
    if (!started_) started_ = now;
    for (auto member = heard_.begin(); member != heard_.end();) {
      const auto [name, heard] = *member++;
      if (now - heard > heartbeat_limit_)
        expel(name, cat("has been silent for ", format_duration(heartbeat_limit_)));
    }
    gathering_.tick();
    successors_.tick();
  }

 private:
  void answer(const wire::Announce& announcement) {
    const std::optional<Failure> refusal = admit(announcement.node());
    wire::Note note;
    *note.mutable_members() = members_.since(announcement.known_edition());
    if (refusal) *note.mutable_members()->mutable_problem() = to_problem(*refusal);
    courier_.send(announcement.node().address(), std::move(note));
  }

  void enrol(const wire::Enrolment& enrolment) {
    if (const std::optional<Failure> refusal = admit(enrolment.node()))
      return gathering_.reject(enrolment, *refusal);
    gathering_.enrol(enrolment);
  }

  /// The registry before this one may have recorded a successor of a job that is older than this one. The
  /// nodes of that successor say so again within the heartbeat limit.
  void judge(wire::Succession claim) {
    const Duration age = started_ ? RunningClock::now() - *started_ : Duration();
    const bool may_be_unaware =
        age < heartbeat_limit_ && claim.age_ns() > static_cast<std::uint64_t>(age.count());
    if (may_be_unaware && successors_.find(claim) == 0) {
      *claim.mutable_problem() = to_problem(Failure(Code::timed_out, "the registry has only just started"));
    } else {
      claim.set_successor(successors_.record(claim));
    }
    if (claim.client() == 0) return;
    wire::Note note;
    *note.mutable_succession() = claim;
    courier_.send(claim.asker(), std::move(note));
  }

  /// Returns why not, if it cannot.
  std::optional<Failure> admit(const wire::Node& node) {
    const auto holder = members_.nodes().find(node.name());
    if (holder != members_.nodes().end() && holder->second.incarnation() != node.incarnation()) {
      if (holder->second.address() != node.address()) return name_clash(holder->second, node);
      expel(node.name(), "has restarted");
    }
    if (heard_.insert_or_assign(node.name(), RunningClock::now()).second) {
      members_.put(node);
      if (!node.address().empty())
        log::info("node ", node.name(), " (", node.address(), ") is in the cluster");
    }
    return std::nullopt;
  }

  void expel(const std::string& name, std::string_view cause) {
    const wire::Node& node = members_.nodes().at(name);
    log::warning("node ", name, " (", node.address(), ") ", cause);
    gathering_.lose(node, cause);
    members_.erase(name);
    heard_.erase(name);
  }

  Courier& courier_;
  Duration heartbeat_limit_;
  MemberList members_;
  std::map<std::string, RunningClock::TimePoint> heard_;  // for each member, by name
  Gathering gathering_;
  Successors successors_;
  std::optional<RunningClock::TimePoint> started_;  // its first tick
};

}  // namespace

std::unique_ptr<Registry> Registry::embedded(Courier& courier, Duration heartbeat_limit) {
  return std::make_unique<EmbeddedRegistry>(courier, heartbeat_limit);
}

}  // namespace farheap::daemon
