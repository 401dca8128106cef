// Chooses how many blocks and threads a collective on a stream gets, and launches them.
#pragma once

#include "client/src/collectives/team_tables.hpp"
#include "client/src/job/job.hpp"

namespace farheap::client {

class StreamCollective {
 public:
  /// `arguments` have been checked, and ranks compare `signature`.
  StreamCollective(Job& job, TeamTables& tables, const farheap_collective& arguments,
                   const impl::Signature& signature);

  /// `ticket` and `is_for_host` are as in `CollectiveCall`.
  void launch(void* stream, std::uint64_t ticket, bool is_for_host);

 private:
  impl::Call call() const { return {call_.team, call_.arguments}; }
  bool has_gpu_workspace() const { return (call_.team.memory.ready & impl::TeamMemory::kGpuWorkspace) != 0; }
  bool is_short_through_host() const;
  cuda::Shape shape_of_short_call(unsigned most_blocks) const;
  unsigned count_channels(std::uint64_t bytes) const;
  void launch_long(void* stream);

  GpuContext& gpu_;
  CollectiveCall call_;
};

}  // namespace farheap::client
