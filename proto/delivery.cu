// The delivery kernel, which applies the batches of delivery.hpp.
//
// The threads divide a batch by cells, not by entries. So they read pinned memory in long runs and share the
// work evenly, whatever the sizes and alignments of the operations are.
#include "farheap/impl/gpu_atomics.cuh"
#include "farheap/impl/ordering.hpp"
#include "proto/delivery.hpp"

namespace farheap::delivery {
namespace {

/// Each thread loads this many cells before it uses the first, to hide the latency of the bus.
constexpr unsigned kCellsInFlight = 6;
/// A launch waits for another batch for a quarter of the time that it has run, within these limits.
constexpr std::uint64_t kShortestWaitNs = 100'000;
constexpr std::uint64_t kLongestWaitNs = 200'000;

__device__ Cell load(const void* from) {
  Cell cell;
  asm volatile("ld.relaxed.sys.global.v2.u64 {%0, %1}, [%2];" : "=l"(cell.low), "=l"(cell.high) : "l"(from));
  return cell;
}

/// Stores the bytes of `cell` from `first` up to `end`. Each aligned word among them is written whole.
__device__ __noinline__ void store_part(unsigned char* to, Cell cell, unsigned first, unsigned end) {
  while (first < end) {
    const std::uint64_t bits = (first < 8 ? cell.low : cell.high) >> (first % 8 * 8);
    unsigned width = 8;
    while (first % width != 0 || first + width > end) width /= 2;
    if (width == 8) *reinterpret_cast<std::uint64_t*>(to + first) = bits;
    if (width == 4) *reinterpret_cast<std::uint32_t*>(to + first) = static_cast<std::uint32_t>(bits);
    if (width == 2) *reinterpret_cast<std::uint16_t*>(to + first) = static_cast<std::uint16_t>(bits);
    if (width == 1) to[first] = static_cast<unsigned char>(bits);
    first += width;
  }
}

__device__ __noinline__ std::uint64_t apply_atomic(void* word, unsigned width, impl::Operator op, Cell cell) {
  return impl::apply_on_gpu(word, width, op, cell.low, cell.high);
}

/// One block's work on one batch.
class BatchApplier {
 public:
  __device__ BatchApplier(Batch& batch, Header header, unsigned char* base)
      : batch_(batch), header_(header), base_(base) {}

  /// When it returns, all threads have made their writes.
  __device__ void run() {
    for (unsigned first = 0; first < header_.cells; first += kCellsInFlight * kThreads) apply_cells(first);
    __syncthreads();
  }

 private:
  static __device__ Entry* entries() {
    __shared__ Entry copies[Batch::kEntries];
    return copies;
  }

  /// Returns the position of the entry that the cell belongs to.
  __device__ unsigned find_entry(unsigned cell) const {
    unsigned found = 0;
    for (unsigned step = 1U << (31 - __clz(header_.entries)); step > 0; step /= 2) {
      if (found + step < header_.entries && entries()[found + step].first_cell <= cell) found += step;
    }
    return found;
  }

  /// Returns the 16 bytes of GPU memory that a cell of a write or a read stands for.
  __device__ unsigned char* memory_of(const Entry& entry, unsigned cell) const {
    return base_ + (entry.place / sizeof(Cell) + (cell - entry.first_cell)) * sizeof(Cell);
  }

  __device__ void apply_cells(unsigned first) {
    const unsigned end = min(first + kCellsInFlight * kThreads, header_.cells);
    const auto cell_at = [&](unsigned i) { return first + i * kThreads + threadIdx.x; };
    Cell values[kCellsInFlight];
#pragma unroll
    for (unsigned i = 0; i < kCellsInFlight; ++i) {
      if (cell_at(i) < end && !header_.only_reads) values[i] = load(batch_.cells + cell_at(i));
    }
    if (first == 0) {
      if (threadIdx.x < header_.entries)
        reinterpret_cast<Cell*>(entries())[threadIdx.x] = load(batch_.entries + threadIdx.x);
      __syncthreads();
    }
    unsigned owners[kCellsInFlight];
#pragma unroll
    for (unsigned i = 0; i < kCellsInFlight; ++i) owners[i] = cell_at(i) < end ? find_entry(cell_at(i)) : 0;

    const unsigned last_stage = entries()[find_entry(end - 1)].stage;
    for (;; ++stage_) {
      const auto is_due = [&](unsigned i) {
        return cell_at(i) < end && entries()[owners[i]].stage == stage_;
      };
#pragma unroll
      for (unsigned i = 0; i < kCellsInFlight; ++i) {
        if (!is_due(i)) continue;
        order_after_earlier_stages();
        const Entry& entry = entries()[owners[i]];
        if (entry.access == Access::read) values[i] = load(memory_of(entry, cell_at(i)));
      }
#pragma unroll
      for (unsigned i = 0; i < kCellsInFlight; ++i) {
        if (is_due(i)) apply(entries()[owners[i]], cell_at(i), values[i]);
      }
      if (stage_ == last_stage) return;
      __syncthreads();
    }
  }

