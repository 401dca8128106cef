// A job's home: the one daemon that knows when the job ends, and that decides its collective allocations.
//
// An allocation takes two rounds. Every rank votes, and the home compares the votes and makes a plan. Every
// node carries out the plan, and only then does the home announce the outcome. So when the call returns on
// any rank, the memory is there and zeroed on all of them.
#pragma once

#include <array>
#include <map>
#include <optional>
#include <set>

#include "common/failure.hpp"
#include "daemon/cluster/courier.hpp"
#include "daemon/memory/heap_map.hpp"

namespace farheap::daemon {

class JobHome {
 public:
  /// Starts the job on its nodes.
  JobHome(Courier& courier, JobId id, wire::Roster roster, std::uint64_t max_heap);

  void handle(const wire::Note& note);
  void hear(const PeerNews& news);
  void tick();
  bool over() const { return over_; }

 private:
  void count_vote(const wire::Vote& vote);
  void count_releases(const wire::Vote& vote);
  void check_votes() const;
  void plan();
  void count_prepared(const wire::Outcome& outcome);
  void count_departure(std::uint32_t rank);
  void refuse(const Failure& failure);
  void decide(wire::Outcome outcome);
  void fail(const std::string& reason);
  void broadcast(const wire::Note& note);

  Courier& courier_;
  JobId id_;
  wire::Roster roster_;
  std::array<HeapMap, 2> heaps_;  // by wire::Heap
  std::map<std::pair<wire::Heap, std::uint64_t>, std::set<std::uint32_t>>
      releases_;  // who has let go of what
  std::set<std::uint32_t> departed_;
  bool over_ = false;

  // The allocation under way.
  std::map<std::uint32_t, wire::Allocate> votes_;
  std::optional<HeapMap::Placement> placement_;
  wire::Outcome outcome_;
  int unprepared_ = 0;
};

}  // namespace farheap::daemon
