// The links between GPUs that have been tested, for as long as somebody needs them.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <utility>

#include "daemon/memory/open_gpu.hpp"

namespace farheap::daemon {

/// Only one thread may use it, and that thread may be slow.
class PeerLinks {
 public:
  /// Returns the path from one GPU to the memory of another. It is direct only if the driver and the settings
  /// allow that, and the link has passed its test. Throws if a GPU faults during the test.
  GpuPath find_path(const std::shared_ptr<OpenGpu>& from, const std::shared_ptr<OpenGpu>& to);

 private:
  struct Link {
    std::weak_ptr<void> connection;
    Clock::time_point trusted_until;  ///< Until then, a new connection needs no new test.
    std::string corruption;           ///< Once it is set, the link is never tried again.
  };

  std::map<std::pair<std::string, std::string>, Link> links_;  // by UUIDs
};

}  // namespace farheap::daemon
