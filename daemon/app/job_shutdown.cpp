#include "daemon/app/job_shutdown.hpp"

#include <algorithm>
#include <cstddef>

namespace farheap::daemon {

bool JobShutdown::suspend_jobs() {
  mode_ = Mode::restarting;
  for (const auto& [id, job] : table_.jobs()) job->pause().suspend();
  return !table_.jobs().empty();
}

bool JobShutdown::have_ranks_read_notice() const {
  return std::ranges::all_of(table_.jobs(), [](const auto& entry) {
    const LocalJob& job = *entry.second;
    return job.state().is_over() || job.pause().have_ranks_read_notice();
  });
}

bool JobShutdown::are_jobs_drained() const {
  return std::ranges::all_of(table_.jobs(), [](const auto& entry) {
    const LocalJob& job = *entry.second;
    return job.state().is_over() || job.pause().is_drained();
  });
}

bool JobShutdown::fail_jobs(bool is_restart) {
  mode_ = is_restart ? Mode::restarting : Mode::exiting;
  if (!is_restart) node_.clients.stop_accepting_clients();
  const std::size_t before = table_.jobs().size();
  for (const auto& [id, job] : table_.jobs()) {
    if (is_restart && job->pause().is_drained()) continue;
    job->fail(cat("the daemon of node ", node_.self.name(), " was stopped",
                  is_restart ? ", and what was under way did not complete" : ""));
  }
  table_.drop_ended();
  return table_.jobs().size() < before;
}

void JobShutdown::start_job(LocalJob& job) const {
  if (mode_ == Mode::exiting) job.fail(cat("the daemon of node ", node_.self.name(), " was stopped"));
  if (!job.state().is_over()) job.start();
  if (!job.state().is_over() && mode_ == Mode::restarting) job.pause().suspend();
}

}  // namespace farheap::daemon
