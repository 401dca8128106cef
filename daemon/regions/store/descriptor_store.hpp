// Named regions in systemd's descriptor store, which hands them to the next daemon even after a crash.
// Without systemd this does nothing.
//
// A region is two descriptors, "farheap1-UID-ID-memory" and "farheap1-UID-ID-record". The second is a memfd
// that holds its `RegionRecord`, for which a name has no room. The 1 is the version. Later releases must read
// this.
#pragma once

#include <set>
#include <vector>

#include "common/descriptor.hpp"
#include "proto/regions.hpp"

namespace farheap::daemon {

class DescriptorStore {
 public:
  struct Stored {
    wire::RegionRecord record;
    Descriptor memory;
  };

  /// Whether a service manager has started this process.
  static bool is_offered();

  /// What this process was started with. Anything that it cannot read is logged, and stays in the store.
  std::vector<Stored> take();
  /// Logs it if the store has no room.
  void put(const wire::RegionRecord& record, const Descriptor& memory);
  void remove(const RegionKey& key);
  void clear();

 private:
  std::set<RegionKey> keys_;
};

}  // namespace farheap::daemon
