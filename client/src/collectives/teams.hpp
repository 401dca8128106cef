// The teams that a rank belongs to. It makes them, and owns each until its workspace's release is reported.
#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "client/src/collectives/team.hpp"
#include "client/src/job/job.hpp"

namespace farheap::client {

/// Any thread may use it.
class Teams {
 public:
  /// Makes the world, which every rank of the job must do.
  explicit Teams(Job& job);
  Teams(const Teams&) = delete;
  Teams& operator=(const Teams&) = delete;

  farheap_team& world() const { return *world_; }
  /// Makes a team of `ranks`, in that order. All those ranks must call it. `parent` is the team that is being
  /// split, if any.
  farheap_team* make(const std::vector<int>& ranks, const Team* parent = nullptr,
                     Team::Purpose purpose = Team::Purpose::program);
  /// Like `make`, for a list that the program has passed and that is yet to be checked.
  farheap_team* form(std::span<const int> ranks);
  /// Takes the place of a `form` that has an invalid argument, so that the listed ranks do not wait.
  void refuse(std::span<const int> ranks, const std::string& reason);
  /// Says that some team could not get the scratch that its kernels want.
  void note_wish_for_scratch() { has_wishes_ = true; }
  /// Lets those teams try again. Call it when all ranks of the job have just met.
  void grant_wishes_for_scratch();
  /// The number of teams that have scratch, which they keep up to date.
  std::atomic<int>& teams_with_scratch() { return teams_with_scratch_; }
  /// Waits for the calls that run on the library's threads.
  void await_started_calls();
  /// Tells the other ranks of every team that this rank will enter no more collectives.
  void depart_from_all();

 private:
  void check_members(std::span<const int> ranks) const;
  /// These two do nothing unless the address is a team's workspace.
  void depart_and_destroy(const void* workspace);
  void destroy(const void* workspace);
  std::string describe_disagreements();
  std::vector<std::shared_ptr<farheap_team>> list();

  Job& job_;
  std::atomic<bool> has_wishes_ = false;
  std::atomic<int> teams_with_scratch_ = 0;
  std::mutex mutex_;
  std::map<const void*, std::shared_ptr<farheap_team>> teams_;  // by workspace
  farheap_team* world_ = nullptr;
};

}  // namespace farheap::client
