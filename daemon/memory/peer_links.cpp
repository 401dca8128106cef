#include "daemon/memory/peer_links.hpp"

#include "daemon/base/log.hpp"

namespace farheap::daemon {
namespace {

TestMemory& test_memory_of(OpenGpu& gpu) {
  return gpu.test_memory ? *gpu.test_memory : gpu.test_memory.emplace(gpu.device);
}

struct PeerConnection {
  PeerConnection(std::shared_ptr<OpenGpu> one, std::shared_ptr<OpenGpu> other)
      : from(std::move(one)), to(std::move(other)), mapping(test_memory_of(*from), test_memory_of(*to)) {}

  std::shared_ptr<OpenGpu> from;
  std::shared_ptr<OpenGpu> to;
  PeerMapping mapping;
};

}  // namespace

GpuPath PeerLinks::find_path(const std::shared_ptr<OpenGpu>& from, const std::shared_ptr<OpenGpu>& to) {
  GpuPath path = choose_path(from->links, to->links);
  if (!path.direct || from == to) return path;
  Link& link = links_[{from->uuid, to->uuid}];
  if (!link.corruption.empty()) return GpuPath::corrupting(link.corruption);
  path.connection = link.connection.lock();
  if (path.connection) return path;

  const std::string one = cat("GPU ", from->links.ordinal);
  const std::string other = cat("GPU ", to->links.ordinal);
  std::shared_ptr<PeerConnection> connection;
  try {
    connection = from->thread.keep(std::make_unique<PeerConnection>(from, to));
  } catch (const Failure& failure) {
    return GpuPath::proxied(cat(one, " could not become a peer of ", other, ": ", failure.what()));
  }
  std::size_t wrong = 0;
  try {
    if (Clock::now() >= link.trusted_until) {
      wrong = connection->mapping.count_wrong_bytes();
      link.trusted_until = Clock::now() + std::chrono::minutes(1);
    }
  } catch (const Failure& failure) {
    throw Failure(failure.code(), "the test of the link from ", one, " to ", other,
                  " has failed: ", failure.what(), "; lower the daemon's setting gpu_peers");
  }
  if (wrong > 0) {
    link.corruption = cat("the link from ", one, " to ", other, " corrupted ", wrong, " bytes in a test; ",
                          "turn off the IOMMU and PCIe access control (ACS), and restart the daemon");
    log::warning(link.corruption);
    return GpuPath::corrupting(link.corruption);
  }
  link.connection = connection;
  path.connection = std::move(connection);
  return path;
}

}  // namespace farheap::daemon
