#include "common/cuda/kernels.hpp"

#include <algorithm>

#include "common/failure.hpp"

namespace farheap::cuda {

Kernels::Kernels(const Gpu& gpu, const void* image, std::initializer_list<const char*> names) : gpu_(gpu) {
  const Current current(gpu);
  Module module = nullptr;
  int release = 0;
  driver().version(&release);
  const Result result = driver().load_module(&module, image);
  if (std::ranges::count(kUnfitImageErrors, result) > 0) {
    throw Failure(
        Code::incompatible, "farheap's kernels were built with CUDA " FARHEAP_TOOLKIT ", and this driver, ",
        "which is for CUDA ", release / 1000, '.', release % 1000 / 10, ", cannot load them on ", gpu.name(),
        ": ", describe(result), "; upgrade the driver, or build farheap with its version of CUDA");
  }
  check(result, "load farheap's kernels");
  module_ = {module, [&gpu](Module loaded) {
               const Current still(gpu);
               find_driver()->unload_module(loaded);
             }};
  for (const char* name : names)
    check(driver().find_function(&functions_[name], module, name), cat("load ", name));
  reserve_stack();

  // A newer GPU may be running code that was compiled for an older. Graphs take overlaps from CUDA 12.3.
  int compiled_for = 0;
  driver().function_attribute(&compiled_for, kPtxVersion, functions_.begin()->second);
  can_overlap_ = compiled_for >= 90 && release >= 12030;
}

/// Otherwise the driver would enlarge the stacks at a launch, which also waits for running kernels.
void Kernels::reserve_stack() const {
  std::size_t needed = 0;
  for (const auto& [name, function] : functions_) {
    int bytes = 0;
    check(driver().function_attribute(&bytes, kLocalBytes, function), cat("load ", name));
    needed = std::max<std::size_t>(needed, bytes);
  }
  std::size_t limit = 0;
  check(driver().get_limit(&limit, kStackLimit), "load farheap's kernels");
  if (needed > limit)
    check(driver().set_limit(kStackLimit, needed), "make room for the stacks of farheap's kernels");
}

void Kernels::launch(const char* name, const void* call, const Shape& shape, Stream stream) const {
  const Current current(gpu_);
  const LaunchAttribute overlap{kOverlapsEarlierKernel, {1}};
  const Launch launch{.grid = {shape.blocks, 1, 1},
                      .block = {shape.threads, 1, 1},
                      .shared_bytes = shape.shared_bytes,
                      .stream = stream,
                      .attributes = &overlap,
                      .attribute_count = shape.overlaps && can_overlap_ ? 1U : 0U};
  void* parameter = const_cast<void*>(call);  // the driver only reads it
  check(driver().launch(&launch, functions_.at(name), &parameter, nullptr),
        "launch on a stream, which must be of the rank's GPU");
}

}  // namespace farheap::cuda
