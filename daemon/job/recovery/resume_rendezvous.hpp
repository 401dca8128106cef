// Where the nodes of a paused job find each other again, whichever of its daemons have been replaced.
//
// Each attends on every tick until the job has a new roster. So nothing here needs to survive, and the daemon
// that hosts a reunion can restart like any other.
#pragma once

#include <deque>
#include <map>
#include <set>
#include <tuple>

#include "common/units.hpp"
#include "daemon/cluster/membership.hpp"

namespace farheap::daemon {

class ResumeRendezvous {
 public:
  ResumeRendezvous(MessageSender& message_sender, const Membership& membership, Duration heartbeat_limit)
      : message_sender_(message_sender), membership_(membership), heartbeat_limit_(heartbeat_limit) {}

  /// For this node's part in a job, which has the id `former` here.
  void attend(JobId former, wire::ResumeRequest attendance, bool spans_nodes);
  /// The job has failed, which daemons that come back before `until` should learn at once.
  void mourn(wire::ResumeRequest epitaph, Clock::time_point until);

  /// As the host.
  void admit(JobId former, const wire::ResumeRequest& attendance);
  void tick();

 private:
  using Key = std::tuple<std::uint32_t, std::uint64_t, std::uint32_t>;  // uid, pass, size

  struct Guest {
    std::string address;
    JobId former;
  };

  struct Reunion {
    std::map<std::uint32_t, wire::JoinRequest> ranks;
    std::map<std::uint64_t, Guest> guests;  // by incarnation
    std::set<std::uint32_t> lost;
    std::string failure;
    Clock::time_point last_attended;
  };

  static void seat(Reunion& reunion, JobId former, const wire::ResumeRequest& attendance);
  static std::vector<std::uint32_t> missing_from(const Reunion& reunion, std::uint32_t size);
  void form(const Reunion& reunion, const wire::Roster& job);
  void tell_guests(const Reunion& reunion, wire::PeerMessage message);

  MessageSender& message_sender_;
  const Membership& membership_;
  Duration heartbeat_limit_;
  std::deque<std::pair<wire::ResumeRequest, Clock::time_point>> epitaphs_;
  std::map<Key, Reunion> hosted_;
};

}  // namespace farheap::daemon
