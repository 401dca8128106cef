// Memory of the ranks' own that becomes an allocation.
#include "common/cuda/memory.hpp"
#include "common/mapping.hpp"
#include "tests/harness/bytes.hpp"
#include "tests/harness/delay.hpp"
#include "tests/harness/fabric.hpp"
#include "tools/launch/daemon_status.hpp"

namespace farheap::testing {
namespace {

constexpr std::size_t kAdopted = 6 * kMiB;

std::shared_ptr<Byte> allocate_adoptably(std::size_t size, Memory memory) {
  if (memory == Memory::host) return allocate_shareably(size, memory);
  static const auto& gpu = *new cuda::Gpu(cuda::Gpu::current());
  const auto range = std::make_shared<cuda::Reservation>(gpu, size);
  const cuda::Current current(gpu);
  const cuda::AllocationProperties exportable;
  const cuda::Access access;
  cuda::Allocation piece = 0;
  cuda::check(cuda::driver().create(&piece, size, &exportable, 0), "create memory");
  cuda::check(cuda::driver().map(range->data(), size, 0, piece, 0), "map it");
  cuda::check(cuda::driver().set_access(range->data(), size, &access, 1), "open it");
  cuda::check(cuda::driver().release(piece), "leave it to its mapping");
  return {reinterpret_cast<Byte*>(range->data()),
          [range, size](Byte* data) { cuda::driver().unmap(data, size); }};
}

class Adoption : public FabricTest {};

TEST_P(Adoption, TheMemoryKeepsItsContentsAndIsTheSameUnderBothNames) {
  run(2, [](Job& job) {
    const int other = 1 - job.rank();
    const auto own = allocate_adoptably(kAdopted, memory());
    write_plainly(own.get(), noise(kAdopted, job.rank()));
    auto adopted = job.adopt(own.get(), kAdopted);

    Bytes theirs(kAdopted);
    job.get(theirs.data(), adopted.data(), kAdopted, other);
    EXPECT_TRUE(theirs == noise(kAdopted, other));
    job.barrier();
    job.put(adopted.data(), noise(kAdopted, 5).data(), kAdopted, other);
    job.barrier();
    expect_bytes(own.get(), noise(kAdopted, 5), "the rank's own mapping");

    adopted = {};
    for (int times = 0; times < 3; ++times) job.allocate<Byte>(kAdopted, memory());
    expect_bytes(own.get(), noise(kAdopted, 5),
                 "memory that was released, and is not the heap's to use again");
  });
}

TEST_P(Adoption, WhatOneRankCannotOfferIsRefusedOnAllAndTheyGoOn) {
  run(2, [](Job& job) {
    const auto own = allocate_adoptably(kAdopted, memory());
    const auto plain = allocate_plainly(kAdopted, memory());
    const bool is_odd = job.rank() == 1;
    expect_error(FARHEAP_INVALID_ARGUMENT, {"rank 1: "},
                 [&] { job.adopt((is_odd ? plain : own).get(), kAdopted); });
    expect_error(FARHEAP_INVALID_ARGUMENT, {"multiples of 2 MiB"}, [&] { job.adopt(own.get(), 4096); });
    expect_error(FARHEAP_INVALID_ARGUMENT, {"only the whole"},
                 [&] { job.adopt(own.get() + 2 * kMiB, 2 * kMiB); });
    expect_error(FARHEAP_DISAGREEMENT, {"rank 0 offered", "rank 1 asked for"},
                 [&] { is_odd ? job.allocate<Byte>(kAdopted, memory()) : job.adopt(own.get(), kAdopted); });
    EXPECT_EQ(job.adopt(own.get(), kAdopted).size(), kAdopted);
  });
}

ON_EVERY_FABRIC(Adoption);

TEST(Growth, TheJobLetsGoOfAdoptedMemoryInItsNextAllocation) {
  const Cluster cluster(1);
  cluster.run(1, [&](Job& job) {
    const auto held = [&] { return cli::fetch_status(cluster.socket(0)).jobs.at(0).host_bytes(); };
    const std::uint64_t before = held();
    const auto own = allocate_adoptably(kAdopted, Memory::host);
    job.adopt(own.get(), kAdopted);
    EXPECT_EQ(held(), before + kAdopted);
    job.allocate<Byte>(1, Memory::host);
    EXPECT_EQ(held(), before);

    for (int i = 0; i < 8; ++i) job.allocate<Byte>(1, Memory::host);  // so that the team has a slab
    const std::uint64_t with_slab = held();
    job.adopt(own.get(), kAdopted);
    let_time_pass(1500ms);  // in which a heartbeat reports the release
    job.allocate<Byte>(1, Memory::host);
    EXPECT_EQ(held(), with_slab);
  });
}

}  // namespace
}  // namespace farheap::testing
