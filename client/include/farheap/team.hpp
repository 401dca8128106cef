// An ordered subset of a job's ranks, with collectives and allocations of its own.
#pragma once

#include <memory>
#include <utility>

#include "farheap/array.hpp"
#include "farheap/collectives.hpp"
#include "farheap/error.hpp"

namespace farheap {

/// Copies share one team. It is false on a rank that a split left out.
class Team {
 public:
  Team() = default;

  explicit operator bool() const noexcept { return handle() != nullptr; }
  int rank() const noexcept { return farheap_team_rank(handle()); }
  int size() const noexcept { return farheap_team_size(handle()); }
  /// The rank in `other` of one of this team's, or -1 if it has none there.
  int translate(int rank, const Team& other) const noexcept {
    return farheap_team_translate(handle(), rank, other.handle());
  }
  int job_rank(int rank) const noexcept {
    return farheap_team_translate(handle(), rank, farheap_world(job_.get()));
  }

  // Splits are collective, and count in this team's ranks.
  Team split(int start, int stride, int size) const {
    farheap_team* team = nullptr;
    impl::check(farheap_split_strided(handle(), start, stride, size, &team));
    return {job_, team};
  }
  /// This rank's row and column, when the ranks are laid out in rows of `width`.
  std::pair<Team, Team> split_2d(int width) const {
    farheap_team* row = nullptr;
    farheap_team* column = nullptr;
    impl::check(farheap_split_2d(handle(), width, &row, &column));
    return {Team(job_, row), Team(job_, column)};
  }
  /// The ranks on this rank's node.
  Team split_by_node() const {
    farheap_team* team = nullptr;
    impl::check(farheap_split_by_node(handle(), &team));
    return {job_, team};
  }

  template <class T>
  Array<T> allocate(std::size_t count, Memory memory, std::size_t alignment = alignof(T)) const {
    void* data = nullptr;
    impl::check(farheap_team_allocate(handle(), static_cast<farheap_memory>(memory), impl::bytes_of<T>(count),
                                      alignment, &data));
    return Array<T>(job_, static_cast<T*>(data), count);
  }
  Counter counter(Memory memory, std::size_t count = 1) const {
    return Counter(allocate<farheap_counter>(count, memory));
  }

  /// Runs one of collectives.hpp on this thread.
  void run(const farheap_collective& collective) const { impl::check(farheap_run(handle(), &collective)); }
  /// Queues it on a `cudaStream_t`.
  void run(const farheap_collective& collective, void* stream) const {
    impl::check(farheap_stream_run(handle(), &collective, stream));
  }
  /// Pass it to kernels by value. It is valid while the team is, and for kernels launched by then.
  DeviceTeamHandle device() const {
    DeviceTeamHandle device{};
    impl::check(farheap_team_device_handle(handle(), FARHEAP_LAYOUT, &device));
    return device;
  }

  farheap_team* handle() const noexcept { return team_.get(); }

 private:
  friend class Job;
  Team(const std::shared_ptr<farheap_job>& job, farheap_team* team)
      : job_(job), team_(team, [job](farheap_team* last) { farheap_team_release(last); }) {}

  std::shared_ptr<farheap_job> job_;
  std::shared_ptr<farheap_team> team_;
};

}  // namespace farheap
