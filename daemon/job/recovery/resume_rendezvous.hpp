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

  /// For this node's part in a job, which has the id `previous_id` here.
  void send_request(JobId previous_id, wire::ResumeRequest request, bool spans_nodes);
  /// The job has failed, which daemons that come back before `until` should learn at once.
  void announce_failure(wire::ResumeRequest notice, Clock::time_point until);

  /// As the host.
  void handle_request(JobId previous_id, const wire::ResumeRequest& request);
  void tick();

 private:
  using Key = std::tuple<std::uint32_t, std::uint64_t, std::uint32_t>;  // uid, pass, size

  struct Participant {
    std::string address;
    JobId previous_id;
  };

  struct PausedJob {
    std::map<std::uint32_t, wire::JoinRequest> ranks;
    std::map<std::uint64_t, Participant> participants;  // by incarnation
    std::set<std::uint32_t> lost;
    std::string failure;
    Clock::time_point last_request;
  };

  static void add_participant(PausedJob& paused, JobId previous_id, const wire::ResumeRequest& request);
  static std::vector<std::uint32_t> missing_from(const PausedJob& paused, std::uint32_t size);
  void form(const PausedJob& paused, const wire::Roster& job);
  void send_to_participants(const PausedJob& paused, wire::PeerMessage message);

  MessageSender& message_sender_;
  const Membership& membership_;
  Duration heartbeat_limit_;
  std::deque<std::pair<wire::ResumeRequest, Clock::time_point>> failure_notices_;
  std::map<Key, PausedJob> hosted_;
};

}  // namespace farheap::daemon
