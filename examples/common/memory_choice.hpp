// Decides whether an example runs kernels on GPU memory or host threads on host memory.
#pragma once

#include <string>
#include <string_view>

#include "farheap/farheap.hpp"

/// Stands for a function of a .cu file, or for null in a build that has none.
#ifdef EXAMPLE_HAS_KERNELS
#define EXAMPLE_IF_BUILT(function) function
#else
#define EXAMPLE_IF_BUILT(function) nullptr
#endif

struct MemoryChoice {
  farheap::Memory memory;
  std::string description;  ///< which, and why if it is not the GPU's

  bool on_gpu() const { return memory == farheap::Memory::gpu; }
};

/// `wanted` is the value of `--memory`.
MemoryChoice choose_memory(const farheap::Job& job, std::string_view wanted);
