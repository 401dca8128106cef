// The arguments of the library's own kernels, which are in kernels.cu. Each kernel takes one of these.
#pragma once

#include "farheap/impl/collectives/meeting.hpp"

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

/// All of a collective, or one of its barriers, or a phase that the blocks share.
struct CollectiveCall {
  static constexpr const char* kKernel = "stream_collective";
  enum Stage { whole, open, work, close };

  const impl::JobContext* context;
  const impl::TeamTable* team;
  farheap_collective collective;
  Stage stage;
  std::uint64_t phase;
};

/// The most ranks for which `MeetingCall` and `FoldCall` have room.
inline constexpr int kSmallTeam = 16;

/// For one block of at least two warps, with shared memory for all the letters.
struct MeetingCall {
  static constexpr const char* kKernel = "stream_meeting";
  static constexpr unsigned kMostThreads = 256;

  struct Seat {
    unsigned char* workspace;  ///< null on another node
    int rank;
  };

  impl::JobContext context;
  impl::TeamTable team;
  impl::SignatureWords signature;
  std::uint64_t digest;
  bool quiets;
  Seat seats[kSmallTeam];  // NOLINT(modernize-avoid-c-arrays): kernels cannot use std::array
  // Of a short all-reduce.
  farheap_collective mail;
  unsigned letter_rows;  ///< of 16 bytes; 0 if there is no mail
  unsigned own_letter;
};

/// This rank's block of a reduction on the direct path, with a thread for every 16 bytes.
struct FoldCall {
  static constexpr const char* kKernel = "stream_fold";
  static constexpr unsigned kThreads = 256;

  const std::uint64_t* failed;  ///< in the `ProducerState`
  std::uint64_t bytes;
  farheap_type type;
  farheap_reduce reduce;
  int operand_count;
  int result_count;
  const unsigned char* operands[kSmallTeam];  // NOLINT(modernize-avoid-c-arrays)
  unsigned char* results[kSmallTeam];         // NOLINT(modernize-avoid-c-arrays)
};

/// Null if the library was built without the CUDA Toolkit.
const void* kernel_image();

}  // namespace farheap::client
