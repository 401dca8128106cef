// The arguments of the library's own kernels, which are in kernels.cu. Each kernel takes one of these.
#pragma once

#include "farheap/impl/collectives/executor.hpp"

namespace farheap::client {

inline constexpr unsigned kBlockThreads = 512;

/// A put or a get, whose bytes are divided among the blocks. Only a grid of one block can signal.
struct TransferCall {
  static constexpr const char* kKernel = "stream_transfer";

  const impl::JobContext* context;
  impl::Copy copy;
  bool puts;
  impl::Atomic signal;
};

/// Strided transfers, whose rows are divided among the blocks.
struct RowsCall {
  static constexpr const char* kKernel = "stream_rows";

  const impl::JobContext* context;
  farheap_strided rows;
  bool puts;
};

/// Copies between addresses that the host has worked out, and perhaps a signal that follows them all.
struct CopyCall {
  static constexpr const char* kKernel = "stream_copy";
  static constexpr unsigned kMostThreads = 256;
  /// The vectors that a thread loads before it stores.
  static constexpr int kLoadsInFlight = 4;

  farheap_strided rows;
  unsigned row_shift;   ///< The threads that share a row number 2 to this power.
  impl::Atomic signal;  ///< Its word is where the target's word is mapped.
  unsigned* arrivals;   ///< from `ArrivalCounters`, if several blocks precede the signal
};

/// Copies between addresses that the host has worked out. Each has blocks of its own.
struct BatchCall {
  static constexpr const char* kKernel = "stream_batch";
  /// They fit the 4 KiB that a kernel's arguments may have.
  static constexpr std::size_t kMostCopies = 120;

  unsigned blocks_per_copy;
  farheap_transfer copies[kMostCopies];  // NOLINT(modernize-avoid-c-arrays)
};

/// An operation that one thread makes.
struct ControlCall {
  static constexpr const char* kKernel = "stream_control";
  enum Kind { fence_and_signal, put_value, quiet, wait, take, wait_words };

  const impl::JobContext* context;
  Kind kind;
  /// For `wait` and `take`, the counter and the amount. For `put_value`, the place, the width and the value.
  impl::Atomic atomic;
  int rank;
  /// If a `quiet` has this, it tries to make the ring synchronous, and then sets this word in host memory.
  std::uint64_t* is_synchronous;
  farheap_watch watch;
};

/// How the blocks of a team's launches take turns. It follows the team's table in GPU memory.
struct alignas(64) LaunchState {
  unsigned calls;     ///< How many calls have ended whose opening one block announced to others.
  unsigned arrivals;  ///< How many blocks have finished the current call.
  /// The number of the last call that has been announced, above its `impl::Status` and its traits.
  std::uint64_t opening;

  FARHEAP_ANYWHERE static LaunchState* of(const impl::TeamTable* uploaded) {
    return reinterpret_cast<LaunchState*>(const_cast<impl::TeamTable*>(uploaded + 1));
  }
};

/// A collective. All blocks share its work, and the last to finish closes it.
struct CollectiveCall {
  static constexpr const char* kKernel = "stream_collective";
  static constexpr unsigned kMostThreads = 1024;
  enum Stage {
    whole,         ///< The first block opens the call.
    gpu_round,     ///< All blocks open it, with a round through GPU memory.
    gpu_one_shot,  ///< The same, and the round carries the data.
    opening,       ///< One block opens a call for many, so that they do not fill the GPU while they wait.
    rest,          ///< It follows `opening`.
  };

  impl::TeamTable team;
  impl::JobContext context;
  farheap_collective arguments;
  impl::Offer offer;
  LaunchState* state;
  std::uint64_t ticket;  ///< Unless it is 0, it goes to `Workspace::finished` when the call has ended.
  Stage stage;
  bool is_for_host;  ///< Whether a host thread waits for it, and reports a mismatch.
};

/// Sends and receives. Each is a broadcast in a team of the two ranks. The messages of one team form a queue,
/// which has blocks of its own.
struct GroupCall {
  static constexpr const char* kKernel = "stream_group";
  /// They fit the 4 KiB that a kernel's arguments may have.
  static constexpr std::size_t kMostMessages = 64;

  struct Message {
    const impl::TeamTable* team;
    void* to;
    const void* from;
    std::uint64_t count;
    std::uint64_t element_bytes;
    std::uint64_t ticket;
    farheap_type type;
    unsigned queue;
  };

  impl::JobContext context;
  unsigned count;
  unsigned queues;
  Message messages[kMostMessages];  // NOLINT(modernize-avoid-c-arrays)
};

/// Null if the library was built without the CUDA Toolkit.
const void* kernel_image();

}  // namespace farheap::client
