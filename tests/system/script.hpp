// Random programs for a job, and what a simple model says they leave in memory.
//
// The model applies the steps one after another to plain arrays. A script has no races: it orders conflicting
// steps with the weakest means that docs/memory-model.md promises to be enough. So any difference is a fault.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "tests/harness/bytes.hpp"

namespace farheap::testing {

/// Each rank has a stretch of each of these. The first two are symmetric, and the others are registered.
enum Space { host_heap, gpu_heap, host_plain, gpu_plain, kSpaces };

struct Step {
  enum class Kind { put, get, wait, fence, quiet, apply, watch };
  enum class Group { thread, warp, block };
  /// The local side can bounce through a stack variable, or in a kernel's block through shared memory.
  static constexpr std::size_t kMaxBounceBytes = 512;
  static constexpr Byte kScribble = 0xee;

  Kind kind;
  Group group;  // if a kernel takes it
  int target;
  bool blocking;
  bool bounces;
  bool scribbles;  // overwrites its source as soon as the put returns
  Space remote;
  std::size_t remote_offset;
  Space local;
  std::size_t local_offset;
  std::size_t bytes;
  bool signals;
  Space counters;
  std::size_t counter;
  std::uint64_t amount;
  // If `rows` is not 0, `bytes` are split into that many rows, of which all but the last byte is moved.
  std::size_t rows;
  bool batched;
  // For `apply`, on the word at the remote side. If `bytes` is not 0 it fetches to the local side.
  farheap_update update;

  static constexpr std::size_t kMostRows = 5;
  FARHEAP_ANYWHERE Strided as_rows(Byte* to, const Byte* from) const {
    const auto stride = static_cast<std::ptrdiff_t>(bytes / rows);
    return strided(to, stride, from, stride, bytes / rows - 1, rows, target);
  }
};

/// What one rank does between two barriers.
struct Phase {
  bool in_kernel;
  std::vector<Step> steps;
};

struct Script {
  static constexpr std::size_t kCounters = 2048;

  struct Rank {
    std::array<Bytes, kSpaces> before;  // empty for a space that is not used
    std::array<Bytes, kSpaces> after;
    std::vector<Phase> phases;
  };

  std::vector<Rank> ranks;
};

Script write_script(std::uint64_t seed, int ranks, bool with_gpu, bool with_kernels);

/// A rank's memory as a script sees it.
struct Stage {
  Byte* spaces[kSpaces];
  DeviceCounter counters[2];
  Remote registered[6][2];  // by rank, and plain space
};

/// Performs the steps of a phase, and the barrier after it, in a kernel.
void perform_in_kernel(const Job& job, const Stage& stage, const std::vector<Step>& steps);

/// The step's update as one on a `Word` at `word`.
template <class Word>
FARHEAP_ANYWHERE Update<Word> update_of(const Step& step, Byte* word) {
  Update<Word> update = atomic::read(reinterpret_cast<Word*>(word));
  static_cast<farheap_update&>(update) = step.update;
  update.word = word;
  return update;
}

}  // namespace farheap::testing
