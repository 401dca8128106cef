#include "daemon/proxy/deliver/gpu_delivery.hpp"

#include <utility>

#include "daemon/memory/open_gpu.hpp"
#include "daemon/proxy/link/time_slice.hpp"

namespace farheap::daemon {

using namespace std::chrono_literals;

namespace {

/// The copy engine needs as long for this many operations as a kernel needs to start.
constexpr std::size_t kOpsOfLaunch = 6;
/// It needs as long for this many as the rank needs to wake its thread and launch a kernel.
constexpr std::size_t kOpsOfWakeUp = 16;
/// It needs about one time slice of the GPU for this many.
constexpr std::size_t kOpsOfTimeSlice = 768;
/// Behind this many unfinished launches of the daemon's kernel, operations wait until they fill a batch.
constexpr std::size_t kShortLaunches = 8;
/// If the driver batches reads, this many take as long as one other operation.
constexpr std::size_t kQuickReadsOfOneOp = 5;
/// From this size on, such a read takes the worker less time than copying its result out of a batch.
constexpr std::size_t kShortestQuickRead = 3 * kKiB;
/// A kernel that takes longer than this to start is being kept waiting by others.
constexpr Duration kPromptStart = 300us;
/// A rank's kernel that takes longer than this is not waiting for other processes, but for room on the GPU.
constexpr Duration kTimeSlices = 5ms;
/// Atomics that come closer together than this can share a launch of the rank's kernel.
constexpr Duration kAtomicsOfOneLaunch = 90us;
/// Work that the stream has not finished this long after a fault will never finish.
constexpr Duration kStreamsLastWork = 100ms;
/// After a fault, operations wait this long for the rank's kernel.
constexpr Duration kLongestWaitForRank = 5s;

}  // namespace

GpuDelivery::GpuDelivery(std::shared_ptr<GpuQueue> queue, BufferPool& pool)
    : queue_(std::move(queue)),
      copy_engine_(queue_->stream, pool),
      own_batches_(queue_->batches(), BatchRing::Places::addresses) {}

void GpuDelivery::attach_rank(std::shared_ptr<delivery::Queue> queue) {
  if (rank_kernel_) return;
  rank_kernel_.emplace(std::move(queue));
  shares_atomics_ |= rank_kernel_->shares_atomics();
}

void GpuDelivery::detach_rank() {
  if (!rank_kernel_) return;
  if (rank_kernel_->has_batches()) ops_.retire(std::exchange(started_, 0));
  rank_kernel_.reset();
}

bool GpuDelivery::try_share_atomics() {
  if (rank_kernel_ && queue_->may_share_atomics) {
    rank_kernel_->share_atomics();
    shares_atomics_ = true;
  }
  return shares_atomics_;
}

void GpuDelivery::flush_nic_writes() const { queue_->stream.flush_nic_writes(); }

bool GpuDelivery::collect() {
  if (fault_) return false;
  const std::size_t before = started_;
  if (rank_kernel_) {
    const bool had_batches = rank_kernel_->has_batches();
    started_ -= rank_kernel_->poll(ops_);
    if (waiting() == 0) rank_kernel_->withdraw_announcement();
    if (had_batches && !rank_kernel_->has_batches()) started_ = 0;
  }
  while (!stream_work_.empty() && queue_->stream.reached(stream_work_.front().mark)) {
    const StreamWork work = stream_work_.pop();
    if (work.is_batch) {
      own_batches_.unpack(ops_);
      const Clock::time_point now = Clock::now();
      if (now - launched_at_ > kPromptStart) gpu_busy_until_ = now + 20 * (now - launched_at_);
      launched_at_ = now;
    }
    ops_.retire(work.ops);
    started_ -= work.ops;
  }
  return started_ != before;
}

bool GpuDelivery::progress() {
  if (fault_) throw Failure(*fault_);
  if (ops_.reached(ops_.tail())) return false;
  try {
    ops_.close();
    return stream_fault_ ? start_without_stream() : start_with_stream();
  } catch (const Failure& failure) {
    fault_ = failure;
    throw;
  }
}

bool GpuDelivery::start_with_stream() {
  try {
    const bool worked = waiting() > 0 && start_operations();
    queue_->stream.flush();
    check_health();
    return worked;
  } catch (const Failure& failure) {
    if (!queue_->stream.find_sticky_error()) throw;
    stream_fault_ = StreamFault{failure, Clock::now()};
    waiting_since_.reset();
    return true;
  }
}

bool GpuDelivery::start_without_stream() {
  const Clock::time_point now = Clock::now();
  if (!try_take_back_stream_work(now) || waiting() == 0) return false;
  if (!waiting_since_) waiting_since_ = now;
  const bool suits_rank = rank_kernel_ && ops_[started_].heap_offset != GpuOp::kOutsideHeap;
  if (!suits_rank || now - *waiting_since_ > kLongestWaitForRank) throw Failure(stream_fault_->failure);

  if (ops_[started_].bytes > impl::kLongestSmallTransfer) ops_.split_copies(impl::kLongestSmallTransfer);
  if (!rank_kernel_->accepts(ops_[started_])) return false;
  rank_kernel_->request(now);
  if (!rank_kernel_->is_running() || !rank_kernel_->has_room()) return false;
  note_started(rank_kernel_->post(ops_, started_));
  waiting_since_.reset();
  return true;
}

/// Reads can be made again. A write cannot, since the rank may have seen it and changed the memory since. So
/// this throws if nobody can tell whether a write has taken effect.
bool GpuDelivery::try_take_back_stream_work(Clock::time_point now) {
  const bool are_writes_done = queue_->stream.are_writes_done();
  if (are_writes_done && stream_work_.empty() && !copy_engine_.is_reading()) return true;
  if (now - stream_fault_->time < kStreamsLastWork) return false;
  if (!are_writes_done) throw Failure(stream_fault_->failure);
  collect();
  stream_work_.drop(stream_work_.size());
  copy_engine_.abandon_reading();
  started_ = 0;
  return true;
}

bool GpuDelivery::start_operations() {
  const std::size_t before = started_;
  const Clock::time_point now = Clock::now();
  for (std::size_t calls = 0; waiting() > 0 && calls < TimeSlice::kFewGpuWords;) {
    const Way way = choose_way(now);
    if (way == Way::wait) break;
    waiting_since_.reset();
    if (way == Way::copy_engine) {
      const std::size_t count = copy_engine_.apply(ops_, started_, !shares_atomics_);
      if (count == 0) break;
      stream_work_.push({queue_->stream.tail(), count, false});
      started_ += count;
      calls += ops_[started_ - 1].access == Access::read ? 1 + count / kQuickReadsOfOneOp : count;
      continue;
    }
    // Packing a batch can take as long as all those calls.
    if (way == Way::rank_kernel) note_started(rank_kernel_->post(ops_, started_));
    if (way == Way::own_kernel) launch_own_kernel(now);
    calls += TimeSlice::kFewGpuWords / 2;
  }
  return started_ != before;
}

GpuDelivery::Demand GpuDelivery::next_demand() const {
  const GpuOp& op = ops_[started_];
  Demand demand{.op = op, .modifies = CopyEngine::modifies(op)};
  demand.needs_kernel = demand.modifies && shares_atomics_;
  // The driver writes a lone byte with a kernel of its own.
  demand.wants_kernel = demand.needs_kernel || (op.access == Access::write && op.bytes == 1);
  demand.is_quick_read = op.access == Access::read && cuda::ReadBatch::is_supported();
  demand.are_many = waiting() >= kOpsOfLaunch && own_batches_.accepts(ops_[started_ + 1]);
  return demand;
}

GpuDelivery::Way GpuDelivery::choose_way(Clock::time_point now) {
  if (copy_engine_.is_reading()) return Way::copy_engine;
  const Demand demand = next_demand();
  const bool has_batches = rank_kernel_ && rank_kernel_->has_batches();
  if (demand.is_quick_read && demand.op.bytes >= kShortestQuickRead && !has_batches) return Way::copy_engine;

  const bool suits_rank = rank_kernel_ && rank_kernel_->accepts(demand.op);
  if (suits_rank && rank_kernel_->is_running()) return choose_beside_rank_kernel(demand);
  if (has_batches) return Way::wait;
  const std::optional<Way> way = suits_rank ? ask_for_rank_kernel(demand, now) : std::nullopt;
  return way ? *way : choose_without_rank(demand, now);
}

/// The rank's kernel is running. It can take operations once the daemon's stream has finished its own.
GpuDelivery::Way GpuDelivery::choose_beside_rank_kernel(const Demand& demand) {
  if (stream_work_.empty()) return rank_kernel_->has_room() ? Way::rank_kernel : Way::wait;
  if (!demand.modifies && !demand.wants_kernel && !demand.are_many) return Way::copy_engine;
  rank_kernel_->announce_batch();
  return Way::wait;
}

/// Asks the rank for a launch if that pays. Returns what to do meanwhile, or nothing if no launch is near.
std::optional<GpuDelivery::Way> GpuDelivery::ask_for_rank_kernel(const Demand& demand,
                                                                 Clock::time_point now) {
  const bool repeats_atomic = demand.modifies && now - last_atomic_ < kAtomicsOfOneLaunch;
  if (demand.modifies) last_atomic_ = now;
  if (demand.wants_kernel || ((demand.are_many || repeats_atomic) && !rank_kernel_->was_late(now)))
    rank_kernel_->request(now);
  const bool can_wait = demand.wants_kernel || (demand.are_many && waiting() >= kOpsOfWakeUp);
  if (can_wait && rank_kernel_->is_expected(now, kPromptStart)) {
    if (!waiting_since_) waiting_since_ = now;
    if (now - *waiting_since_ < kPromptStart) return Way::wait;
  }
  if (!demand.wants_kernel && rank_kernel_->is_expected(now, kTimeSlices)) return Way::copy_engine;
  return std::nullopt;
}

GpuDelivery::Way GpuDelivery::choose_without_rank(const Demand& demand, Clock::time_point now) const {
  const bool is_worth_it =
      demand.wants_kernel || (demand.are_many && !demand.is_quick_read && is_worth_own_kernel(now));
  const bool is_faster = queue_->gpu->can_rely_on_kernel && own_batches_.accepts(demand.op) && is_worth_it;
  if (!demand.needs_kernel && !is_faster) return Way::copy_engine;
  if (!queue_->gpu->delivery_kernel) {
    throw Failure(Code::unavailable,
                  "an atomic on GPU memory needs a kernel, and this daemon has none; see its log, ",
                  "and start the job again");
  }
  const bool may_launch = own_batches_.in_flight() < kShortLaunches || waiting() >= delivery::Batch::kEntries;
  return may_launch && !own_batches_.is_full() ? Way::own_kernel : Way::wait;
}

/// Behind an unfinished launch, the wait for the time slice has been paid anyway.
bool GpuDelivery::is_worth_own_kernel(Clock::time_point now) const {
  const bool seems_idle = now >= gpu_busy_until_ && !(rank_kernel_ && rank_kernel_->was_late(now));
  return seems_idle || own_batches_.in_flight() > 0 || waiting() >= kOpsOfTimeSlice;
}

void GpuDelivery::launch_own_kernel(Clock::time_point now) {
  if (own_batches_.in_flight() == 0) launched_at_ = now;
  const BatchRing::Packed packed = own_batches_.pack(ops_, started_);
  queue_->stream.launch(*queue_->gpu->delivery_kernel, delivery::BatchCall{packed.batch, packed.header},
                        {1, delivery::kThreads});
  stream_work_.push({queue_->stream.tail(), packed.ops, true});
  note_started(packed);
}

void GpuDelivery::note_started(const BatchRing::Packed& packed) {
  started_ += packed.ops;
  if (packed.has_counts) copy_engine_.forget_counts();
}

void GpuDelivery::check_health() {
  if (stream_work_.empty() && !copy_engine_.is_reading()) return;
  const Clock::time_point now = Clock::now();
  if (now < next_health_check_) return;
  next_health_check_ = now + 100ms;
  queue_->stream.check_health();
}

}  // namespace farheap::daemon
