// A job's home: the one daemon that knows when the job ends, and that decides its collective allocations.
//
// An allocation takes two rounds. Every rank of the team votes, and the home compares the votes and makes a
// plan. Every node carries out the plan, and only then does the home announce the outcome. So when the call
// returns on any rank, the memory is there and zeroed on all of them.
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
  using Team = std::vector<std::uint32_t>;  // in rising order

  /// A set of ranks that allocate together, and the allocation that they have under way.
  struct Pool {
    HeapMap::Pool id = 0;
    std::map<std::uint32_t, wire::Vote> votes;
    HeapMap* heap = nullptr;
    std::optional<HeapMap::Placement> placement;
    wire::Outcome outcome;
    std::size_t unprepared = 0;
    bool frugal = false;  // the last attempt asked for spare room, and failed
  };

  void count_vote(const wire::Vote& vote);
  void count_releases(const wire::Vote& vote);
  bool has_lost_a_rank(const Team& team) const;
  void check_votes(const Team& team, const Pool& pool) const;
  HeapMap& choose_heap(const Pool& pool);
  void plan(const Team& team, Pool& pool);
  void count_prepared(const wire::Outcome& outcome);
  void decide(Pool& pool, wire::Outcome outcome);
  /// Sends the note to the nodes of the ranks that have voted, and returns how many those are.
  std::size_t tell_voters(const Pool& pool, const wire::Note& note);

  void count_departure(std::uint32_t rank);
  void fail(const std::string& reason);
  void broadcast(const wire::Note& note);

  Courier& courier_;
  JobId id_;
  wire::Roster roster_;
  HeapMap host_heap_;
  std::array<HeapMap, 2> gpu_heap_;  // by `AtomicAgent`, one after the other in the heap's addresses
  std::map<Team, Pool> pools_;
  std::vector<std::size_t> pool_sizes_;  // by id
  std::map<std::pair<wire::Heap, std::uint64_t>, std::set<std::uint32_t>>
      releases_;  // who has let go of what
  std::set<std::uint32_t> departed_;
  bool over_ = false;
};

}  // namespace farheap::daemon
