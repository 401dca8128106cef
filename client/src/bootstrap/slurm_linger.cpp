#include "client/src/bootstrap/slurm_linger.hpp"

#include <mutex>
#include <set>

#include "client/src/base/backoff.hpp"
#include "client/src/base/process.hpp"
#include "common/environment.hpp"
#include "proto/daemon_connection.hpp"

namespace farheap::client {
namespace {

struct LingerState {
  std::uint64_t generation = process_generation();
  std::mutex mutex;
  std::set<std::string> sockets;
};

LingerState& linger_state() {
  static auto* const instance = new LingerState;  // outlives static destructors
  return *instance;
}

bool serves_only_others(const std::string& socket) try {
  const Descriptor descriptor = create_packet_socket();
  DaemonConnection connection(descriptor, socket);
  wire::Request request;
  request.mutable_status();
  connection.send(request);
  for (wire::Reply reply; !reply.has_done() && !reply.has_refused();) {
    reply = connection.receive().reply;
    if (reply.has_job_status() && reply.job_status().local_ranks().empty()) return true;
  }
  return false;
} catch (const Failure&) {
  return false;  // it has gone
}

/// It runs after the program's static destructors and exit handlers, which may leave a job.
[[gnu::destructor]] void await_other_nodes() {
  LingerState& state = linger_state();
  if (state.generation != process_generation()) return;
  const Hooks none;
  const Backoff backoff(none, Duration::max());
  const std::scoped_lock lock(state.mutex);
  for (const std::string& socket : state.sockets) {
    while (serves_only_others(socket)) backoff.pause();
  }
}

}  // namespace

void linger_at_exit_for(const std::string& socket) {
  if (!variable("SLURM_STEP_ID")) return;
  LingerState& state = linger_state();
  const std::scoped_lock lock(state.mutex);
  if (state.generation != process_generation()) {  // a forked child does not wait for its parent's daemons
    state.generation = process_generation();
    state.sockets.clear();
  }
  state.sockets.insert(socket);
}

}  // namespace farheap::client
