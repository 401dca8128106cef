// The launches that make up one collective on a stream: a launch for each barrier and each phase, or one for
// all if it is short.
#pragma once

#include "client/src/collectives/team.hpp"
#include "farheap/impl/collectives/schedule.hpp"

namespace farheap::client {

/// By default few enough that they leave most of the GPU to the program while they wait for the daemon, and
/// that each has a fair part of the fetch area.
unsigned blocks_for(std::uint64_t bytes, std::uint64_t most = 32);

class StreamCollective {
 public:
  /// `collective` has been checked.
  StreamCollective(Team& team, const farheap_collective& collective, void* stream);

  void launch() const;

 private:
  bool is_small() const { return team_.size > 1 && team_.size <= kSmallTeam; }
  bool is_direct() const;
  bool is_on_gpu(const void* place) const;
  unsigned blocks() const;
  unsigned char* peer_address(const void* own, int rank) const;

  void launch_stage(CollectiveCall::Stage stage, unsigned blocks, unsigned threads,
                    std::uint64_t phase = 0) const;
  void launch_barrier(CollectiveCall::Stage stage) const;
  void launch_meeting(const impl::Signature& signature) const;
  void launch_fold() const;

  const impl::JobContext& context_;  // these two are the host's
  const impl::TeamTable& team_;
  const GpuContext& gpu_;
  const Uploaded<impl::TeamTable>& kernel_team_;
  impl::Schedule schedule_;
  void* stream_;
};

}  // namespace farheap::client
