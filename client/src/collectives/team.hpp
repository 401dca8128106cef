// An ordered subset of a job's ranks: what stands behind the C handle `farheap_team`.
#pragma once

#include <atomic>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "client/src/collectives/collective_runner.hpp"
#include "client/src/collectives/messages.hpp"

namespace farheap::client {

class Teams;

/// Owns the parts of a team, and makes the teams that it is split into.
class Team {
 public:
  /// A team is the program's, or carries the messages from one rank to another.
  enum class Purpose { program, messages };

  /// `teams` makes the teams that a split of this one yields. The team is usable after `set_workspace`.
  Team(Job& job, Teams& teams, const std::vector<int>& ranks, Purpose purpose);
  /// The size of the workspace, which holds what the collectives need and then the words of the votes.
  static std::uint64_t workspace_bytes(int size) {
    return impl::Workspace::bytes_for(size) + sizeof(VoteWords);
  }
  void set_workspace(void* workspace);

  Job& job() const { return job_; }
  int size() const { return table().size; }
  const std::vector<int>& ranks() const { return tables_.ranks(); }
  /// Returns the team's rank for a rank of the job, or -1 if that rank is not in the team.
  int index_of(int rank) const { return tables_.index_of(rank); }
  const impl::TeamTable& table() const { return tables_.host(); }
  TeamScratch& scratch() { return scratch_; }
  Messages& messages() { return messages_; }
  /// Returns the runner, once the calls that were started without waiting have ended.
  CollectiveRunner& runner();
  /// Returns the handle for kernels, and binds a GPU if the rank has none.
  farheap_device_team device();

  /// Allocates on the ranks of this team, all of which must call it.
  void* allocate(const AllocParams& params);
  /// Takes the place of an allocation that has an invalid argument, so that the other ranks do not wait.
  void refuse_allocation(const std::string& reason) { job_.allocator.refuse(group(), reason); }
  void reserve_scratch(farheap_memory memory);

  // Every rank of the team must make the same split. A rank that is left out gets null.
  farheap_team* split_strided(int start, int stride, int size);
  std::pair<farheap_team*, farheap_team*> split_2d(int width);
  farheap_team* split_by_node();
  farheap_team* split_by_gpu_access();
  /// Releases the team's memory, and never waits. It does nothing to the world.
  void release();

  /// Runs a collective on the calling thread. Unless `whole` is null, `call` is one step of `whole`. The
  /// ranks then compare `whole`, and errors name it.
  void run(const farheap_collective& call, const farheap_collective* whole = nullptr);
  /// Runs a collective on the team's own thread.
  std::shared_ptr<const StartedCall> start(const farheap_collective& call);
  /// Binds a GPU if a buffer is on one, so that it is the calling thread's and not that of a thread of the
  /// library.
  void bind_gpu_for(const farheap_collective& call);
  void await_started_calls();
  /// Takes the place of a call that has an invalid argument, so that the other ranks get an error instead of
  /// waiting.
  void refuse() { runner().refuse(impl::BarrierId::unknown_call); }
  /// Tells the other ranks that this rank will enter no more of the team's calls, so that they fail instead
  /// of waiting for ever.
  void depart() const;
  std::string describe_disagreement() const { return runner_.describe_mismatch(); }

 private:
  struct VoteWords {
    Ballot::Words ballot;
    TeamScratch::Words scratch;
  };

  AllocGroup group() { return {ranks(), table().workspace, &ballot_}; }
  void agree(impl::BarrierId::Call call, int first = 0, int second = 0, int third = 0);
  farheap_team* derive(const std::vector<int>& members);
  farheap_team* derive(int start, int stride, int size);
  farheap_team* derive_for_node();
  farheap_team* try_to_derive(const std::function<farheap_team*()>& make, std::optional<Failure>& refusal);
  void finish_split(const std::optional<Failure>& refusal, std::initializer_list<farheap_team*> teams);
  std::vector<int> find_gpu_island();
  void note_gpu_allocation();
  void release_now();

  TeamTables tables_;
  Job& job_;
  Teams& teams_;
  std::atomic<bool> has_used_gpu_ = false;  // whether it or a team that it was split from has allocated there
  Ballot ballot_{job_.state, ranks()};
  TeamScratch scratch_;
  CollectiveRunner runner_{job_, tables_, scratch_};
  Messages messages_{*this, teams_};
  CallThread thread_;  // last, because its calls use the rest
};

}  // namespace farheap::client

struct farheap_team : farheap::client::Team {  // NOLINT(readability-identifier-naming): named by the C header
  using Team::Team;
};
