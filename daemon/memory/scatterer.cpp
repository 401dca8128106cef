#include "daemon/memory/scatterer.hpp"

#include <algorithm>

#ifdef FARHEAP_IMAGE
FARHEAP_EMBED_IMAGE(farheap_scatter_image, FARHEAP_IMAGE);
#endif

namespace farheap::daemon {
namespace {

/// The stream needs about one GPU time slice for this many values.
constexpr std::size_t kMinKernelValues = 2048;
/// Behind an unfinished launch, the wait for the time slice has been paid anyway. The stream writes this many
/// values in the time that another launch takes.
constexpr std::size_t kMinKernelValuesBehindLaunch = 8;
constexpr unsigned kThreads = 256;

}  // namespace

std::unique_ptr<cuda::Kernels> Scatterer::load_kernel([[maybe_unused]] const cuda::Gpu& gpu) {
#ifdef FARHEAP_IMAGE
  return std::make_unique<cuda::Kernels>(gpu, farheap_scatter_image,
                                         std::initializer_list<const char*>{ScatterCall::kKernel});
#else
  return nullptr;
#endif
}

void Scatterer::write(std::span<const Value> values, std::uint32_t width, bool are_pinned) {
  const bool waits_anyway = width == 1 || !stream_.reached(last_launch_);
  if (kernel_ == nullptr || !are_pinned ||
      values.size() < (waits_anyway ? kMinKernelValuesBehindLaunch : kMinKernelValues))
    return write_by_stream(values, width);
  const auto count = static_cast<std::uint32_t>(values.size());
  stream_.launch(*kernel_, ScatterCall{values.data(), count, width},
                 {(count + kThreads - 1) / kThreads, kThreads});
  last_launch_ = stream_.tail();
}

void Scatterer::write_by_stream(std::span<const Value> values, std::uint32_t width) {
  if (width < 4) {
    for (const Value& value : values) stream_.write(value.place, &value.bits, width);
    return;
  }
  while (!values.empty()) {
    const std::size_t count = std::min(values.size(), cuda::kMostWordWrites);
    writes_.clear();
    for (const auto& [place, bits] : values.first(count))
      writes_.push_back({width == 8 ? cuda::kWrite64 : cuda::kWrite32, place, bits});
    stream_.write(writes_);
    values = values.subspan(count);
  }
}

}  // namespace farheap::daemon
