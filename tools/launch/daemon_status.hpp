// Asks a daemon about itself, its machine and its jobs.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "common/failure.hpp"
#include "proto/attach.pb.h"

namespace farheap::cli {

/// A daemon's report on itself, its cluster and its jobs.
struct Status {
  wire::DaemonStatus daemon;
  std::vector<wire::NodeStatus> nodes;
  std::vector<wire::JobStatus> jobs;  ///< Only the caller's jobs, unless the caller is root.
};

/// The placement and traffic of a job and of each of its ranks.
struct Explanation {
  wire::JobReport job;
  std::vector<wire::RankReport> ranks;  ///< Sorted by rank.
};

/// How far each rank of a job has come in its barriers and allocations.
struct JobProgress {
  wire::JobReport job;
  std::vector<wire::RankProgress> ranks;  ///< Sorted by rank.
};

/// Sends a request that has exactly one reply, and returns that reply even if it is a refusal.
wire::Reply ask_once(const std::string& socket, const wire::Request& request);

/// Returns the sockets to try if the user has given none, the likeliest first. That is the socket of a
/// persistent daemon if there is one, or else those of the user's auto-started daemons, or else the system's
/// socket.
std::vector<std::string> find_daemons();

/// No daemon listens at the socket, or it does not answer. The code is `unavailable`.
class NoDaemon : public Failure {
 public:
  explicit NoDaemon(const Failure& cause) : Failure(cause) {}
};

/// It is called every few milliseconds until the daemon has answered, and can throw to end the wait.
using InterruptCheck = std::function<void()>;

/// Sends one request, and calls `take` for each reply before `done`. Throws if the daemon refuses the
/// request.
void ask(const std::string& socket, const wire::Request& request,
         const std::function<void(const wire::Reply&)>& take, const InterruptCheck& check_interrupt = {});

/// Returns the status of the daemon at `socket`. Throws `NoDaemon` if none answers, as do the calls below.
Status fetch_status(const std::string& socket, const InterruptCheck& check_interrupt = {});
/// Returns the machine's GPUs, NICs and NUMA nodes as the daemon uses them.
wire::Topology fetch_topology(const std::string& socket, const InterruptCheck& check_interrupt = {});
/// Reports on the caller's running job of that name, or else on the last such job that has ended.
Explanation fetch_explanation(const std::string& socket, const std::string& job);
/// Reports on the job whose `JobStatus` has this serial number. Throws `job_failed` if it has ended.
JobProgress fetch_progress(const std::string& socket, std::uint64_t serial);
/// Has the daemon contact every node of its cluster. Returns a message for each node that did not answer.
std::vector<std::string> ping_nodes(const std::string& socket);

/// Returns the user's name, or the number if this machine has no name for it.
std::string user_name(uid_t uid);

}  // namespace farheap::cli
