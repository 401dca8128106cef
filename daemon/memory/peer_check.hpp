// Tests the link between two GPUs with real data. The driver allows peer access on links that lose writes,
// and says nothing of a GPU's limit of peers until a mapping fails.
#pragma once

#include "common/cuda/copy_stream.hpp"

namespace farheap::daemon {

/// Memory of one GPU for such tests, which no client ever maps. One thread at a time may use it, and the
/// `Gpu` must outlive it.
class TestMemory {
 public:
  explicit TestMemory(const cuda::Gpu& gpu);

 private:
  friend class PeerMapping;

  const cuda::Gpu& gpu_;
  Descriptor file_;
  cuda::Reservation view_;
  cuda::CopyStream stream_;
};

/// One GPU's mapping of another's `TestMemory`. While it lives, the two GPUs count as each other's peers, so
/// the mappings of ranks cannot exceed the limit of peers.
class PeerMapping {
 public:
  /// Throws if the driver refuses. Both must outlive it.
  PeerMapping(TestMemory& from, TestMemory& to);

  /// Reads and writes through the mapping, in each way that a host thread does, and compares with what the
  /// owner sees. Returns how many bytes were wrong. Throws if a GPU faults.
  std::size_t count_wrong_bytes();

 private:
  TestMemory& from_;
  TestMemory& to_;
  cuda::Reservation view_;
};

}  // namespace farheap::daemon
