// Asks a daemon about itself, its machine and its jobs.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "common/failure.hpp"
#include "proto/attach.pb.h"

namespace farheap::cli {

struct Status {
  wire::DaemonStatus daemon;
  std::vector<wire::NodeStatus> nodes;
  std::vector<wire::JobStatus> jobs;  ///< the caller's own; root sees all
};

struct Explanation {
  wire::JobReport job;
  std::vector<wire::RankReport> ranks;  ///< in order
};

struct JobProgress {
  wire::JobReport job;
  std::vector<wire::RankProgress> ranks;  ///< in order
};

/// For a request that has one reply, which may be a refusal.
wire::Reply ask_once(const std::string& socket, const wire::Request& request);

/// Where to ask when no socket is given, the likeliest first: a daemon that is named or stands, and else the
/// user's own daemons. If there is none, it is the system's socket.
std::vector<std::string> find_daemons();

/// None is at the socket, or it is silent. The code is `unavailable`.
class NoDaemon : public Failure {
 public:
  explicit NoDaemon(const Failure& cause) : Failure(cause) {}
};

/// Is called every few milliseconds until the daemon has answered, and may throw.
using InterruptCheck = std::function<void()>;

/// Sends one request, and gives `take` each reply before `done`.
void ask(const std::string& socket, const wire::Request& request,
         const std::function<void(const wire::Reply&)>& take, const InterruptCheck& check_interrupt = {});

Status fetch_status(const std::string& socket, const InterruptCheck& check_interrupt = {});
wire::Topology fetch_topology(const std::string& socket, const InterruptCheck& check_interrupt = {});
/// Of the caller's running job of that name, or else of the last that has ended.
Explanation fetch_explanation(const std::string& socket, const std::string& job);
JobProgress fetch_progress(const std::string& socket, std::uint64_t serial);
/// Has the daemon call every node of its cluster. Returns a line for each that did not answer.
std::vector<std::string> ping_nodes(const std::string& socket);

/// The number, if this machine has no name for it.
std::string user_name(uid_t uid);

}  // namespace farheap::cli
