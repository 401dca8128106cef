// Gathers the ranks of jobs until all are there. It then hands the roster to the job's home and forgets the
// job, so a running job does not need it.
#pragma once

#include <map>
#include <string>
#include <tuple>
#include <vector>

#include "common/failure.hpp"
#include "common/units.hpp"
#include "daemon/cluster/rpc/message_sender.hpp"

namespace farheap::daemon {

inline bool same_client(const wire::JoinRequest& one, const wire::JoinRequest& other) {
  return one.client() == other.client() && one.node().incarnation() == other.node().incarnation();
}

class Rendezvous {
 public:
  explicit Rendezvous(MessageSender& message_sender) : message_sender_(message_sender) {}

  void join(const wire::JoinRequest& join_request);
  void withdraw(const wire::JoinRequest& join_request);
  void reject(const wire::JoinRequest& join_request, const Failure& failure);
  /// Gives up on the jobs that have a rank there.
  void fail_jobs_on(const wire::Node& node, std::string_view cause);
  /// Gives up on jobs whose ranks have waited as long as they asked to.
  void tick();

  /// Whether any job of this user and name is forming.
  bool has_pending_job(std::uint32_t uid, const std::string& name) const;
  /// Forgets those jobs, and tells nobody.
  std::vector<wire::JoinRequest> take_requests(std::uint32_t uid, const std::string& name);
  /// Those on which ranks wait.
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
