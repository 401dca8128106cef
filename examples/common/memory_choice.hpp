// Decides whether an example runs kernels on GPU memory or host threads on host memory.
#pragma once

#include <string>
#include <string_view>

#include "farheap/farheap.hpp"

/// Expands to a function of a .cu file, or to null in a build without the CUDA Toolkit.
#ifdef EXAMPLE_HAS_KERNELS
#define EXAMPLE_IF_BUILT(function) function
#else
#define EXAMPLE_IF_BUILT(function) nullptr
#endif

struct MemoryChoice {
  farheap::Memory memory;
  std::string description;  ///< Names the memory for the output, and says why if it is not GPU memory.

  bool on_gpu() const { return memory == farheap::Memory::gpu; }
};

/// Chooses the memory for `wanted`, which is the value of `--memory`: auto, host or gpu.
MemoryChoice choose_memory(const farheap::Job& job, std::string_view wanted);
