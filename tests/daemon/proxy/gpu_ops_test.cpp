// The order of operations for a GPU, and the queue of a rank's delivery kernel. Host memory stands for the
// GPU's, and the test takes the kernel's part.
#include <gtest/gtest.h>

#include <algorithm>
#include <deque>
#include <random>

#include "daemon/proxy/deliver/rank_kernel.hpp"
#include "tests/harness/seeds.hpp"

namespace farheap::daemon {
namespace {

using delivery::Header;
using delivery::Report;

constexpr std::size_t kHeapBytes = 64 * kKiB;

struct alignas(16) Heap {
  std::array<std::byte, kHeapBytes> bytes{};
};

/// Applies an atomic as one step, and returns the old value.
std::uint64_t update(std::byte* word, std::size_t width, Operator op, frame::Operands operands) {
  std::uint64_t old = 0;
  std::memcpy(&old, word, width);
  const std::uint64_t next =
      width == 8 ? updated(old, op, operands) : updated(static_cast<std::uint32_t>(old), op, operands);
  std::memcpy(word, &next, width);
  return old;
}

class GpuOps : public ::testing::Test {
 protected:
  GpuOps() { queue_->is_available = 1; }

  GpuOp op_at(std::size_t offset, std::uint32_t bytes, Access access, std::byte* host) {
    return {&heap_->bytes.at(offset), offset, host, &owner_, {}, bytes, access};
  }
  GpuOp add_at(std::size_t offset, std::uint64_t amount) {
    return {&heap_->bytes.at(offset), offset, nullptr, &owner_, {amount}, 8, Access::atomic, Operator::add};
  }
  std::uint64_t word(std::size_t offset) const { return load<std::uint64_t>(&heap_->bytes.at(offset)); }

  void report(bool is_running) {
    queue_->report = Report{queue_->requested, applied_, is_running}.pack();
    kernel_.poll(ops_);
  }
  void start_kernel() {
    kernel_.request(Clock::now());
    applied_ = 0;
    report(true);
  }

  /// Applies the next batch, with the entries of each stage in a random order.
  void apply_batch() {
    delivery::Batch& batch = queue_->batches[applied_ % delivery::Queue::kBatches];
    const Header header = Header::unpack(batch.header);
    ASSERT_EQ(header.launch, queue_->requested);
    ASSERT_EQ(header.lap, applied_ / delivery::Queue::kBatches % 2);
    std::vector entries(batch.entries, batch.entries + header.entries);
    std::ranges::shuffle(entries, random_);
    std::ranges::stable_sort(entries, {}, &delivery::Entry::stage);
    for (const delivery::Entry& entry : entries) {
      std::byte* place = &heap_->bytes.at(entry.place);
      delivery::Cell* cell = batch.cells + entry.first_cell;
      std::byte* data = reinterpret_cast<std::byte*>(cell) + entry.place % sizeof *cell;
      if (entry.access == Access::write) {
        std::memcpy(place, data, entry.bytes);
      } else if (entry.access == Access::read) {
        std::memcpy(data, place, entry.bytes);
      } else {
        cell->low = update(place, entry.bytes, entry.op, {cell->low, cell->high});
      }
    }
    ++applied_;
  }

  /// Each launch gets a few batches, and ends before it has applied them all.
  void deliver_all() {
    ops_.close();
    while (ops_.size() > 0) {
      start_kernel();
      std::size_t batches = 0;
      for (std::size_t posted = 0; posted < ops_.size() && kernel_.has_room(); ++batches)
        posted += kernel_.post(ops_, posted).ops;
      for (std::size_t left = random_() % (batches + 1); left > 0; --left) apply_batch();
      report(false);
    }
  }

