#include "client/src/collectives/helper_stream.hpp"

namespace farheap::client {

HelperStream::HelperStream(GpuContext& gpu, int team_size, const farheap_collective& call)
    : gpu_(gpu), counts_bytes_(team_size * sizeof(std::size_t)), programs_call_(call), call_(call) {
  const bool gathers = call.pattern == FARHEAP_ALL_GATHER_UNEVEN;
  if (gathers || call.pattern == FARHEAP_ALL_TO_ALL_UNEVEN) {
    counts_ = gpu.take_storage(2 * counts_bytes_);
    auto* sent = static_cast<std::size_t*>(counts_.get());
    gpu.copy(sent, call.sent_counts, gathers ? sizeof(std::size_t) : counts_bytes_, false);
    call_.sent_counts = sent;
    call_.received_counts = sent + team_size;
  }
  const cuda::Current current(gpu.gpu());
  cuda::check(cuda::driver().create_stream(&stream_, cuda::kNonBlockingStream, 0), "create a CUDA stream");
}

HelperStream::~HelperStream() {
  const cuda::Current current(gpu_.gpu());
  const cuda::RelaxedCaptureScope relaxed_capture;
  cuda::find_driver()->synchronize_stream(stream_);
  cuda::find_driver()->destroy_stream(stream_);
}

void HelperStream::return_counts() const {
  if (counts_) gpu_.copy(programs_call_.received_counts, call_.received_counts, counts_bytes_, true);
}

}  // namespace farheap::client
