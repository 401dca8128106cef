// Passes everything that reaches the daemon's event loop to the part that handles it: the clients' requests,
// the messages of daemons, and what the workers report.
#pragma once

#include <string>

#include "daemon/app/admin_service.hpp"
#include "daemon/app/job_admission.hpp"
#include "daemon/app/survivor_service.hpp"

namespace farheap::daemon {

class RegionService;

class Router {
 public:
  /// All of them outlive the last call of the router.
  struct Targets {
    Membership& membership;
    Statistics& statistics;
    RegionService& regions;
    ResumeRendezvous& rendezvous;
    JobTable& table;
    ClusterQueries& queries;
    JobAdmission& admission;
    AdminService& admin;
    SurvivorService& survivors;
    IdleTimer& idle_timer;
  };

  explicit Router(const Targets& targets) : to_(targets) {}

  /// Throws to refuse the request, as it does with a request that this release does not know.
  void on_request(ClientId client, uid_t uid, const wire::Request& request, ReceivedFd& received_fd) const;
  /// Releases everything that the client had.
  void on_client_closed(ClientId client) const;

  /// The message may come from this daemon itself. One that no part knows is ignored.
  void on_message(const std::string& sender, const wire::PeerMessage& message) const;
  /// Passes the event to every part that depends on other daemons.
  void on_peer_event(const PeerEvent& event) const;

  /// A worker has dropped the job or the session with this id, which therefore fails.
  void on_worker_failure(JobId id, const std::string& reason, Cause cause, const wire::Blame& blame) const;
  /// A link has broken while the job or the session with this id was idle. A job pauses, and a session fails.
  void on_link_broken(JobId id, const std::string& reason) const;

 private:
  Targets to_;
};

}  // namespace farheap::daemon
