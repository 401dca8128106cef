#include "daemon/proxy/deliver/gpu_op_list.hpp"

#include <algorithm>

namespace farheap::daemon {

void GpuOpList::Bounds::include(const GpuOp& op) {
  const auto address = reinterpret_cast<std::uintptr_t>(op.place);
  first = std::min(first, address);
  end = std::max(end, address + op.bytes);
}

bool GpuOpList::Bounds::overlaps(const GpuOp& op) const {
  const auto address = reinterpret_cast<std::uintptr_t>(op.place);
  return address < end && first < address + op.bytes;
}

GpuOpList::Mark GpuOpList::add(const GpuOp& op) {
  if (step_ops_ == kStepOps || step_bytes_ >= kStepBytes) close();
  if (op.is_atomic()) {
    add_atomic(op);
  } else {
    add_copy(op);
  }
  ++step_ops_;
  step_bytes_ += op.bytes;
  return closed_ + 1;
}

/// Only two writes to the same bytes may change places, which the memory model allows.
void GpuOpList::add_copy(GpuOp op) {
  const bool reads = op.access == Access::read;
  const bool follows_atomic = !step_atomics_.empty() && is_open(find_word(op.place));
  if (follows_atomic || (reads ? writes_ : reads_).overlaps(op)) fence();
  op.is_ordered = orders_next_;
  orders_next_ = false;
  (reads ? reads_ : writes_).include(op);
  ops_.push(op);
}

void GpuOpList::add_atomic(const GpuOp& op) {
  WordSlot* slot = &find_word(op.place);
  if (is_open(*slot)) {
    if (try_merge(step_atomics_[slot->atomic], op)) return;
    close();
    slot = &find_word(op.place);
  }
  *slot = {closed_ + 1, step_atomics_.size()};
  step_atomics_.push_back(op);
  writes_.include(op);
}

bool GpuOpList::try_merge(GpuOp& earlier, const GpuOp& op) {
  if (earlier.op != op.op || earlier.access != op.access || earlier.bytes != op.bytes ||
      earlier.owner != op.owner)
    return false;
  if (op.op == Operator::compare_swap || op.op == Operator::add_float) return false;
  std::uint64_t& operand = earlier.operands.operand;
  if (op.access == Access::fetch) {
    if (op.op != Operator::add && op.op != Operator::read) return false;
    merged_fetches_.push(
        {closed_ + 1, earlier.host, op.host, op.op == Operator::add ? operand : 0, op.bytes});
  }
  operand = updated(operand, op.op, op.operands);
  return true;
}

GpuOpList::WordSlot& GpuOpList::find_word(const std::byte* place) {
  constexpr std::uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;
  for (std::size_t i = reinterpret_cast<std::uintptr_t>(place) * kGoldenRatio >> 48U;; ++i) {
    WordSlot& slot = words_[i % words_.size()];
    if (!is_open(slot) || step_atomics_[slot.atomic].place == place) return slot;
  }
}

void GpuOpList::fence() {
  close();
  orders_next_ = true;
  reads_ = {};
  writes_ = {};
}

void GpuOpList::close() {
  if (step_ops_ == 0) return;
  if (!step_atomics_.empty()) {
    step_atomics_.front().is_ordered = true;
    for (const GpuOp& atomic : step_atomics_) ops_.push(atomic);
    step_atomics_.clear();
    orders_next_ = true;
    reads_ = {};
    writes_ = {};
  }
  step_ends_.push(retired_ + ops_.size());
  ++closed_;
  step_ops_ = 0;
  step_bytes_ = 0;
}

void GpuOpList::split_copies(std::uint32_t most) {
  Queue<GpuOp> pieces;
  Queue<std::uint64_t> ends;
  for (std::size_t i = 0; i < ops_.size(); ++i) {
    GpuOp rest = ops_[i];
    while (rest.bytes > most) {
      GpuOp piece = rest;
      piece.bytes = most;
      pieces.push(piece);
      rest.place += most;
      rest.host += most;
      rest.bytes -= most;
      if (rest.heap_offset != GpuOp::kOutsideHeap) rest.heap_offset += most;
      rest.is_ordered = false;
    }
    pieces.push(rest);
    if (step_ends_[ends.size()] == retired_ + i + 1) ends.push(retired_ + pieces.size());
  }
  ops_ = std::move(pieces);
  step_ends_ = std::move(ends);
}

void GpuOpList::retire(std::size_t count) {
  ops_.drop(count);
  retired_ += count;
  for (; !step_ends_.empty() && step_ends_.front() <= retired_; ++reached_) step_ends_.pop();
  while (!merged_fetches_.empty() && reached(merged_fetches_.front().step)) {
    const MergedFetch fetch = merged_fetches_.pop();
    const std::uint64_t old = load<std::uint64_t>(fetch.first_result) + fetch.added_before;
    store<std::uint64_t>(fetch.result, fetch.bytes == 8 ? old : static_cast<std::uint32_t>(old));
  }
  if (reached_ != tail()) return;
  reads_ = {};
  writes_ = {};
}

}  // namespace farheap::daemon
