#include "client/src/job/atomics_requests.hpp"

namespace farheap::client {

void AtomicsRequests::ask(int rank) {
  const impl::JobContext& context = state_.context();
  const impl::Peer& peer = context.peers[rank];
  if (peer.native_atomics != impl::NativeAtomics::possible || peer.heap_for_atomics != nullptr) return;
  state_.attempt([&] {
    if (!impl::ask_to_share_atomics(state_.caller(), context, rank)) return false;
    state_.heaps().gpu()->update_peer(rank, peer);
    return true;
  });
}

void AtomicsRequests::expect_kernels() {
  if (!expects_kernels_.exchange(true)) ask_neighbours();
}

/// A rank of a job of several nodes that has no such neighbour may never need native atomics. As long as it
/// has not asked, its daemon can apply other ranks' atomics without a kernel.
void AtomicsRequests::ask_neighbours() {
  if (!expects_kernels_) return;
  bool asks_self = !state_.spans_nodes();
  for (int rank = 0; rank < state_.size(); ++rank) {
    if (rank == state_.rank() || state_.context().peers[rank].native_atomics == impl::NativeAtomics::none)
      continue;
    ask(rank);
    asks_self = true;
  }
  if (asks_self) ask(state_.rank());
}

}  // namespace farheap::client
