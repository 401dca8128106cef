// Chooses GPU memory if it can be used, and otherwise says why not.
#include "memory_choice.hpp"

#include <stdexcept>

#include "gpu.hpp"

MemoryChoice choose_memory([[maybe_unused]] const farheap::Job& job, std::string_view wanted) {
  if (wanted == "host") return {farheap::Memory::host, "host memory"};
#ifdef EXAMPLE_HAS_KERNELS
  if (choose_gpu(job)) return {farheap::Memory::gpu, "GPU memory"};
  const std::string lack = "there is no GPU";
#else
  const std::string lack = "it was built without the CUDA Toolkit";
#endif
  if (wanted == "gpu") throw std::runtime_error("cannot use --memory gpu, because " + lack);
  return {farheap::Memory::host, "host memory, because " + lack};
}
