#include "client/src/gpu/arrival_counters.hpp"

#include <vector>

namespace farheap::client {

ArrivalCounters::ArrivalCounters(const cuda::Gpu& gpu, cuda::CopyStream& stream)
    : gpu_(gpu), counters_(gpu, kCount * sizeof(unsigned)) {
  const std::vector<unsigned> zeros(kCount);
  stream.write(counters_.data(), zeros.data(), kCount * sizeof(unsigned));
  stream.synchronize();
}

unsigned* ArrivalCounters::find(cuda::Stream stream) {
  const cuda::Current current(gpu_);
  int is_captured = 0;
  if (cuda::driver().is_capturing(stream, &is_captured) != cuda::kSuccess || is_captured != 0) return nullptr;
  unsigned long long id = 0;
  if (cuda::driver().stream_id(stream, &id) != cuda::kSuccess) return nullptr;

  const std::scoped_lock lock(mutex_);
  if (indices_.size() == kCount && !indices_.contains(id)) return nullptr;
  const std::size_t index = indices_.try_emplace(id, indices_.size()).first->second;
  return reinterpret_cast<unsigned*>(counters_.data()) + index;
}

}  // namespace farheap::client
