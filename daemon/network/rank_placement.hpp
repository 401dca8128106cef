// A rank's place in its node: the NICs that its traffic takes, and the worker that serves it.
#pragma once

#include "daemon/network/network.hpp"

namespace farheap::daemon {

struct RankPlacement {
  /// For a rank that is joining. Throws if it asks for a NIC that it cannot have.
  RankPlacement(const Network& network, uid_t uid, const wire::Join& join);

  /// The NICs follow the GPU, unless the rank chose them. The worker cannot, as it holds the rank's channels.
  void bind_gpu(const Network& network, const std::string& bus_id);
  /// What is wrong with the rank's place, if anything.
  std::string warning(const Network& network, bool uses_nics) const;

  topology::Cpus cpus;
  std::string gpu;  ///< its PCI address, if the rank has chosen one
  Rails rails;
  std::string reason;  ///< for the rails
  std::uint32_t worker = 0;

 private:
  void choose_rails(const Network& network);

  std::uint32_t rank_;
};

}  // namespace farheap::daemon
