// The batches in which a daemon hands short writes, reads and atomics to the delivery kernel, and the queue
// through which it does so when the rank runs that kernel. A change needs a new `kAttachVersion`.
//
// The daemon and the kernel never race for a batch. The daemon asks for a launch, and posts batches only
// while that launch says that it is running. When the launch ends, it says how many batches it has applied,
// and the daemon takes the others back.
#pragma once

#include "farheap/impl/ring.hpp"

namespace farheap::delivery {

/// What an operation does with GPU memory.
enum class Access : std::uint8_t { write, read, atomic, fetch };

/// Sixteen bytes of a batch. A cell of a write or a read stands for 16 aligned bytes of GPU memory, of which
/// the operation may cover only a part. An atomic has one cell, with its operand and the value that it
/// expects. A fetch leaves the word's old value in place of the operand.
struct alignas(16) Cell {
  std::uint64_t low;
  std::uint64_t high;
};

/// One operation of a batch.
struct alignas(16) Entry {
  std::uint64_t place;  ///< Where it starts in GPU memory.
  std::uint16_t bytes;
  std::uint16_t first_cell;  ///< Its cells follow those of the entry before it.
  /// Entries of one stage take effect in any order, and after all those of earlier stages.
  std::uint16_t stage;
  Access access;
  impl::Operator op;
};

/// Says that a batch is ready. It packs into one word, which is 0 while there is no batch. A header without
/// entries says that a batch will come, and keeps the launch waiting for it.
struct Header {
  std::uint32_t launch;  ///< `Queue::requested` for the launch that may apply the batch.
  std::uint32_t lap;     ///< The low bit of how often that launch has gone round the queue.
  std::uint32_t entries;
  std::uint32_t cells;
  bool only_reads;

  FARHEAP_ANYWHERE std::uint64_t pack() const {
    return impl::bits(launch, 32) | impl::bits(1, 31) | impl::bits(lap, 30) | impl::bits(only_reads, 29) |
           impl::bits(entries, 16) | cells;
  }
  FARHEAP_ANYWHERE static Header unpack(std::uint64_t word) {
    return {impl::field<std::uint32_t>(word, 32, 32), impl::field<std::uint32_t>(word, 30, 1),
            impl::field<std::uint32_t>(word, 16, 13), impl::field<std::uint32_t>(word, 0, 16),
            impl::field<bool>(word, 29, 1)};
  }
};

/// Operations and their data, in pinned host memory.
struct Batch {
  static constexpr std::uint32_t kEntries = 512;
  static constexpr std::uint32_t kCells = 12 * 1024;

  alignas(128) std::uint64_t header;
  alignas(128) Entry entries[kEntries];  // NOLINT(modernize-avoid-c-arrays): kernels cannot use std::array
  Cell cells[kCells];                    // NOLINT(modernize-avoid-c-arrays)
};

/// What a launch of the rank's kernel tells the daemon. It packs into one word.
struct Report {
  std::uint32_t launch;
  std::uint32_t applied;  ///< how many batches
  bool is_running;

  FARHEAP_ANYWHERE std::uint64_t pack() const {
    return impl::bits(launch, 32) | impl::bits(applied, 1) | impl::bits(is_running, 0);
  }
  FARHEAP_ANYWHERE static Report unpack(std::uint64_t word) {
    return {impl::field<std::uint32_t>(word, 32, 32), impl::field<std::uint32_t>(word, 1, 31),
            impl::field<bool>(word, 0, 1)};
  }
};

/// A rank and its daemon share this. It holds only that rank's data.
struct Queue {
  static constexpr std::uint32_t kBatches = 8;

  /// Written by the daemon, which adds 1 to ask for a launch. The rank's thread waits for it as a futex.
  alignas(4096) std::uint32_t requested;
  /// Written by the daemon, for the daemon that replaces it too. It is not 0 once kernels may be applying
  /// atomics to the rank's GPU heap by themselves.
  std::uint32_t shares_atomics;
  /// Written by the rank. It is not 0 while the rank has mapped its whole GPU heap and will launch the
  /// kernel.
  alignas(128) std::uint32_t is_available;
  /// Written by the kernel. It is a packed `Report`.
  alignas(128) std::uint64_t report;
  /// Each launch starts with the first of these.
  Batch batches[kBatches];  // NOLINT(modernize-avoid-c-arrays)
};

/// The layout of the file that holds the ring of a rank's kernels.
struct RingFile {
  impl::Ring ring;
  Queue queue;
};

/// Both kernels run as one block, with a thread for each entry.
inline constexpr unsigned kThreads = Batch::kEntries;

/// The daemon's own launch, which applies one batch whose places are addresses.
struct BatchCall {
  static constexpr const char* kKernel = "deliver_batch";

  Batch* batch;
  Header header;
};

/// A rank's launch. It applies batches until none has come for a moment, or the job has failed.
struct QueueCall {
  static constexpr const char* kKernel = "deliver_queue";
  /// A launch ends after this long even if it is busy, since `cudaDeviceSynchronize` waits for it.
  static constexpr std::uint64_t kLongestRunNs = 2'000'000;

  Queue* queue;
  unsigned char* heap;  ///< The places are offsets in it.
  const std::uint64_t* status;
  std::uint32_t launch;
};

/// Returns the image that holds both kernels, or null if farheap was built without the CUDA Toolkit.
const void* kernel_image();

}  // namespace farheap::delivery
