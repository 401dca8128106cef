#include "client/src/collectives/call_order.hpp"

#include "client/src/collectives/stream_order.hpp"

namespace farheap::client {

CallOrder::Turn::Turn(CallOrder& order) : order_(order) {
  if (order.is_taken_.exchange(true, std::memory_order_acquire))
    throw Failure(Code::invalid_argument,
                  "another thread is in a collective call of this team; give each thread a team");
}

std::uint64_t CallOrder::enter_stream(void* stream) {
  const cuda::Current current(job_.state.gpu().gpu());
  const auto handle = static_cast<cuda::Stream>(stream);
  int is_captured = 0;
  cuda::check(cuda::driver().is_capturing(handle, &is_captured),
              "use a stream, which must be of the rank's GPU");
  if (is_captured != 0) return 0;
  unsigned long long id = 0;
  cuda::check(cuda::driver().stream_id(handle, &id), "use a stream, which must be of the rank's GPU");
  if (id != last_stream_ && !has_finished()) {
    StreamOrder(job_, stream)
        .wait({FARHEAP_ALL, FARHEAP_UINT64, FARHEAP_AT_LEAST, &table_.workspace->finished, 1, issued_});
  }
  last_stream_ = id;
  return ++issued_;
}

bool CallOrder::are_streams_done() {
  constexpr unsigned kPollsPerCheck = 256;
  if (has_finished()) return true;
  if (++polls_ % kPollsPerCheck == 0) job_.state.heaps().gpu()->check_health();
  return false;
}

}  // namespace farheap::client
