#include "transports/transport.hpp"

#include <poll.h>

#include "transports/libfabric/libfabric_transport.hpp"
#include "transports/ucx/ucx_transport.hpp"

namespace farheap {

bool sleep_on(std::span<const int> descriptors, Duration most) {
  using namespace std::chrono_literals;
  std::vector<pollfd> sources;
  sources.reserve(descriptors.size());
  for (const int descriptor : descriptors) sources.push_back({.fd = descriptor, .events = POLLIN});
  const timespec limit{.tv_sec = most / 1s, .tv_nsec = (most % 1s).count()};
  return ppoll(sources.data(), sources.size(), &limit, nullptr) > 0 && sources.front().revents != 0;
}

std::unique_ptr<Transport> open_transport(const TransportRequest& request, BufferPool& pool) {
  return (request.library == Library::ucx ? open_ucx_transport : open_libfabric_transport)(request, pool);
}

}  // namespace farheap
