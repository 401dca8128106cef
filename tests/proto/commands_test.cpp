// The packing of commands, which released kernels have compiled in.
#include "farheap/impl/commands.hpp"

#include <gtest/gtest.h>

#include <random>

#include "farheap/impl/ring.hpp"

namespace farheap::impl {
namespace {

std::vector<std::uint64_t> fields(const Command& c) {
  return {bits(c.opcode, 0),
          bits(c.payload_mode, 0),
          bits(c.awaited, 0),
          bits(c.continues, 0),
          bits(c.rank, 0),
          bits(c.remote.region, 0),
          c.remote.offset,
          c.bytes,
          bits(c.local_region, 0),
          c.local,
          bits(c.update.op, 0),
          c.update.width,
          bits(c.update.word.region, 0),
          c.update.word.offset,
          c.update.operand};
}

TEST(Commands, EveryBitSurvivesAndEveryWordShowsTheLap) {
  std::mt19937_64 random(1);
  for (Ticket ticket = 0; ticket < 4 * Ring::kSlots; ++ticket) {
    const auto address = [&] { return Address{static_cast<Region>(random()), random()}; };
    const Command command{Opcode::fetch,
                          PayloadMode::region,
                          random() % 2 == 0,
                          random() % 2 == 0,
                          static_cast<Rank>(random()),
                          address(),
                          random(),
                          static_cast<Region>(random()),
                          random(),
                          {Operator::add_float, 8, address(), random()}};
    const Slot slot = pack(command, Ring::mark(ticket));
    for (const std::uint64_t word : slot.words) ASSERT_EQ(word >> 63U, 1 - ticket / Ring::kSlots % 2);
    ASSERT_EQ(fields(unpack(slot)), fields(command));
  }
}

TEST(Commands, TheLayoutIsFixed) {
  const Command command{Opcode::put, PayloadMode::region,
                        true,        false,
                        Rank{5},     {Region::gpu_heap, 0x100},
                        0x200,       Region::host_heap,
                        0x300,       {Operator::count, 8, {Region::host_heap, 0x400}, 0x8000000000000007}};
  const Slot slot = pack(command, 0);
  EXPECT_EQ(std::vector(std::begin(slot.words), std::end(slot.words)),
            (std::vector<std::uint64_t>{0x4008016100000005, 0x100000002, 0x100, 0x200, 0x300, 1, 0x400, 7}));
  EXPECT_EQ((Fault{Fault::Kind::sync_expired, 0x123, 0x456}.pack()), 0x45600012305);
}

}  // namespace
}  // namespace farheap::impl
