// Where the nodes of a paused job find each other again, whichever of their daemons have been replaced. The
// cluster's leader hosts the rendezvous, and makes the job's new roster once all its nodes have asked.
//
// Each node repeats its request on every tick until the job has a new roster. So nothing here needs to
// survive, and the daemon that hosts a rendezvous can restart like any other.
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

  /// Sends this node's request to the host. `previous_id` is the id that the job has on this node. A job on
  /// one node is hosted by that node, and so needs no other.
  void send_request(JobId previous_id, wire::ResumeRequest request, bool spans_nodes);
  /// Tells the host that the job has failed, and repeats that until `until`. A daemon that asks for a roster
  /// in that time learns of the failure at once.
  void announce_failure(wire::ResumeRequest notice, Clock::time_point until);

  /// Takes a node's request as the host. If that completes the job, the new roster goes to its first node. If
  /// the job has failed, its nodes are told so.
  void handle_request(JobId previous_id, const wire::ResumeRequest& request);
  /// Repeats the failure notices, forgets the jobs whose nodes have stopped asking, and tells the nodes of
  /// the others which ranks are missing.
  void tick();

 private:
  using Key = std::tuple<std::uint32_t, std::uint64_t, std::uint32_t>;  // uid, token, size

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
