// Decides how the GPUs of ranks reach each other's memory. These are pure
// functions of what the driver says about a node.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "daemon/base/settings.hpp"
#include "topology/peer_route.hpp"

namespace farheap::daemon {

/// What a GPU can reach. Each mask has a bit for each GPU ordinal of the node's daemon, including its
/// own.
struct GpuLinks {
  std::uint32_t ordinal = 0;
  /// The GPUs whose memory it can map. There are none if the setting `gpu_peers` is none.
  std::uint64_t maps = 0;
  /// The GPUs on whose memory its atomics are atomic with those of the owner.
  std::uint64_t native_atomics = 0;
  /// The GPUs that are missing from `maps` only because of the setting `gpu_peers`.
  std::uint64_t untrusted = 0;
  /// The PCIe route to each untrusted GPU.
  std::array<topology::PeerRoute, 64> routes{};
};

/// Takes `links` as the driver gives them, and removes those that `level` does not trust. `node` lists the
/// PCI addresses of the GPUs by ordinal.
GpuLinks keep_trusted(GpuLinks links, GpuPeers level, const std::vector<std::string>& node,
                      const topology::PciTree& tree);

/// Whether one GPU maps another's memory, and the reason if it does not.
struct GpuPath {
  static GpuPath proxied(std::string reason) { return {false, false, std::move(reason)}; }
  static GpuPath corrupting(std::string reason) { return {false, false, std::move(reason), nullptr, true}; }

  bool direct;
  bool native_atomics;
  std::string why_proxied = {};
  std::shared_ptr<void> connection = {};  ///< It keeps the two GPUs peers.
  bool corrupts_data = false;             ///< The link has failed its test.
};

/// Returns the path from one GPU to the memory of another, before any test of their link.
GpuPath choose_path(const GpuLinks& from, const GpuLinks& to);

/// Whether the GPU maps all `gpus` of its node, with native atomics.
bool has_native_atomics_with_all(const GpuLinks& links, std::size_t gpus);

}  // namespace farheap::daemon