  /// The fence pairs with the acquire of whoever waits for what this stage writes.
  __device__ void order_after_earlier_stages() {
    if (fenced_stage_ != stage_) impl::fence_system();
    fenced_stage_ = stage_;
  }

  __device__ void apply(const Entry& entry, unsigned cell, Cell value) const {
    if (entry.access == Access::read) {
      batch_.cells[cell] = value;
    } else if (entry.access == Access::write) {
      unsigned char* to = memory_of(entry, cell);
      const auto first = static_cast<int>(base_ + entry.place - to);
      const int end = first + entry.bytes;
      if (first <= 0 && end >= 16) {
        *reinterpret_cast<Cell*>(to) = value;
      } else {
        store_part(to, value, max(first, 0), min(end, 16));
      }
    } else {
      const std::uint64_t old = apply_atomic(base_ + entry.place, entry.bytes, entry.op, value);
      if (entry.access == Access::fetch) batch_.cells[cell].low = old;
    }
  }

  Batch& batch_;
  Header header_;
  unsigned char* base_;
  unsigned stage_ = 0;
  unsigned fenced_stage_ = 0;
};

/// One thread waits for batch number `index` of this launch, and returns its header, or 0 if the launch is to
/// end.
__device__ std::uint64_t await_batch(const QueueCall& call, std::uint32_t index, std::uint64_t start) {
  const std::uint64_t age = impl::gpu_time() - start;
  if (age > QueueCall::kLongestRunNs) return 0;
  const std::uint64_t patience = min(max(age / 4, kShortestWaitNs), kLongestWaitNs);
  for (std::uint64_t idle_since = start + age;;) {
    // The loads of the batch depend on this one, and bypass the caches. That pairs with the release in
    // `RankKernel::post`.
    const std::uint64_t word = impl::load_relaxed(&call.queue->batches[index % Queue::kBatches].header);
    if (impl::load_relaxed(call.status) != 0) return 0;
    const Header header = Header::unpack(word);
    const bool is_for_us = header.launch == call.launch && header.lap == index / Queue::kBatches % 2;
    if (word != 0 && is_for_us && header.entries > 0) return word;
    const std::uint64_t time = impl::gpu_time();
    if (word != 0 && is_for_us) idle_since = time;
    if (time - idle_since > patience || time - start > QueueCall::kLongestRunNs) return 0;
  }
}

}  // namespace

extern "C" __global__ void __launch_bounds__(kThreads, 2) deliver_batch(BatchCall call) {
  BatchApplier(*call.batch, call.header, nullptr).run();
}

extern "C" __global__ void __launch_bounds__(kThreads, 2) deliver_queue(QueueCall call) {
  __shared__ std::uint64_t header;
  const std::uint64_t start = impl::gpu_time();
  volatile std::uint64_t* report = &call.queue->report;
  for (std::uint32_t applied = 0;; ++applied) {
    if (threadIdx.x == 0) {
      *report = Report{call.launch, applied, true}.pack();
      header = await_batch(call, applied, start);
      if (header == 0) *report = Report{call.launch, applied, false}.pack();
    }
    __syncthreads();
    if (header == 0) return;
    BatchApplier(call.queue->batches[applied % Queue::kBatches], Header::unpack(header), call.heap).run();
    // This pairs with the acquire in `RankKernel::poll`, and orders the batch before the next.
    if (threadIdx.x == 0) impl::fence_system();
  }
}

}  // namespace farheap::delivery
