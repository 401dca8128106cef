// The arguments of the library's own kernels, which are in kernels.cu. Each kernel takes one of these.
#pragma once

#include "farheap/impl/operations.hpp"
#include "farheap/impl/team_table.hpp"

namespace farheap::client {

inline constexpr unsigned kBlockThreads = 512;

/// The blocks share the bytes. Only a grid of one block can signal.
struct TransferCall {
  static constexpr const char* kKernel = "stream_transfer";

  const impl::Table* table;
  impl::Copy copy;
  bool puts;
  impl::Atomic signal;
};

/// The blocks share the rows.
struct RowsCall {
  static constexpr const char* kKernel = "stream_rows";

  const impl::Table* table;
  farheap_strided rows;
  bool puts;
};

/// For one thread.
struct ControlCall {
  static constexpr const char* kKernel = "stream_control";
  enum Verb { fence_and_signal, put_value, quiet, wait, take, wait_words, apply_mapped };

  const impl::Table* table;
  Verb verb;
  /// For `wait` and `take`, the counter and the amount. For `put_value`, the place, the width and the value.
  impl::Atomic atomic;
  int rank;
  std::uint64_t* old;
  farheap_watch watch;
};

/// A short collective is one launch. A long one is a launch for each barrier and each phase, whose blocks
/// share it.
struct CollectiveCall {
  static constexpr const char* kKernel = "stream_collective";
  enum Stage { whole, open, work, close };

  const impl::Table* table;
  const impl::TeamTable* team;
  farheap_collective collective;
  Stage stage;
  std::uint64_t phase;
};

/// Null if the library was built without the CUDA Toolkit.
const void* kernel_image();

}  // namespace farheap::client
