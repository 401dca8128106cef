// Allocates the memory that makes a team's calls fast, when the team first needs it.
//
// Without that memory every call still works, through the team's workspace. So a rank never has to wait for
// it, and a shortage is only worth a warning.
#pragma once

#include <array>
#include <atomic>
#include <mutex>
#include <vector>

#include "client/src/collectives/scratch_vote.hpp"
#include "client/src/collectives/team_tables.hpp"
#include "client/src/job/job.hpp"
#include "farheap/impl/collectives/call.hpp"

namespace farheap::client {

/// Any thread may use it. Every rank of the team asks for each part at the same time, and only once.
class TeamScratch {
 public:
  /// The first vote is for all parts. If some rank has no use for the GPU's then, the second is for those.
  using Words = std::array<ScratchVote::Words, 2>;

  /// `teams_with_scratch` counts those of the rank. It is usable after `set_words`.
  TeamScratch(Job& job, TeamTables& tables, std::atomic<int>& teams_with_scratch)
      : job_(job), tables_(tables), teams_with_scratch_(teams_with_scratch) {}
  void set_words(Words* words) { words_ = words; }

  /// Tries to get what the call can use. `on_gpu` says whether a kernel will make it.
  void prepare(const impl::Call& call, bool on_gpu);
  /// Tries to get what the program's kernels can use. Returns false if that is left to `grant_wish`.
  bool prepare_for_kernels();
  /// Tries again for the program's kernels, if they still lack it.
  void grant_wish();
  /// Gets all parts if the other ranks try that too in time. `bytes` is the length of the call that needs
  /// them.
  void vote(bool on_gpu, std::uint64_t bytes = 0);

  // Every rank of the team must call these two. Only the first throws if there is too little memory.
  void reserve(bool on_gpu);
  void add_gpu_workspace();

  void release();

 private:
  bool has_asked(unsigned parts) const { return (asked_ & parts) == parts; }
  unsigned parts_for(bool on_gpu) const;
  Duration patience_for(bool on_gpu, std::uint64_t bytes) const;
  // The caller of these holds the mutex.
  void add_or_warn(unsigned parts);
  void add(unsigned parts);
  void add_part(unsigned part);
  unsigned char* allocate(farheap_memory memory, std::uint64_t bytes);
  bool maps_gpus_of_node() const;

  Job& job_;
  TeamTables& tables_;
  std::atomic<int>& teams_with_scratch_;
  Words* words_ = nullptr;
  std::atomic<unsigned> asked_ = 0;  // the parts, as in `TeamMemory::ready`, that exist or have been refused
  std::atomic<std::uint64_t> calls_ = 0;    // that have wanted a part
  std::atomic<std::uint64_t> handles_ = 0;  // likewise, for the program's kernels
  std::atomic<bool> has_wish_ = false;
  std::mutex mutex_;  // for the rest
  unsigned allocated_ = 0;
  std::vector<void*> allocations_;
};

}  // namespace farheap::client
