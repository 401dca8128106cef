#include "client/src/abi/job_handle.hpp"

#include <mutex>
#include <utility>

farheap_job::farheap_job(farheap::client::Identity identity) : Job(std::move(identity)) {
  state.log_join();
  state.connection().on_heartbeat([this] { allocator.report_releases_if_idle(); });
}

/// The connection's thread calls into the other parts, so it must stop before they are destroyed.
farheap_job::~farheap_job() {
  state.close();
  teams.await_started_calls();
}

void farheap_job::leave() {
  if (state.has_left() && !state.is_inherited()) return;
  if (!state.is_inherited()) replacements.close();
  state.check();
  teams.await_started_calls();
  state.check();
  const std::scoped_lock lock(state.control_mutex());
  state.finish_gpu_work();
  teams.depart_from_all();
  operations.quiet();
  allocator.return_slabs();
  state.leave();
  waits.stop_notifier();
  state.log("left");
}
