// Decides how the GPUs of ranks reach each other's memory, and who applies atomics to it. These are pure
// functions of what the driver says about a node.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "daemon/base/settings.hpp"
#include "topology/peer_route.hpp"

namespace farheap::daemon {

/// A rank's GPU. The masks have a bit for each ordinal of its node's daemon, its own included.
struct GpuLinks {
  std::uint32_t ordinal = 0;
  std::uint64_t maps = 0;            ///< whose memory it can map; none if the setting `gpu_peers` is none
  std::uint64_t native_atomics = 0;  ///< on whose memory its atomics are atomic with the owner's
  std::uint64_t barred = 0;          ///< those that are not in `maps` only because its container lacks them
  std::uint64_t untrusted = 0;       ///< those that are not in `maps` only because of `gpu_peers`
  std::array<topology::PeerRoute, 64> routes{};  ///< to those that are untrusted
};

/// `links` as the driver gives them, without those that `level` does not trust. `node` is the PCI addresses
/// of the GPUs, by ordinal.
GpuLinks keep_trusted(GpuLinks links, GpuPeers level, const std::vector<std::string>& node,
                      const topology::PciTree& tree);

/// `links` for a rank that may open only some GPUs. Both lists are of PCI addresses, and `node` is by
/// ordinal. A list that lacks the rank's own GPU says nothing.
GpuLinks confine(GpuLinks links, const std::vector<std::string>& node,
                 const std::vector<std::string>& openable);

struct GpuPath {
  bool direct;
  bool native_atomics;
  std::string why_proxied;
};

/// From one rank to the GPU memory of another on its node.
GpuPath choose_path(const GpuLinks& from, const GpuLinks& to);

enum class AtomicAgent { daemon, gpus };

struct PlacedGpu {
  std::uint32_t node;
  GpuLinks links;
};

/// For GPU memory that these ranks allocate together: the GPUs, if each has native atomics on every other's.
AtomicAgent choose_agent(const std::vector<PlacedGpu>& ranks);

}  // namespace farheap::daemon