  std::unique_ptr<Heap> heap_ = std::make_unique<Heap>();
  std::shared_ptr<delivery::Queue> queue_ = std::make_shared<delivery::Queue>();
  GpuOpOwner owner_;
  GpuOpList ops_;
  RankKernel kernel_{queue_};
  std::uint32_t applied_ = 0;
  std::mt19937_64 random_{1};
};

/// Between two fences, no two writes overlap. Atomics keep to the first words, which no write touches.
TEST_F(GpuOps, RandomOperationsTakeEffectOnceAndAsIfInOrder) {
  constexpr std::size_t kWords = 12;
  constexpr std::array kOperators{Operator::add,          Operator::add,     Operator::set,
                                  Operator::read,         Operator::bit_xor, Operator::bit_and,
                                  Operator::compare_swap, Operator::bit_or};
  testing::for_each_seed(1, 20, [&](std::uint64_t seed) {
    random_.seed(seed);
    const auto model = std::make_unique<Heap>(*heap_);
    std::deque<std::vector<std::byte>> buffers;
    std::deque<std::vector<std::byte>> expected;
    std::size_t unwritten = kHeapBytes;
    GpuOpList::Mark last = 0;
    for (int count = 0; count < 3000; ++count) {
      const bool is_atomic = random_() % 2 == 0;
      const auto bytes = static_cast<std::uint32_t>(is_atomic ? 8 : 1 + random_() % (1U << random_() % 13));
      std::vector<std::byte>& buffer = buffers.emplace_back(bytes);
      std::ranges::generate(buffer, [&] { return static_cast<std::byte>(random_()); });
      std::vector<std::byte>& outcome = expected.emplace_back(buffer);
      GpuOp op = op_at(random_() % (kHeapBytes - bytes), bytes, Access::read, buffer.data());
      if (is_atomic) {
        const std::size_t index = random_() % kWords;
        const bool fetches = random_() % 2 == 0;
        op =
            op_at(8 * index, index % 2 == 0 ? 8 : 4, fetches ? Access::fetch : Access::atomic, buffer.data());
        op.op = kOperators.at(random_() % (1 + seed % kOperators.size()));
        op.operands = {random_(), 0};
        const std::uint64_t old = update(&model->bytes.at(op.heap_offset), op.bytes, op.op, op.operands);
        if (fetches) store(outcome.data(), old);
      } else if (random_() % 2 == 0) {
        std::memcpy(outcome.data(), &model->bytes.at(op.heap_offset), bytes);
      } else {
        if (unwritten + bytes > kHeapBytes) {
          ops_.fence();
          unwritten = 8 * kWords;
        }
        op = op_at(unwritten, bytes, Access::write, buffer.data());
        std::memcpy(&model->bytes.at(unwritten), buffer.data(), bytes);
        unwritten += bytes;
      }
      last = ops_.add(op);
      if (random_() % 200 != 0) continue;
      ops_.close();
      if (random_() % 4 == 0) ops_.split_copies(static_cast<std::uint32_t>(8 + random_() % 2000));
    }
    EXPECT_FALSE(ops_.reached(last));
    deliver_all();
    EXPECT_TRUE(ops_.reached(last));
    EXPECT_TRUE(heap_->bytes == model->bytes);
    EXPECT_TRUE(buffers == expected);
  });
}

TEST_F(GpuOps, TheDaemonsOwnBatchesHoldTensOfThousandsOfValues) {
  BatchRing ring(queue_->batches, BatchRing::Places::addresses);
  std::array<std::byte, 8> value{};
  for (std::size_t i = 0; i < delivery::Batch::kEntries; ++i)
    ops_.add(op_at(8 * i, 8, Access::write, value.data()));
  std::size_t values = 0;
  while (!ring.is_full()) values += ring.pack(ops_, 0).ops;
  EXPECT_GT(values, 40000);
}

TEST_F(GpuOps, TheDaemonsOwnBatchesStayInTheirMemoryAndNeverOverlap) {
  const auto memory = std::as_bytes(std::span(queue_->batches));
  std::vector<std::byte> data(impl::kLongestSmallTransfer);
  testing::for_each_seed(1, 5, [&](std::uint64_t seed) {
    random_.seed(seed);
    BatchRing ring(queue_->batches, BatchRing::Places::addresses);
    std::deque<std::pair<const void*, const void*>> in_flight;
    for (int round = 0; round < 1000; ++round) {
      while (ring.is_full() || (!in_flight.empty() && random_() % 3 == 0)) {
        ring.unpack(ops_);
        in_flight.pop_front();
      }
      GpuOpList ops;
      const auto bytes = static_cast<std::uint32_t>(1 + random_() % (data.size() >> random_() % 8));
      for (std::size_t left = 1 + random_() % 16; left > 0; --left)
        ops.add(op_at(random_() % 16, bytes, Access::write, data.data()));
      const BatchRing::Packed packed = ring.pack(ops, 0);
      const void* first = packed.batch;
      const void* end = packed.batch->cells + packed.header.cells;
      ASSERT_EQ(reinterpret_cast<std::uintptr_t>(first) % alignof(delivery::Batch), 0);
      ASSERT_TRUE(memory.data() <= first && end <= memory.data() + memory.size());
      for (const auto& other : in_flight) ASSERT_TRUE(end <= other.first || other.second <= first);
      in_flight.emplace_back(first, end);
    }
  });
}

TEST_F(GpuOps, SignalsMergeAndComeAfterAllTheirData) {
  std::array<std::byte, 32> data{};
  for (std::size_t token = 1; token <= 100; ++token) {
    ops_.add(op_at(token * data.size(), data.size(), Access::write, data.data()));
    ops_.add(add_at(0, token));
  }
  ops_.close();
  ASSERT_EQ(ops_.size(), 101);
  for (std::size_t i = 0; i < 100; ++i) EXPECT_FALSE(ops_[i].is_ordered);
  EXPECT_TRUE(ops_[100].is_ordered);
  EXPECT_EQ(ops_[100].operands.operand, 5050);
}

TEST_F(GpuOps, AWriteDoesNotOvertakeAnAtomicOnItsWord) {
  std::array<std::byte, 8> zero{};
  ops_.add(add_at(0, 5));
  ops_.add(op_at(0, 8, Access::write, zero.data()));
  ops_.add(add_at(0, 2));
  deliver_all();
  EXPECT_EQ(word(0), 2);
}

TEST_F(GpuOps, NothingIsWrittenOnceTheRankKnowsOfAFailure) {
  const std::uint64_t status = 1;
  std::array<std::byte, 8> data{std::byte{1}};
  ops_.add(op_at(8, 8, Access::write, data.data()));
  ops_.add(add_at(0, 5));
  owner_.guard = WriteGuard(&status);
  deliver_all();
  EXPECT_EQ(word(0), 0);
  EXPECT_EQ(word(8), 0);
  EXPECT_TRUE(owner_.has_lost_write);
}

TEST_F(GpuOps, ARankCannotReportMoreThanItWasGiven) {
  ops_.add(add_at(0, 1));
  ops_.close();
  start_kernel();
  kernel_.post(ops_, 0);
  const GpuOpList::Mark unposted = ops_.add(add_at(8, 1));
  ops_.close();
  applied_ = 1000000;
  report(true);
  EXPECT_EQ(ops_.size(), 1);
  EXPECT_FALSE(ops_.reached(unposted));
}

TEST_F(GpuOps, TheKernelGetsNothingOutsideTheHeapOrWhileTheRankIsMappingIt) {
  GpuOp op = add_at(0, 1);
  EXPECT_TRUE(kernel_.accepts(op));
  queue_->is_available = 0;
  EXPECT_FALSE(kernel_.accepts(op));
  queue_->is_available = 1;
  op.heap_offset = GpuOp::kOutsideHeap;
  EXPECT_FALSE(kernel_.accepts(op));
}

}  // namespace
}  // namespace farheap::daemon
