// Gets into memory that the daemon cannot reach, against a ring whose consumer is the test.
#include <thread>

#include "client/src/rma/host_caller.hpp"
#include "daemon/proxy/channel/ring_reader.hpp"
#include "farheap/impl/rma/batches.hpp"
#include "tests/harness/bytes.hpp"
#include "tests/harness/cluster.hpp"

namespace farheap::testing {
namespace {

TEST(StagedGets, ABatchIsQueuedWholeBeforeAnyOfItsGetsIsAnswered) {
  constexpr std::size_t kGets = 100;
  constexpr std::size_t kBytes = 5000;  // which takes two commands
  const Bytes far = noise(2 * kGets * kBytes, 1);
  Bytes own_heap(far.size());
  const auto shared = std::make_shared<daemon::SharedRing>(Producer::host);
  daemon::RingReader reader(shared);
  impl::ProducerState producer{};
  const std::array<impl::Peer, 2> peers{};
  const client::HostContext context{{.size = 2,
                                     .heaps = {own_heap.data()},
                                     .heap_limits = {own_heap.size()},
                                     .peers = peers.data(),
                                     .ring = &shared->ring(),
                                     .producer = &producer,
                                     .status = &shared->ring().status,
                                     .timeout_ns = FARHEAP_FOREVER}};

  Bytes got(kGets * kBytes);
  const std::jthread caller([&] {
    EXPECT_TRUE(impl::transfer_each(
        client::HostCaller(-1, nullptr, false), context, kGets, false,
        [&](std::uint64_t i) { return transfer(&got[i * kBytes], &own_heap[2 * i * kBytes], kBytes, 1); }));
  });
  const bool is_whole = eventually([&] { return reader.published() == 2 * kGets; });
  if (!is_whole) shared->set_failed();
  ASSERT_TRUE(is_whole);

  impl::Ticket ticket = 0;
  for (impl::Command command{}; ticket + 1 < 2 * kGets;) {
    if (!reader.take(ticket, command)) continue;
    std::memcpy(reader.staging(ticket), &far.at(command.remote.offset), command.bytes);
    reader.hand_over(ticket);
  }
  ASSERT_TRUE(eventually([&] {
    reader.publish();
    return !reader.awaits_collection();
  }));
  for (std::size_t i = 0; i < kGets; ++i)
    ASSERT_EQ(std::memcmp(&got[i * kBytes], &far[2 * i * kBytes], kBytes), 0) << i;
}

}  // namespace
}  // namespace farheap::testing
