// Forms separate jobs from some ranks of a job. They need no launcher and no unique id to meet.
#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <mutex>
#include <span>

#include "client/src/job/argument_checks.hpp"

namespace farheap::client {

/// Any thread may use it.
class Subjobs {
 public:
  Subjobs(JobState& state, const ArgumentChecks& checks) : state_(state), checks_(checks) {}

  /// Calls `join` until it has joined a job of `ranks`, in that order. `identity` starts as a copy of this
  /// job's. If this job fails meanwhile, the call fails too.
  void form(std::span<const int> ranks, Identity identity, const std::function<void(const Identity&)>& join);

 private:
  void check_ranks(std::span<const int> ranks) const;
  /// Returns how many jobs the ranks with this digest have formed.
  std::atomic<std::uint64_t>& count_of(std::uint64_t digest);

  JobState& state_;
  const ArgumentChecks& checks_;
  std::mutex mutex_;
  std::map<std::uint64_t, std::atomic<std::uint64_t>> counts_;
};

}  // namespace farheap::client
