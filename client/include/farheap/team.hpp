/// @file
/// Teams: ordered subsets of a job's ranks, with their own collectives and allocations.
#pragma once

#include <memory>
#include <utility>
#include <vector>

#include "farheap/array.hpp"
#include "farheap/collectives.hpp"
#include "farheap/error.hpp"

namespace farheap {

/// A collective, a send or a receive that `Team::start` has started. Destroying the request cancels nothing.
class CollectiveRequest {
 public:
  /// Returns whether the call has ended, without waiting. It throws as `wait` does.
  bool test() const { return wait(std::chrono::nanoseconds::zero()); }
  /// Waits until the call has ended, and throws what `Team::run` would have.
  void wait() const { impl::check(farheap_collective_wait(request_.get(), FARHEAP_FOREVER)); }
  /// Like `wait`, but it returns false if `timeout` passes first.
  bool wait(std::chrono::nanoseconds timeout) const {
    return impl::in_time(farheap_collective_wait(request_.get(), impl::nanoseconds_of(timeout)));
  }

 private:
  friend class Team;
  CollectiveRequest(std::shared_ptr<farheap_job> job, farheap_collective_request* request)
      : job_(std::move(job)), request_(request, farheap_collective_release) {}

  std::shared_ptr<farheap_job> job_;
  std::shared_ptr<farheap_collective_request> request_;
};

/// An ordered subset of a job's ranks. Copies refer to the same team, which is released when the last copy is
/// destroyed.
class Team {
 public:
  /// Makes an object that refers to no team.
  Team() = default;

  /// Returns false if the object refers to no team, as on a rank that a split left out.
  explicit operator bool() const noexcept { return handle() != nullptr; }
  /// Returns this process's rank in the team, or -1 if there is no team.
  int rank() const noexcept { return farheap_team_rank(handle()); }
  /// Returns the number of ranks in the team, or -1 if there is no team.
  int size() const noexcept { return farheap_team_size(handle()); }
  /// Returns the rank in `other` of the process that has `rank` in this team, or -1 if it is not in both.
  int translate(int rank, const Team& other) const noexcept {
    return farheap_team_translate(handle(), rank, other.handle());
  }
  /// Returns the job's rank for a rank of this team, or -1 if the team has no such rank.
  int job_rank(int rank) const noexcept {
    return farheap_team_translate(handle(), rank, farheap_world(job_.get()));
  }

  /// Makes a team of the `size` ranks `start`, `start + stride` and so on, which are ranks of this team.
  /// Every rank of this team must call it.
  Team split(int start, int stride, int size) const {
    farheap_team* team = nullptr;
    impl::check(farheap_split_strided(handle(), start, stride, size, &team));
    return {job_, team};
  }
  /// Arranges the ranks in rows of `width`, and returns the teams of this rank's row and column. Every rank
  /// of this team must call it.
  std::pair<Team, Team> split_2d(int width) const {
    farheap_team* row = nullptr;
    farheap_team* column = nullptr;
    impl::check(farheap_split_2d(handle(), width, &row, &column));
    return {Team(job_, row), Team(job_, column)};
  }
  /// Returns a team of this team's ranks on the caller's node. Every rank of this team must call it.
  Team split_by_node() const {
    farheap_team* team = nullptr;
    impl::check(farheap_split_by_node(handle(), &team));
    return {job_, team};
  }
  /// Splits like `split_by_node`, and then further, so that all ranks of a team map each other's GPU memory.
  /// A rank binds its GPU, unless it is alone on its node.
  Team split_by_gpu_access() const {
    farheap_team* team = nullptr;
    impl::check(farheap_split_by_gpu_access(handle(), &team));
    return {job_, team};
  }

  /// Allocates `count` zeroed elements on every rank of the team, all of which must call it. Operations on
  /// the memory still take ranks of the job.
  template <class T>
  Array<T> allocate(std::size_t count, Memory memory, std::size_t alignment = alignof(T)) const {
    void* data = nullptr;
    impl::check(farheap_team_allocate(handle(), static_cast<farheap_memory>(memory), impl::bytes_of<T>(count),
                                      alignment, &data));
    return Array<T>(job_, static_cast<T*>(data), count);
  }
  /// Allocates `count` counters on every rank of the team, all of which must call it.
  Counter counter(Memory memory, std::size_t count = 1) const {
    return Counter(allocate<farheap_counter>(count, memory));
  }

  /// Runs a collective from farheap/collectives.hpp on the calling thread. If the ranks make different calls,
  /// all throw and the team remains usable.
  void run(const farheap_collective& collective) const { impl::check(farheap_run(handle(), &collective)); }
  /// Queues a collective on `stream`, which is a `cudaStream_t`. If the ranks make different calls, the job
  /// fails.
  void run(const farheap_collective& collective, void* stream) const {
    impl::check(farheap_stream_run(handle(), &collective, stream));
  }
  /// Starts a collective on a thread of the library. Leave its buffers alone until the request is complete.
  CollectiveRequest start(const farheap_collective& collective) const {
    farheap_collective_request* request = nullptr;
    impl::check(farheap_start(handle(), &collective, &request));
    return {job_, request};
  }
  /// Runs sends and receives at the same time, so that ranks which send to each other do not wait for ever.
  void run_group(const std::vector<farheap_collective>& calls) const {
    impl::check(farheap_run_group(handle(), calls.data(), calls.size()));
  }
  /// Queues such a group on `stream`.
  void run_group(const std::vector<farheap_collective>& calls, void* stream) const {
    impl::check(farheap_stream_run_group(handle(), calls.data(), calls.size(), stream));
  }
  /// Allocates the team's scratch now, instead of at its first long call. Every rank of the team must call
  /// it.
  void reserve_scratch(Memory memory) const {
    impl::check(farheap_team_reserve_scratch(handle(), static_cast<farheap_memory>(memory)));
  }
  /// Returns the last step that every rank has completed, and the first rank that is at that step. Every rank
  /// must call it with its count of completed steps, or with FARHEAP_NO_STEP if it has no state yet.
  std::pair<std::uint64_t, int> agree_on_step(std::uint64_t step) const {
    std::pair<std::uint64_t, int> agreed;
    impl::check(farheap_agree_on_step(handle(), step, &agreed.first, &agreed.second));
    return agreed;
  }
  /// Returns the handle that kernels need. Pass it by value to a parameter of type `farheap::DeviceTeam`. It
  /// is valid until the team is released, and in kernels that were launched before that.
  DeviceTeamHandle device() const {
    DeviceTeamHandle device{};
    impl::check(farheap_team_device_handle(handle(), FARHEAP_LAYOUT, &device));
    return device;
  }

  /// Returns the handle for the C interface. This object still owns it.
  farheap_team* handle() const noexcept { return team_.get(); }

 private:
  friend class Job;
  Team(const std::shared_ptr<farheap_job>& job, farheap_team* team)
      : job_(job), team_(team, [job](farheap_team* last) { farheap_team_release(last); }) {}

  std::shared_ptr<farheap_job> job_;
  std::shared_ptr<farheap_team> team_;
};

}  // namespace farheap
