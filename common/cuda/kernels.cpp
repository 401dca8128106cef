#include "common/cuda/kernels.hpp"

#include "common/text.hpp"

namespace farheap::cuda {

Kernels::Kernels(const Gpu& gpu, const void* image, std::initializer_list<const char*> names) : gpu_(gpu) {
  const Current current(gpu);
  Module module = nullptr;
  check(driver().load_module(&module, image), "load farheap's kernels");
  module_ = {module, [&gpu](Module loaded) {
               const Current still(gpu);
               find_driver()->unload_module(loaded);
             }};
  for (const char* name : names)
    check(driver().find_function(&functions_[name], module, name), cat("load ", name));
}

void Kernels::launch(const char* name, void* call, unsigned blocks, unsigned threads, Stream stream,
                     unsigned shared_bytes) const {
  const Current current(gpu_);
  check(
      driver().launch(functions_.at(name), blocks, 1, 1, threads, 1, 1, shared_bytes, stream, &call, nullptr),
      "launch on a stream, which must be of the rank's GPU");
}

}  // namespace farheap::cuda
