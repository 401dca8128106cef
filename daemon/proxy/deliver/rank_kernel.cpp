#include "daemon/proxy/deliver/rank_kernel.hpp"

#include "common/futex.hpp"

namespace farheap::daemon {

using namespace std::chrono_literals;

bool RankKernel::accepts(const GpuOp& op) const {
  return batches_.accepts(op) && std::atomic_ref(queue_->is_available).load(std::memory_order_acquire) != 0;
}

void RankKernel::request(Clock::time_point now) {
  if (state_ != State::idle) return;
  state_ = State::requested;
  requested_at_ = now;
  launch_ = advance_futex(queue_->requested);
  announce_batch();
}

BatchRing::Packed RankKernel::post(const GpuOpList& ops, std::size_t first) {
  const auto index = static_cast<std::uint32_t>(applied_ + batches_.in_flight());
  BatchRing::Packed packed = batches_.pack(ops, first);
  packed.header.launch = launch_;
  packed.header.lap = index / delivery::Queue::kBatches % 2;
  set_header(index, packed.header.pack());
  has_announced_ = false;
  return packed;
}

void RankKernel::announce_batch() {
  const delivery::Header header{.launch = launch_, .lap = applied_ / delivery::Queue::kBatches % 2};
  set_header(applied_, header.pack());
  has_announced_ = true;
}

void RankKernel::withdraw_announcement() {
  if (has_announced_) set_header(applied_, 0);
  has_announced_ = false;
}

void RankKernel::set_header(std::uint32_t batch, std::uint64_t header) {
  // Pairs with `await_batch` in delivery.cu.
  std::atomic_ref(queue_->batches[batch % delivery::Queue::kBatches].header)
      .store(header, std::memory_order_release);
}

std::size_t RankKernel::poll(GpuOpList& ops) {
  if (state_ == State::idle) return 0;
  // Pairs with the fence in `deliver_queue`.
  const auto report =
      delivery::Report::unpack(std::atomic_ref(queue_->report).load(std::memory_order_acquire));
  if (report.launch != launch_) return 0;
  state_ = State::running;
  std::size_t retired = 0;
  for (; applied_ < report.applied && has_batches(); ++applied_) {
    const std::size_t count = batches_.unpack(ops);
    ops.retire(count);
    retired += count;
  }
  if (!report.is_running) end_launch();
  return retired;
}

void RankKernel::end_launch() {
  const Clock::time_point now = Clock::now();
  if (applied_ == 0 && now - requested_at_ > 1ms) late_until_ = now + 20ms;
  for (std::uint32_t batch = 0; batch < delivery::Queue::kBatches; ++batch) set_header(batch, 0);
  batches_.reset();
  applied_ = 0;
  has_announced_ = false;
  state_ = State::idle;
}

}  // namespace farheap::daemon
