#include "daemon/proxy/deliver/copy_engine.hpp"

#include <utility>

#include "daemon/proxy/link/time_slice.hpp"

namespace farheap::daemon {
namespace {

constexpr std::size_t kMostCounts = 65536;

}  // namespace

template <class Call>
void CopyEngine::call_for(const GpuOp& op, Call call) {
  try {
    if (op.try_admit() && !op.owner->failure) call();
  } catch (const Failure& failure) {
    if (stream_.find_sticky_error()) throw;
    op.owner->failure = failure;
  }
}

std::size_t CopyEngine::apply(const GpuOpList& ops, std::size_t first, bool may_modify) {
  if (ops[first].access == Access::read) return read(ops, first);
  if (reading_ == 0) {
    if (try_apply_at_once(ops[first])) return 1;
    read_words(ops, first, may_modify);
  }
  if (!stream_.reached(read_)) return 0;
  write_words(ops, first);
  values_ = {};
  return std::exchange(reading_, 0);
}

/// A batch has about the size of a frame at most, so that no frame waits for the reads of later ones.
std::size_t CopyEngine::read(const GpuOpList& ops, std::size_t first) {
  const std::size_t most = cuda::ReadBatch::is_supported() ? cuda::ReadBatch::kMost : 1;
  cuda::ReadBatch batch;
  std::size_t bytes = 0;
  while (batch.count < most && first + batch.count < ops.size() && bytes < frame::kPieceBytes) {
    const GpuOp& op = ops[first + batch.count];
    if (op.access != Access::read || op.owner != ops[first].owner) break;
    if (op.is_ordered && batch.count > 0) break;
    batch.add(op.host, op.place, op.bytes);
    bytes += op.bytes;
  }
  call_for(ops[first], [&] { stream_.read(batch); });
  return batch.count;
}

/// A set needs no read, and neither does adding to a counter whose value is cached. Most signals are one of
/// those, which halves their latency.
bool CopyEngine::try_apply_at_once(const GpuOp& op) {
  if (op.access == Access::fetch) return false;
  std::uint64_t value = op.operands.operand;
  if (op.op == Operator::count) {
    const auto count = counts_.find(op.place);
    if (count == counts_.end()) return false;
    if (op.try_admit()) count->second += value;
    value = count->second;
  } else if (op.is_atomic() && op.op != Operator::set) {
    return false;
  }
  call_for(op, [&] {
    stream_.write(op.place, op.is_atomic() ? reinterpret_cast<std::byte*>(&value) : op.host, op.bytes);
  });
  return true;
}

/// Atomics that are not ordered after each other are on different words, so they can be read together.
void CopyEngine::read_words(const GpuOpList& ops, std::size_t first, bool may_modify) {
  values_ = pool_.take(8 * TimeSlice::kFewGpuWords);
  for (; reading_ < TimeSlice::kFewGpuWords && first + reading_ < ops.size(); ++reading_) {
    const GpuOp& op = ops[first + reading_];
    if (reading_ > 0 && (op.is_ordered || !op.is_atomic() || (modifies(op) && !may_modify))) break;
    std::byte* value = values_.data() + 8 * reading_;
    store<std::uint64_t>(value, 0);
    call_for(op, [&] { stream_.copy(value, op.place, op.bytes); });
  }
  read_ = stream_.tail();
}

void CopyEngine::write_words(const GpuOpList& ops, std::size_t first) {
  if (counts_.size() > kMostCounts) counts_.clear();
  for (std::size_t i = 0; i < reading_; ++i) {
    const GpuOp& op = ops[first + i];
    const auto old = load<std::uint64_t>(values_.data() + 8 * i);
    const std::uint64_t next = op.bytes == 8 ? updated(old, op.op, op.operands)
                                             : updated(static_cast<std::uint32_t>(old), op.op, op.operands);
    if (op.access == Access::fetch) store(op.host, old);
    call_for(op, [&] {
      if (next != old) stream_.write(op.place, &next, op.bytes);
      if (op.op == Operator::count && op.bytes == 8) counts_[op.place] = next;
    });
  }
}

void CopyEngine::forget_counts() {
  if (!counts_.empty()) counts_.clear();
}

}  // namespace farheap::daemon
