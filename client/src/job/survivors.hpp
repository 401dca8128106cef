// Finds out which ranks of a job are still there, and forms a new job of them after a failure.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "client/src/job/job_state.hpp"

namespace farheap::client {

/// It asks the daemon on a connection of its own, so it also works after the job has failed.
class Survivors {
 public:
  /// Joins the job that the identity describes, and returns that job's tag.
  using Join = std::function<std::uint64_t(const Identity&)>;

  explicit Survivors(JobState& state) : state_(state) {}

  /// Returns the ranks that are connected to a daemon and have not left, in rising order.
  std::vector<int> list() const { return query().survivors; }
  /// Calls `join` until it has joined the survivors' new job, and returns their ranks in the old job. If this
  /// throws after `join` has succeeded, the caller must close the new job.
  std::vector<int> regroup(const Join& join) const;
  /// Whether every survivor is also in `successor`, under the same rank. It can take a second.
  bool have_all_joined(const Survivors& successor) const;
  /// Throws unless the job with this tag is the only successor of this job.
  void claim_succession(std::uint64_t successor_tag) const;

  /// Whether all other ranks have left and the GPU is idle, so that only this process's threads can signal.
  bool is_alone() const;
  /// Fails the job because the rank is alone. `goal` completes "while it waited ...".
  void fail_as_alone(const std::string& goal) const;

 private:
  struct QueryResult {
    std::vector<int> survivors;
    std::vector<std::uint32_t> regrouped;  ///< the ranks that are already in a successor of the job
    int left = 0;                          ///< how many ranks have left
  };

  QueryResult query() const;

  JobState& state_;
};

}  // namespace farheap::client
