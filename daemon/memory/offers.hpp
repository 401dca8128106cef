// The limits on the memory of its own that a client may offer to the daemon, in a job or outside one.
#pragma once

#include "daemon/attach/received_fd.hpp"
#include "daemon/memory/registered.hpp"
#include "proto/limits.hpp"

namespace farheap::daemon {

/// Adds a piece to `offers`, and charges it to the user's quota. Throws if there are too many pieces or the
/// quota is used up.
inline void add_offer(std::vector<Piece>& offers, std::uint64_t bytes, ReceivedFd& memory,
                      const Quotas& quotas, uid_t uid) {
  if (offers.size() == kMaxRegisteredPieces)
    throw Failure(Code::invalid_argument, "a registration takes up to ", kMaxRegisteredPieces, " pieces");
  QuotaReservation reservation = quotas.reserve(uid, {.regions = 1});
  offers.push_back({memory.take(), bytes, std::move(reservation)});
}

/// Throws unless the daemon may map cudaMalloc memory of that user.
inline void check_may_take_ipc(uid_t uid, const Settings& settings) {
  if (uid == geteuid() || settings.foreign_ipc) return;
  throw Failure(
      Code::invalid_argument,
      "this daemon takes no cudaMalloc memory from other users, as freeing it could fault ",
      "the daemon; use cuMemCreate, let farheap allocate the memory, or set the daemon's foreign_ipc");
}

}  // namespace farheap::daemon
