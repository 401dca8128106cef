// Keeps named regions in systemd's descriptor store, which passes them to the next daemon even after a crash.
//
// A region is two descriptors, named "farheap1-UID-ID-memory" and "farheap1-UID-ID-record". The second is a
// memfd that holds the `RegionRecord`, which would not fit in a name. The 1 is the format's version. Later
// releases must be able to read this format.
#pragma once

#include <set>
#include <vector>

#include "common/descriptor.hpp"
#include "proto/regions.hpp"

namespace farheap::daemon {

/// Without systemd, the store is empty and `put` does nothing.
class DescriptorStore {
 public:
  /// A region that systemd has passed to this process.
  struct Stored {
    wire::RegionRecord record;
    Descriptor memory;
  };

  /// Returns whether a service manager has started this process.
  static bool is_offered();

  /// Returns the regions that this process inherited. Call it once. Anything that it cannot read is logged,
  /// and stays in the store.
  std::vector<Stored> take();
  /// Gives systemd a copy of a region. If that fails or the store is full, it only logs a warning.
  void put(const wire::RegionRecord& record, const Descriptor& memory);
  /// Removes a region from the store, if it is there.
  void remove(const RegionKey& key);
  /// Removes every region that this daemon has taken or stored.
  void clear();

 private:
  std::set<RegionKey> keys_;
};

}  // namespace farheap::daemon
