// Makes a team's calls, from host threads and on streams.
#pragma once

#include <optional>
#include <string>

#include "client/src/collectives/call_order.hpp"
#include "client/src/collectives/collective_caller.hpp"
#include "client/src/collectives/team_scratch.hpp"

namespace farheap::client {

/// It makes one call at a time, and throws if a second thread tries to.
class CollectiveRunner {
 public:
  CollectiveRunner(Job& job, TeamTables& tables, TeamScratch& scratch)
      : job_(job), tables_(tables), scratch_(scratch), order_(job, tables.host()) {}

  /// Runs a collective on the calling thread. Unless `whole` is null, the ranks compare it, and errors name
  /// it.
  void run(const farheap_collective& call, const impl::Signature* whole = nullptr);
  /// Queues a collective. The rank must have a GPU.
  void launch(const farheap_collective& call, void* stream);
  /// Does all of `launch` but the launch, for the broadcast that stands for a message.
  GroupCall::Message prepare_message(const farheap_collective& broadcast, void* stream);

  /// Waits for the other ranks, and throws unless all have passed the same signature.
  void agree(const impl::Signature& signature);
  /// Takes the place of a call that has an invalid argument, so that the other ranks get an error instead of
  /// waiting.
  void refuse(unsigned name);
  /// Describes each rank's call if the last call ended in a mismatch, and otherwise returns an empty string.
  std::string describe_mismatch() const;

 private:
  const impl::TeamTable& table() const { return tables_.host(); }
  CollectiveCaller caller(const GpuBuffers& buffers) const;
  /// Returns the `impl::BarrierId` of the next round.
  std::uint32_t next_round(unsigned name) const;

  impl::Status meet(const impl::Signature& signature);
  void tell_of_bad_argument(unsigned name);
  bool await_streams(unsigned name);
  impl::Status run_here(const farheap_collective& call, const impl::Signature& signature,
                        const GpuBuffers& buffers);
  impl::Status run_in_kernel(const farheap_collective& call, const impl::Signature& signature);
  template <class Queue>
  void queue_or_abandon(const farheap_collective& call, unsigned name, Queue queue);
  void throw_unless_done(impl::Status status, std::uint32_t round);

  Job& job_;
  TeamTables& tables_;
  TeamScratch& scratch_;
  CallOrder order_;
};

}  // namespace farheap::client
