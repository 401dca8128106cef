// An ordered subset of a job's ranks: what stands behind the C handle `farheap_team`.
#pragma once

#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "client/src/gpu/gpu_context.hpp"
#include "client/src/job/job.hpp"
#include "farheap/impl/collectives/meeting.hpp"

namespace farheap::client {

class CollectiveCaller;
class Teams;

/// Holds all the state of a team's collectives. It runs one collective at a time.
class Team {
 public:
  /// `teams` makes the teams that a split of this one yields. The team is usable after `set_workspace`.
  Team(Job& job, Teams& teams, std::vector<int> ranks);
  /// The size of the workspace, which holds what the collectives need and then the words of the ballot.
  std::uint64_t workspace_bytes() const;
  void set_workspace(void* workspace);

  Job& job() const { return job_; }
  int size() const { return table_.size; }
  const std::vector<int>& ranks() const { return ranks_; }
  /// Returns the team's rank for a rank of the job, or -1 if that rank is not in the team.
  int index_of(int rank) const;
  const impl::TeamTable& table() const { return table_; }
  /// Returns the table for kernels, which it uploads on first use. It binds a GPU if the rank has none.
  const Uploaded<impl::TeamTable>& kernel_table();
  /// Returns the handle for kernels, and binds a GPU if the rank has none.
  farheap_device_team device();

  /// Allocates on the ranks of this team, all of which must call it.
  void* allocate(const AllocParams& params) {
    void* pointer = job_.allocator.allocate(group(), params);
    if (params.memory == FARHEAP_GPU) job_.atomics_requests.ask_neighbours();
    return pointer;
  }
  /// Takes the place of an allocation that has an invalid argument, so that the other ranks do not wait.
  void refuse_allocation(const std::string& reason) { job_.allocator.refuse(group(), reason); }

  // Every rank of the team must make the same split. A rank that is left out gets null.
  farheap_team* split_strided(int start, int stride, int size);
  std::pair<farheap_team*, farheap_team*> split_2d(int width);
  farheap_team* split_by_node();
  /// Releases the team's workspace, and never waits. It does nothing to the world.
  void release();

  /// Runs a collective on the calling thread. Unless `whole` is null, `call` is one step of `whole`. The
  /// ranks then compare `whole`, and errors name it.
  void run(const farheap_collective& call, const farheap_collective* whole = nullptr);
  /// Takes the place of a call that has an invalid argument, so that the other ranks get an error instead of
  /// waiting.
  void refuse(const impl::Signature& signature = {.pattern = impl::BarrierId::unknown_call,
                                                  .complaint = impl::Signature::bad_argument});
  /// Throws if this rank's arguments are invalid, as far as the host can see them.
  void check(const farheap_collective& call) const;
  /// Tells the other ranks that this rank will enter no more of the team's calls, so that they fail instead
  /// of waiting for ever.
  void depart() const;
  /// Describes each rank's call if the last call ended in disagreement, and otherwise returns an empty
  /// string.
  std::string describe_disagreement() const;

 private:
  AllocGroup group() { return {ranks_, table_.meeting, &ballot_}; }
  std::uint64_t ballot_offset() const;
  void check_for_host(const farheap_collective& call);
  void agree_on_split(impl::BarrierId::Call split, int first, int second, int third);
  farheap_team* derive(int start, int stride, int size);
  CollectiveCaller caller() const;
  /// As an `impl::BarrierId`.
  std::uint32_t next_barrier(unsigned call) const;
  void settle(impl::Met met, std::uint32_t barrier);

  Job& job_;
  Teams& teams_;
  std::vector<int> ranks_;
  std::vector<int> neighbours_;
  std::vector<int> node_starts_;
  impl::TeamTable table_{};
  Ballot ballot_{job_.state, ranks_};
  std::mutex upload_mutex_;
  Uploaded<impl::TeamTable> kernel_table_;
};

}  // namespace farheap::client

struct farheap_team : farheap::client::Team {  // NOLINT(readability-identifier-naming): named by the C header
  using Team::Team;
};
