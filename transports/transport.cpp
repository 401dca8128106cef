#include "transports/transport.hpp"

#include <poll.h>

#include <chrono>

namespace farheap {

bool sleep_on(std::span<const int> descriptors, Duration most) {
  using namespace std::chrono_literals;
  std::vector<pollfd> sources;
  sources.reserve(descriptors.size());
  for (const int descriptor : descriptors) sources.push_back({.fd = descriptor, .events = POLLIN});
  const timespec limit{.tv_sec = most / 1s, .tv_nsec = (most % 1s).count()};
  return ppoll(sources.data(), sources.size(), &limit, nullptr) > 0 && sources.front().revents != 0;
}

}  // namespace farheap
