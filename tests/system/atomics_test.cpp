// Atomics, waits on words and requests, from host threads. The property test checks what each operator
// computes.
#include <poll.h>

#include <algorithm>
#include <cmath>
#include <csignal>
#include <thread>

#include "tests/harness/bytes.hpp"
#include "tests/harness/fabric.hpp"

namespace farheap::testing {
namespace {

class Words : public FabricTest {};

TEST_P(Words, LocalAndRemoteThreadsDrawEachTicketExactlyOnce) {
  if (memory() == Memory::gpu && !kHasKernels) GTEST_SKIP() << "built without the CUDA Toolkit";
  run({.ranks = 6, .nodes = 3}, [](Job& job) {
    const std::size_t each = memory() == Memory::gpu ? 40 : 200;
    const auto next = job.allocate<std::uint32_t>(1, memory());
    const auto drawn = job.allocate<std::uint32_t>(3 * each, Memory::host);
    const auto draw = [&](std::size_t thread) {
      for (std::size_t i = thread * each; i < (thread + 1) * each; ++i) {
        if (thread == 0) drawn[i] = job.fetch(atomic::add(next.data(), 1), 1);
        if (thread == 1) job.fetch_nbi(&drawn[i], atomic::add(next.data(), 1), 1);
        for (std::uint32_t seen = 0; thread == 2;) {
          drawn[i] = seen;
          seen = job.fetch(atomic::compare_swap(next.data(), seen, seen + 1), 1);
          if (seen == drawn[i]) break;
        }
      }
    };
    { const std::array threads{std::jthread(draw, 0), std::jthread(draw, 1), std::jthread(draw, 2)}; }
    job.quiet();
    std::vector<std::uint32_t> all(6 * drawn.size());
    job.world().run(all_gather(all.data(), drawn.data(), drawn.size()));
    std::sort(all.begin(), all.end());
    for (std::uint32_t ticket = 0; ticket < all.size(); ++ticket) ASSERT_EQ(all[ticket], ticket);
  });
}

TEST_P(Words, WaitsFindAllAnyOrSome) {
  run(2, [](Job& job) {
    const auto words = job.allocate<std::int16_t>(5, memory());
    std::array<std::size_t, 5> found{};
    const Watch some = some_of(words.data(), 5, Compare::less, 0).indices_to(found.data());
    EXPECT_FALSE(job.wait(some, 0ms));
    job.barrier();
    const std::array<std::int16_t, 5> sent{1, -2, 3, -4, 5};
    job.put(words.data(), sent.data(), 5, 1 - job.rank());

    EXPECT_EQ(job.wait(all_of(words.data(), 5, Compare::equal).against(sent.data())), 5);
    EXPECT_EQ(job.wait(some), 2);
    EXPECT_EQ(found, (std::array<std::size_t, 5>{1, 3}));
    const std::array<int, 5> skip{1, 1, 1, 0, 0};
    EXPECT_EQ(
        job.wait(
            any_of(words.data(), 5, Compare::at_least, 3).skipping(skip.data()).indices_to(found.data())),
        1);
    EXPECT_EQ(found[0], 4);
    EXPECT_EQ(job.wait(any_of(words.data(), 3, Compare::equal, 9).skipping(skip.data())), 0);
    EXPECT_FALSE(job.wait(all_of(words.data(), 5, Compare::greater, -4), 1ms));
    EXPECT_FALSE(job.wait(until(&words[1], Compare::not_equal, -2), 0ms));
    EXPECT_TRUE(job.wait(until(&words[1], Compare::at_most, -2), 0ms));
  });
}

TEST_P(Words, AWordCanSignalAPut) {
  if (memory() == Memory::gpu && !kHasKernels) GTEST_SKIP() << "built without the CUDA Toolkit";
  run(2, [](Job& job) {
    const auto data = job.allocate<Byte>(700000, memory());
    const auto flags = job.allocate<std::uint64_t>(2, memory());
    job.put_signal(data.data(), noise(700000, job.rank()).data(), 700000, atomic::set(&flags[0], 77),
                   1 - job.rank());
    job.put_signal<Byte>(nullptr, nullptr, 0, atomic::add(&flags[1], 77), 1 - job.rank());
    job.wait(all_of(flags.data(), 2, Compare::equal, 77));
    expect_bytes(data.data(), noise(700000, 1 - job.rank()), "the data before the flag");
  });
}

TEST_P(Words, BadAtomicsAndBatchesAreRefusedWhole) {
  run(2, [](Job& job) {
    const auto data = job.allocate<Byte>(64, memory());
    auto* word = reinterpret_cast<std::uint64_t*>(data.data());
    const auto refused = [](const std::string& text, const std::function<void()>& call) {
      expect_error(FARHEAP_INVALID_ARGUMENT, {text}, call);
    };
    refused("not aligned to 8",
            [&] { job.apply(atomic::add(reinterpret_cast<std::uint64_t*>(&data[4]), 1), 0); });
    refused("bitwise ones on integers",
            [&] { job.apply(atomic::bit_or(reinterpret_cast<float*>(word), 1), 0); });
    refused("cannot be a put's signal",
            [&] { job.put_signal<Byte>(nullptr, nullptr, 0, atomic::compare_swap(word, 0, 1), 0); });
    const Byte one = 1;
    const std::array batch{transfer(data.data(), &one, 1, 0), transfer(data.data(), &one, 1, 5)};
    refused("transfer 1: there is no rank 5", [&] { job.put_nbi(batch.data(), 2); });
    refused("transfer 1: the destination",
            [&] { job.put_nbi(strided(data.data(), 1L << 32, &one, 0, 1, 2, 0)); });
    job.barrier();
    expect_bytes(data.data(), Bytes(64), "memory that only refused calls named");
  });
}

ON_FABRICS(Words, Label::kernels, every_fabric_and_mix());

TEST(Requests, CanBePolledWaitedForOrWatched) {
  Cluster cluster(2);
  const pid_t far_daemon = cluster.daemon(1).id();
  cluster.run(2, [&](Job& job) {
    const auto data = job.allocate<int>(2, Memory::host);
    data[0] = 5 + job.rank();
    job.barrier();
    if (job.rank() == 1) return;
    job.quiet();
    freeze(far_daemon);
    const Request request = job.get_nbi(&data[1], &data[0], 1, 1);
    const Descriptor ready(request.descriptor());
    pollfd watch{.fd = ready.get(), .events = POLLIN};
    EXPECT_FALSE(request.test());
    EXPECT_FALSE(request.wait(20ms));
    EXPECT_EQ(poll(&watch, 1, 20), 0);
    kill(far_daemon, SIGCONT);
    EXPECT_EQ(poll(&watch, 1, 60000), 1);
    EXPECT_TRUE(request.test());
    request.wait();
    EXPECT_EQ(data[1], 6);
  });
}

TEST(HalfFloats, ConvertExactlyAndRoundTiesToEven) {
  EXPECT_EQ(to_float(Half{0x3c00}), 1.0F);
  EXPECT_EQ(to_float(Half{0x8001}), -0x1p-24F);
  EXPECT_EQ(to_float(Half{0x7bff}), 65504.0F);
  EXPECT_EQ(to_half(65520.0F).bits, 0x7c00);
  EXPECT_EQ(to_float(BFloat16{0xc040}), -3.0F);
  const auto check_neighbours = [](auto narrow, std::uint16_t end) {
    using Narrow = decltype(narrow(0.0F));
    for (std::uint16_t bits = 0; bits < end; ++bits) {
      const float low = to_float(Narrow{bits});
      const float middle = low + (to_float(Narrow{static_cast<std::uint16_t>(bits + 1)}) - low) / 2;
      ASSERT_EQ(narrow(low).bits, bits);
      ASSERT_EQ(narrow(std::nextafter(middle, 0.0F)).bits, bits);
      ASSERT_EQ(narrow(-middle).bits, 0x8000 + bits + bits % 2);
    }
  };
  check_neighbours(to_half, 0x7bff);
  check_neighbours(to_bfloat16, 0x7f7f);
}

}  // namespace
}  // namespace farheap::testing
