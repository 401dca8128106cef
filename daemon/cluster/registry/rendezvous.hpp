// The rendezvous of a job's ranks. It collects join requests until all ranks are there, sends the roster to
// the job's coordinator, and forgets the job. A running job does not need it.
#pragma once

#include <map>
#include <string>
#include <tuple>
#include <vector>

#include "common/failure.hpp"
#include "common/units.hpp"
#include "daemon/cluster/rpc/message_sender.hpp"

namespace farheap::daemon {

/// Returns whether both requests come from the same connection to the same daemon.
inline bool same_client(const wire::JoinRequest& one, const wire::JoinRequest& other) {
  return one.client() == other.client() && one.node().incarnation() == other.node().incarnation();
}

/// Holds the jobs that are still forming. A job is identified by its user, name, number and secret.
class Rendezvous {
 public:
  explicit Rendezvous(MessageSender& message_sender) : message_sender_(message_sender) {}

  /// Adds a rank, and forms the job if it was the last. An invalid request is rejected with a message to its
  /// node, and a repeated request is ignored.
  void join(const wire::JoinRequest& join_request);
  /// Fails the pending job that has this request, if there is one.
  void withdraw(const wire::JoinRequest& join_request);
  /// Tells the request's node that the request has failed.
  void reject(const wire::JoinRequest& join_request, const Failure& failure);
  /// Fails every pending job that has a rank on `node`.
  void fail_jobs_on(const wire::Node& node, std::string_view cause);
  /// Fails every pending job in which a rank's timeout has passed.
  void tick();

  /// Returns whether any job of this user and name is forming.
  bool has_pending_job(std::uint32_t uid, const std::string& name) const;
  /// Forgets the pending jobs of this user and name without failing them, and returns their requests.
  std::vector<wire::JoinRequest> take_requests(std::uint32_t uid, const std::string& name);
  /// Returns the nodes on which ranks are waiting.
  std::vector<wire::Node> nodes() const;

 private:
  using JobKey =
      std::tuple<std::uint32_t, std::string, std::uint32_t, std::string>;  // uid, name, number, secret
  struct PendingJob {
    std::map<std::uint32_t, wire::JoinRequest> ranks;
    std::map<std::string, std::size_t> ranks_on;  // by node
    Clock::time_point since = Clock::now();
    Clock::time_point deadline = Clock::time_point::max();
  };
  using Jobs = std::map<JobKey, PendingJob>;

  static JobKey key_of(const wire::JoinRequest& join_request);
  Failure describe_timeout(const PendingJob& job) const;
  void add_rank(const wire::JoinRequest& join_request);
  void form(Jobs::iterator job);
  Jobs::iterator fail_job(Jobs::iterator job, const Failure& failure);

  MessageSender& message_sender_;
  Jobs pending_jobs_;
};

}  // namespace farheap::daemon
