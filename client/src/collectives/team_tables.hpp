// A team's table, and its copy for kernels.
#pragma once

#include <functional>
#include <mutex>
#include <optional>
#include <span>
#include <vector>

#include "client/src/collectives/team_layout.hpp"
#include "client/src/job/job_state.hpp"

namespace farheap::client {

/// Any thread may use it.
class TeamTables {
 public:
  /// The first team of a job is its world. The tables are usable after `set_workspace`.
  TeamTables(JobState& state, std::vector<int> ranks, impl::ScratchSizes sizes);
  void set_workspace(impl::Workspace* workspace) { table_.workspace = workspace; }

  const std::vector<int>& ranks() const { return ranks_; }
  /// Returns the team's rank for a rank of the job, or -1 if that rank is not in the team.
  int index_of(int rank) const;
  /// The table for host threads. Only `publish` changes it.
  const impl::TeamTable& host() const { return table_; }
  /// Returns the address of the table for kernels, which it uploads on first use. It binds a GPU if the rank
  /// has none.
  const impl::TeamTable* uploaded();
  /// Returns a copy of that table, to pass to a kernel by value.
  impl::TeamTable kernel_copy();

  /// Lets `change` set the pointers to new memory, and then tells running calls that the parts in `ready`
  /// exist.
  void publish(unsigned ready, const std::function<void(impl::TeamTable&)>& change);

 private:
  JobState& state_;
  std::vector<int> ranks_;
  TeamLayout layout_;
  impl::TeamTable table_{};
  std::mutex mutex_;  // for what follows, and for changes of `table_`
  Uploaded<impl::TeamTable> for_kernels_;
};

}  // namespace farheap::client
