// A write that is interrupted does not go on once the rank's status word has been set.
#include "daemon/proxy/deliver/write_guard.hpp"

#include "tests/harness/workload.hpp"

namespace farheap::testing {
namespace {

TEST(WriteGuard, WritesAnyLengthAtAnyPlaceUntilTheStatusIsSet) {
  std::uint64_t status = 0;
  const daemon::WriteGuard guard(&status);
  const Bytes source = noise(300, 1);
  const auto write = [&](Bytes& to, std::size_t offset, std::size_t bytes) {
    guard.write_host(reinterpret_cast<std::byte*>(&to[offset]),
                     reinterpret_cast<const std::byte*>(source.data()), bytes);
  };
  for (const std::size_t bytes : {1, 2, 3, 4, 8, 9, 300}) {
    for (std::size_t offset = 0; offset <= 8; ++offset) {
      Bytes written(320);
      Bytes expected = written;
      status = 1;
      EXPECT_THROW(write(written, offset, bytes), daemon::WriteRefused);
      EXPECT_EQ(written, expected);
      status = 0;
      write(written, offset, bytes);
      std::copy_n(source.begin(), bytes, &expected[offset]);
      EXPECT_EQ(written, expected);
    }
  }
}

TEST(WriteGuard, AWriteThatAStopHasInterruptedIsNotFinished) {
#ifdef FARHEAP_HAS_RSEQ
  if (__rseq_size == 0) GTEST_SKIP() << "this system has no restartable sequences";
#else
  GTEST_SKIP() << "this build has no restartable sequences";
#endif
  constexpr std::size_t kBytes = kMiB;
  for (const std::size_t bytes : {std::size_t{8}, kBytes, std::size_t{8}, kBytes, std::size_t{8}}) {
    auto* const shared = static_cast<std::uint64_t*>(
        mmap(nullptr, 8 + kBytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0));
    auto* const target = reinterpret_cast<std::byte*>(shared + 1);
    cli::Process writer([&] {
      const daemon::WriteGuard guard(shared);
      const std::vector source(bytes, std::byte{7});
      try {
        for (;;) guard.write_host(target, source.data(), bytes);
      } catch (const daemon::WriteRefused&) {
        return 0;
      }
    });
    EXPECT_TRUE(eventually([&] { return std::atomic_ref(shared[1]).load() != 0; }));
    freeze(writer.id());
    shared[0] = 1;
    std::fill_n(target, bytes, std::byte{});
    writer.signal(SIGCONT);
    expect_success(writer);
    EXPECT_EQ(std::count(target, target + bytes, std::byte{}), bytes);
    munmap(shared, 8 + kBytes);
  }
}

}  // namespace
}  // namespace farheap::testing
