// Endpoints for tests. They have threads, so they live in child processes.
#pragma once

#include "common/mapping.hpp"
#include "farheap/endpoint.hpp"
#include "tests/harness/bytes.hpp"
#include "tests/harness/cluster.hpp"

namespace farheap::testing {

/// Attaches an endpoint to the node's daemon.
inline Endpoint attach_to(const Cluster& cluster, int node, const std::string& name = {}) {
  return attach({cluster.socket(node), name});
}

/// Runs `body` in a process of its own, to its end.
inline void in_process(std::function<void()> body) {
  cli::Process process(checked(std::move(body)));
  expect_success(process);
}

/// Publishes a named region with the contents that `expect_noise` expects.
inline void publish_noise(const Endpoint& endpoint, const std::string& name, std::size_t bytes,
                          Memory memory = Memory::host, std::chrono::nanoseconds time_to_live = {}) {
  const Region region = endpoint.create(name, bytes, memory);
  write_plainly(region.data<Byte>(), noise(bytes, bytes));
  region.publish(time_to_live);
}

/// Gets all of the region.
inline Bytes read_whole(const Region& region) {
  Bytes bytes(region.bytes());
  region.get(bytes.data(), 0, bytes.size());
  return bytes;
}

/// Expects the region to hold what `publish_noise` writes.
inline void expect_noise(const Region& region) {
  expect_bytes(read_whole(region).data(), noise(region.bytes(), region.bytes()), region.name());
}

/// Whether `action` throws an `Error` with this status.
inline bool fails_with(farheap_status status, const std::function<void()>& action) {
  try {
    action();
    return false;
  } catch (const Error& error) {
    return error.status() == status;
  }
}

/// Tries to create a region of that name until the error has these words. No try may succeed.
inline void expect_name_refused(const Endpoint& endpoint, const std::string& name, const std::string& words) {
  EXPECT_TRUE(eventually([&] {
    try {
      endpoint.create(name, 1, Memory::host);
      ADD_FAILURE() << "the name was given twice";
      return true;
    } catch (const Error& error) {
      return std::string(error.what()).find(words) != std::string::npos;
    }
  }));
}

}  // namespace farheap::testing
