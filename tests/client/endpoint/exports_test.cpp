// Exports: batches of blocks, their counter, and what their end does to others.
#include <poll.h>

#include <numeric>
#include <random>
#include <thread>

#include "tests/harness/endpoints.hpp"
#include "tests/harness/fabric.hpp"
#include "tests/harness/workload.hpp"

namespace farheap::testing {
namespace {

class Exports : public FabricTest {};
ON_EVERY_FABRIC(Exports);

TEST_P(Exports, TakeThousandsOfBlocksAndTheSignalComesLast) {
  constexpr std::size_t kBytes = 8 * kMiB;
  with_pair([](const Endpoint& near, const Endpoint& far) {
    const auto own = allocate_shareably(kBytes, memory());
    const Region cache = far.export_own(own.get(), kBytes);
    const Region target = near.open_handle(cache.handle());
    EXPECT_EQ(target.data(), nullptr);
    const Region exported = near.export_new(kBytes, memory());
    const auto plain = allocate_plainly(kBytes, memory());

    std::uint64_t signals = 0;
    for (const auto& [local, block] : {std::pair(exported.data<Byte>(), 2 * kKiB),
                                       {exported.data<Byte>(), 512 * kKiB},
                                       {plain.get(), 64 * kKiB}}) {
      std::vector<std::size_t> places(kBytes / block);
      std::iota(places.begin(), places.end(), 0);
      std::shuffle(places.begin(), places.end(), std::minstd_rand(block));
      const Bytes sent = noise(kBytes, block);
      Bytes expected(kBytes);
      std::vector<Block> blocks;
      for (std::size_t i = 0; i < places.size(); ++i) {
        blocks.push_back(block_at(places[i] * block, local + i * block, block));
        std::copy_n(&sent[i * block], block, &expected[places[i] * block]);
      }
      write_plainly(local, sent);
      const Operation arrival = cache.expect(signals += 3);
      EXPECT_FALSE(arrival.test());
      const Operation put = target.put(blocks, 3);
      arrival.wait();
      expect_bytes(own.get(), expected, "the put");
      put.wait();

      write_plainly(local, Bytes(kBytes));
      const Operation get = target.get(blocks, 1);
      cache.expect(++signals).wait();
      write_plainly(own.get(), Bytes(kBytes));  // the signal says that it has been read
      get.wait();
      expect_bytes(local, sent, "the get");
    }
    EXPECT_EQ(cache.count(), signals);
  });
}

TEST_P(Exports, AreNotTouchedOnceTheyAreWithdrawn) {
  with_pair([](const Endpoint& near, const Endpoint& far) {
    const auto own = allocate_shareably(2 * kMiB, memory());
    std::optional<Region> cache = far.export_own(own.get(), 2 * kMiB, "cache");
    const Region target = near.open("cache");
    const Region source = near.export_new(2 * kMiB, memory());
    write_plainly(source.data<Byte>(), noise(2 * kMiB, 1));
    const Operation never = cache->expect(UINT64_MAX);
    std::jthread writer([&] {
      expect_error(FARHEAP_REMOVED, {"export 'cache' has been withdrawn"}, [&] {
        for (;;) target.put(0, source.data<Byte>(), 2 * kMiB, 1);
      });
    });
    cache->expect(2).wait();
    cache.reset();
    write_plainly(own.get(), Bytes(2 * kMiB));
    writer.join();
    expect_bytes(own.get(), Bytes(2 * kMiB), "what was withdrawn");
    expect_error(FARHEAP_REMOVED, {}, [&] { never.wait(); });
    expect_error(FARHEAP_STALE, {}, [&] { far.open_handle(target.handle()); });
  });
}

TEST(Export, ThatIsClosedStillServesTheEndpointsOwnPutsOnAnIdleConnection) {
  const Cluster cluster(1);
  in_process([&] {
    const Endpoint endpoint = attach_to(cluster, 0);
    const Region to = endpoint.export_new(8 * kMiB, Memory::host);
    for (std::uint64_t seed = 0; seed < 5; ++seed) {
      std::optional<Region> from = endpoint.export_new(8 * kMiB, Memory::host);
      write_plainly(from->data<Byte>(), noise(8 * kMiB, seed));
      const Operation put = to.put({block_at(0, from->data<Byte>(), 8 * kMiB)});
      from.reset();
      put.wait();
      expect_bytes(to.data<Byte>(), noise(8 * kMiB, seed), "the put");
    }
  });
}

GPU_TEST(Export, OnAGpuIsServedByAWorkerThatNeverSpins) {
  const Cluster cluster(1, {"--progress=blocking"});
  in_process([&] {
    const Endpoint endpoint = attach_to(cluster, 0);
    const Region from = endpoint.export_new(8 * kMiB, Memory::gpu);
    const Region to = endpoint.export_new(8 * kMiB, Memory::gpu);
    write_plainly(from.data<Byte>(), noise(8 * kMiB, 1));
    to.put(0, from.data<Byte>(), 8 * kMiB);
    expect_bytes(to.data<Byte>(), noise(8 * kMiB, 1), "the put");
  });
}

TEST(Export, GoesWithItsProcessAndFailsOnlyWhatWasForIt) {
  const Cluster cluster(2);
  const cli::Process doomed(checked([&] {
    const Endpoint endpoint = attach_to(cluster, 1);
    const Region cache = endpoint.export_new(kMiB, Memory::host, "doomed");
    pause();
  }));
  in_process([&] {
    const Endpoint near = attach_to(cluster, 0);
    const Endpoint far = attach_to(cluster, 1);
    const Region sound = far.export_new(kMiB, Memory::host);
    const Region to_sound = near.open_handle(sound.handle());
    const Region to_doomed = near.open("doomed", kTestTimeout);
    const Bytes bytes = noise(kMiB, 1);
    doomed.signal(SIGKILL);
    expect_error(FARHEAP_PEER_LOST, {"export 'doomed' has gone with its process on node node-1"}, [&] {
      for (;;) {
        const Operation unharmed = to_sound.put({block_at(0, bytes.data(), kMiB)});
        to_doomed.put(0, bytes.data(), kMiB);
        unharmed.wait();
      }
    });
    expect_bytes(read_whole(to_sound).data(), bytes, "the other export");
    const Region successor = far.export_new(64, Memory::host, "doomed");
    expect_error(FARHEAP_PEER_LOST, {}, [&] { to_doomed.signal(); });
    expect_error(FARHEAP_STALE, {}, [&] { far.open_handle(to_doomed.handle()); });
  });
}

TEST(Export, OfANodeThatIsLostFailsItsOperationsAndNoOthers) {
  Cluster cluster(3);
  const SharedFlags shared;
  cli::Process user(checked([&] {
    const Endpoint near = attach_to(cluster, 0);
    const Endpoint sound = attach_to(cluster, 1);
    const Endpoint doomed = attach_to(cluster, 2);
    const std::array exports{sound.export_new(64, Memory::host), doomed.export_new(64, Memory::host)};
    const Region to_sound = near.open_handle(exports[0].handle());
    const Region to_doomed = near.open_handle(exports[1].handle());
    shared[0] = 1;
    expect_error(FARHEAP_PEER_LOST, {"node-2"}, [&] {
      for (;;) to_doomed.signal();
    });
    to_sound.signal();
    EXPECT_EQ(exports[0].count(), 1);
  }));
  shared.await(0);
  cluster.kill_daemon(2);
  expect_success(user);
}

TEST(Export, HasOperationsWhoseDescriptorsWakeAnEventLoop) {
  const Cluster cluster(1);
  in_process([&] {
    const Endpoint endpoint = attach_to(cluster, 0);
    const Region cache = endpoint.export_new(64, Memory::host);
    const auto is_readable = [](const Descriptor& descriptor, int milliseconds) {
      pollfd watched{descriptor.get(), POLLIN, 0};
      return poll(&watched, 1, milliseconds) == 1;
    };
    const Operation arrival = cache.expect(1);
    const Operation dropped = cache.expect(2);
    const Descriptor has_arrived(arrival.descriptor());
    EXPECT_FALSE(is_readable(has_arrived, 0));
    const Operation signal = cache.put({}, 1);
    EXPECT_TRUE(is_readable(Descriptor(signal.descriptor()), 120'000) && signal.test());
    EXPECT_TRUE(is_readable(has_arrived, 120'000) && arrival.test());
    dropped.cancel();
    EXPECT_TRUE(is_readable(Descriptor(dropped.descriptor()), 0));
    expect_error(FARHEAP_CANCELLED, {}, [&] { dropped.wait(); });
  });
}

TEST(Export, ThatStartsAtAnOddAddressTakesNoAtomicThatWouldBeMisaligned) {
  const Cluster cluster(1);
  in_process([&] {
    const Endpoint endpoint = attach_to(cluster, 0);
    const auto own = allocate_shareably(4096, Memory::host);
    const Region odd = endpoint.export_own(own.get() + 4, 64);
    expect_error(FARHEAP_PEER_LOST, {"misaligned", "multiple of 8"},
                 [&] { odd.fetch<std::uint64_t>(0, FARHEAP_ATOMIC_ADD, 1); });
    EXPECT_EQ(odd.fetch<std::uint32_t>(0, FARHEAP_ATOMIC_ADD, 1), 0);
    EXPECT_EQ(own.get()[4], 1);
  });
}

TEST(Export, IsRefusedForPrivateMemoryAndPastTheLimit) {
  const Cluster cluster(1);
  in_process([&] {
    const Endpoint endpoint = attach_to(cluster, 0);
    Bytes heap(kMiB);
    expect_error(FARHEAP_INVALID_ARGUMENT, {"private to this process"},
                 [&] { endpoint.export_own(heap.data(), kMiB); });
    std::vector<Region> exports;
    while (exports.size() < 256) exports.push_back(endpoint.export_new(1, Memory::host));
    expect_error(FARHEAP_EXHAUSTED, {"256 exports"}, [&] { endpoint.export_new(1, Memory::host); });
    exports.pop_back();
    EXPECT_EQ(endpoint.export_new(1, Memory::host).count(), 0);
  });
}

}  // namespace
}  // namespace farheap::testing
