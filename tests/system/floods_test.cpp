// Many small puts, which take short cuts through the daemons, and jobs that are idle beside them.
#include <cstring>
#include <random>

#include "tests/harness/bytes.hpp"
#include "tests/harness/delay.hpp"
#include "tests/harness/fabric.hpp"
#include "tests/harness/workload.hpp"

namespace farheap::testing {
namespace {

class Floods : public FabricTest {};

// Runs of every length and width, broken by another rank, another heap, a fence or a longer put.
TEST_P(Floods, OfValuesLandInTheirPlacesAndNowhereElse) {
  run(4, [](Job& job) {
    constexpr std::size_t kCell = 16;
    constexpr std::size_t kCells = 2048;
    const std::array heaps{job.allocate<Byte>(kCells * kCell, memory()),
                           job.allocate<Byte>(kCells * kCell, Memory::host)};
    std::array expected{Bytes(kCells * kCell), Bytes(kCells * kCell)};
    std::mt19937_64 random(7);
    for (std::size_t done = 0; done < kCells;) {
      const int rank = static_cast<int>(random() % 4);
      const std::size_t heap = random() % 2;
      const std::size_t bytes = random() % 2 == 0 ? 8 : 2 + random() % 8;
      const std::size_t skew = random() % 3 == 0 ? random() % 8 : 0;
      for (const std::size_t end = std::min(done + 1 + random() % 150, kCells); done < end; ++done) {
        const std::size_t place = done * 1237 % kCells * kCell + skew;
        const std::array values{random(), random()};
        if (job.rank() == rank) std::memcpy(&expected.at(heap)[place], values.data(), bytes);
        if (job.rank() != 0) continue;
        Byte* to = &heaps.at(heap)[place];
        if (done % 97 == 0) {
          job.put_value(to, 0xFF, rank);
          job.fence();
        }
        bytes > 8 ? job.put(to, reinterpret_cast<const Byte*>(values.data()), bytes, rank)
                  : impl::check(farheap_put_value(job.handle(), to, values[0], bytes, rank));
      }
    }
    job.barrier();
    for (const int heap : {0, 1}) expect_bytes(heaps.at(heap).data(), expected.at(heap), cat("heap ", heap));
  });
}

ON_EVERY_FABRIC(Floods);

// The pauses are spread around the time after which a job is parked, so that some commands arrive just then.
TEST(Parking, AJobIsServedAtBothEndsWhileAnotherKeepsTheWorkersAwake) {
  const Cluster cluster(2);
  const SharedFlags shared;
  auto busy = cluster.start(2, [&](Options options) {
    options.name = "busy";
    Job job = join(options);
    const auto word = job.allocate<int>(1, Memory::host);
    for (int seen = 0; job.rank() == 0 && shared[1] == 0; shared[0] = 1) job.get(&seen, word.data(), 1, 1);
    shared.await(1);
    job.barrier();
  });
  shared.await(0);
  cluster.run(2, [](Job& job) {
    const auto word = job.allocate<int>(1, Memory::host);
    for (int round = 0; job.rank() == 0 && round < 200; ++round) {
      let_time_pass(500us + round * 5us);
      ASSERT_EQ(job.fetch(atomic::add(word.data(), 1), 1), round);
    }
    job.barrier();
  });
  shared[1] = 1;
  expect_success(busy);
}

}  // namespace
}  // namespace farheap::testing
