// A rank's place in its node: the NICs that its traffic takes, and the worker that serves it.
#pragma once

#include "daemon/network/network.hpp"

namespace farheap::daemon {

/// A rank's NICs and worker, which are chosen from its affinity hints when it joins.
struct RankPlacement {
  /// Places a rank that is joining. Throws if the rank asks for a NIC that it cannot have.
  RankPlacement(const Network& network, uid_t uid, const wire::Join& join);

  /// Chooses NICs for the rank's GPU, unless the rank named its own. The worker stays the same, because it
  /// holds the rank's channels.
  void bind_gpu(const Network& network, const std::string& bus_id);
  /// Says why the rank's place is slow and how to fix that, or returns an empty string.
  std::string warning(const Network& network, bool uses_nics) const;

  topology::Cpus cpus;
  std::string gpu;  ///< The PCI address of its GPU, if the rank has chosen one.
  Rails rails;
  std::string reason;  ///< Why those rails were chosen.
  std::uint32_t worker = 0;

 private:
  void choose_rails(const Network& network);

  std::uint32_t rank_;
};

}  // namespace farheap::daemon
