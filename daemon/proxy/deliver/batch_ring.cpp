#include "daemon/proxy/deliver/batch_ring.hpp"

#include <cstddef>

#include "common/units.hpp"
#include "daemon/proxy/link/streaming_copy.hpp"

namespace farheap::daemon {
namespace {

using delivery::Batch;
using delivery::Cell;

/// Where the operation's data starts in its first cell.
std::size_t skew_of(const GpuOp& op) {
  return op.is_atomic() ? 0 : reinterpret_cast<std::uintptr_t>(op.place) % sizeof(Cell);
}

std::uint32_t cells_of(const GpuOp& op) {
  return static_cast<std::uint32_t>((skew_of(op) + op.bytes + sizeof(Cell) - 1) / sizeof(Cell));
}

std::byte* data_of(const GpuOp& op, Cell* first_cell) {
  return reinterpret_cast<std::byte*>(first_cell) + skew_of(op);
}

}  // namespace

bool BatchRing::is_full() const {
  if (in_flight_.empty()) return false;
  const Batch* oldest = in_flight_[0].batch;
  return next_batch() <= oldest && oldest < next_batch() + 1;
}

Batch* BatchRing::next_batch() const {
  return reinterpret_cast<Batch*>(std::as_writable_bytes(batches_).data() + next_);
}

void BatchRing::advance(const delivery::Header& header) {
  const std::size_t used = offsetof(Batch, cells) + header.cells * sizeof(Cell);
  next_ += places_ == Places::addresses ? round_up(used, alignof(Batch)) : sizeof(Batch);
  if (next_ + sizeof(Batch) > batches_.size_bytes()) next_ = 0;
}

/// An operation that is refused becomes a read, so that the cells can be found again from the list alone.
BatchRing::Packed BatchRing::pack(const GpuOpList& ops, std::size_t first) {
  Packed packed{.batch = next_batch(), .header = {.only_reads = true}};
  delivery::Header& header = packed.header;
  std::uint16_t stage = 0;
  for (; header.entries < Batch::kEntries && first + header.entries < ops.size(); ++header.entries) {
    const GpuOp& op = ops[first + header.entries];
    if (!accepts(op) || header.cells + cells_of(op) > Batch::kCells) break;
    if (op.is_ordered && header.entries > 0) ++stage;
    const Access access = op.try_admit() ? op.access : Access::read;
    packed.batch->entries[header.entries] = {
        .place = places_ == Places::addresses ? reinterpret_cast<std::uintptr_t>(op.place) : op.heap_offset,
        .bytes = static_cast<std::uint16_t>(op.bytes),
        .first_cell = static_cast<std::uint16_t>(header.cells),
        .stage = stage,
        .access = access,
        .op = op.op};

    Cell* cell = packed.batch->cells + header.cells;
    if (access == Access::write) streaming_copy(data_of(op, cell), op.host, op.bytes);
    if (op.is_atomic()) *cell = {op.operands.operand, op.operands.expected};
    header.cells += cells_of(op);
    header.only_reads &= access == Access::read;
    packed.has_results |= op.access == Access::read || op.access == Access::fetch;
    packed.has_counts |= op.op == Operator::count;
  }
  packed.ops = header.entries;
  advance(header);
  in_flight_.push(packed);
  return packed;
}

std::size_t BatchRing::unpack(const GpuOpList& ops) {
  const Packed packed = in_flight_.pop();
  Cell* cell = packed.batch->cells;
  for (std::size_t i = 0; packed.has_results && i < packed.ops; ++i) {
    const GpuOp& op = ops[i];
    if (op.access == Access::read) streaming_copy(op.host, data_of(op, cell), op.bytes);
    if (op.access == Access::fetch) store(op.host, cell->low);
    cell += cells_of(op);
  }
  return packed.ops;
}

void BatchRing::reset() {
  in_flight_.drop(in_flight_.size());
  next_ = 0;
}

}  // namespace farheap::daemon
