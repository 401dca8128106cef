// Kernels that are compiled into a program as an image for the driver, and so need no CUDA runtime.
#pragma once

#include <initializer_list>
#include <map>
#include <memory>

#include "common/cuda/gpu.hpp"

/// Defines `const unsigned char name[]` as the file at `path`, which `compile_image` of CMake has made.
#define FARHEAP_EMBED_IMAGE(name, path)                                                \
  asm(".pushsection .rodata\n.balign 64\n.hidden " #name "\n.global " #name "\n" #name \
      ":\n"                                                                            \
      ".incbin \"" path "\"\n.popsection");                                            \
  extern "C" const unsigned char name[]  // NOLINT(bugprone-macro-parentheses): it declares

namespace farheap::cuda {

/// The launch configuration of a kernel.
struct Shape {
  unsigned blocks;
  unsigned threads;
  unsigned shared_bytes = 0;
  /// Whether the kernel may start before the kernel ahead of it has ended. From sm_90 on, it must then wait
  /// for that kernel by itself.
  bool overlaps = false;
};

/// Owns a loaded module. The `Gpu` must outlive it.
class Kernels {
 public:
  /// Loads all the named kernels at once. Loading one later would wait for running kernels, which may be
  /// waiting for that very kernel. If the driver cannot run the image, it throws with `Code::incompatible`.
  Kernels(const Gpu& gpu, const void* image, std::initializer_list<const char*> names);

  /// Queues the kernel named `Call::kKernel`, whose one parameter is `call`.
  template <class Call>
  void launch(const Call& call, const Shape& shape, Stream stream) const {
    launch(Call::kKernel, &call, shape, stream);
  }

 private:
  void reserve_stack() const;
  void launch(const char* name, const void* call, const Shape& shape, Stream stream) const;

  const Gpu& gpu_;
  std::shared_ptr<OpaqueModule> module_;
  std::map<std::string_view, Function> functions_;
  bool can_overlap_ = false;
};

}  // namespace farheap::cuda
