// The backend of worker.hpp for GPU memory, over any library's interface.
#pragma once

#include "../gpu_work.cuh"
#include "calls.hpp"
#include "worker.hpp"

namespace peers {

constexpr unsigned kBlockThreads = 256;
constexpr unsigned kMostBlocks = 32;

template <Scope kScope>
constexpr unsigned kGroupThreads = kScope == Scope::thread ? 1
                                   : kScope == Scope::warp ? 32
                                                           : kBlockThreads;

/// Each operation has a kernel of its own, so that it does not pay for the registers of another.
template <Operation kOperation, unsigned kThreads, class Caller>
__global__ void __launch_bounds__(kBlockThreads) make_calls_in_kernel(Caller caller, Work work) {
  const unsigned groups = gridDim.x * (kBlockThreads / kThreads);
  const unsigned calls = work.shape.calls();
  for (unsigned call = (blockIdx.x * kBlockThreads + threadIdx.x) / kThreads; call < calls; call += groups)
    make_call<kOperation>(caller, work, call);
}

__global__ void spin_while(const volatile bool* flag) {
  while (*flag) __nanosleep(10'000);
}

/// A `Library` joins the ranks when it is made. It returns a caller of calls.hpp from each of `on_host()`,
/// `on_stream(stream)` and `in_kernel<scope>()`, and its `prepare(work)` does what is not to be timed.
template <class Library>
class GpuBackend {
 public:
  GpuBackend(const Trial& trial, std::size_t extent)
      : group_(trial),
        gpu_(group_),
        library_(group_),
        source_(library_.on_host().allocate(extent)),
        target_(library_.on_host().allocate(extent)),
        copy_(extent) {
    require(source_ && target_, "allocate");
    check(cudaMallocHost(&spins_, sizeof *spins_));
  }

  const Group& group() const { return group_; }

  void write_source(const char* data) const {
    check(cudaMemcpyAsync(source_.get(), data, copy_.size(), cudaMemcpyHostToDevice, gpu_.stream));
    gpu_.finish();
  }

  void prepare(const Shape& shape) {
    library_.prepare(work_of(shape, 0));
    check(cudaMemsetAsync(target_.get(), 0, shape.extent(), gpu_.stream));
    check(cudaDeviceSynchronize());
    *spins_ = shape.spinning && shape.is_one_sided() && group_.rank() == shape.peer(0);
    if (*spins_) spin_while<<<1, 1, 0, gpu_.stream>>>(spins_);
  }

  double time(const Shape& shape, Word run) const {
    const Work work = work_of(shape, run);
    if (shape.scope == Scope::host) return seconds_of([&] { make_calls(library_.on_host(), work); });
    return gpu_.time([&] {
      if (shape.scope == Scope::thread) launch<Scope::thread>(work);
      if (shape.scope == Scope::warp) launch<Scope::warp>(work);
      if (shape.scope == Scope::block) launch<Scope::block>(work);
      if (shape.scope == Scope::stream) make_calls(library_.on_stream(gpu_.stream), work);
    });
  }

  const char* read_target(std::size_t bytes) {
    *spins_ = false;
    check(cudaMemcpyAsync(copy_.data(), target_.get(), bytes, cudaMemcpyDeviceToHost, gpu_.stream));
    gpu_.finish();
    return copy_.data();
  }

 private:
  Work work_of(const Shape& shape, Word run) const {
    return {shape, target_.get(), source_.get(), group_.rank(), run};
  }

  template <Scope kScope>
  void launch(const Work& work) const {
    constexpr unsigned kThreads = kGroupThreads<kScope>;
    const unsigned blocks = std::min(kMostBlocks, (work.shape.calls() * kThreads - 1) / kBlockThreads + 1);
    auto caller = library_.template in_kernel<kScope>();
    with_operation<decltype(caller)>(work.shape.operation, [&](auto operation) {
      make_calls_in_kernel<decltype(operation)::value, kGroupThreads<kScope>>
          <<<blocks, kBlockThreads, 0, gpu_.stream>>>(caller, work);
    });
    library_.on_stream(gpu_.stream).quiet();
  }

  Group group_;
  Gpu gpu_;
  Library library_;
  std::shared_ptr<char> source_;
  std::shared_ptr<char> target_;
  std::vector<char> copy_;
  bool* spins_ = nullptr;  // in pinned memory
};

}  // namespace peers
