// Named regions: their making, their use from near and far, and their end.
#include <sys/resource.h>

#include <thread>

#include "tests/harness/endpoints.hpp"
#include "tests/harness/fabric.hpp"
#include "tests/harness/programs.hpp"
#include "tests/harness/workload.hpp"

namespace farheap::testing {
namespace {

class NamedRegions : public FabricTest {};
ON_EVERY_FABRIC(NamedRegions);

TEST_P(NamedRegions, OutliveTheirWriterAndAreReadAndWrittenFromAnyNode) {
  constexpr std::size_t kBytes = 3 * kMiB + 5;
  with_cluster(2, {}, [](Cluster& cluster) {
    in_process([&] { publish_noise(attach_to(cluster, 0), "weights", kBytes, memory()); });
    const bool may_map = link() != Link::unmapped;
    in_process([&] {
      const Endpoint near = attach_to(cluster, 0);
      const Endpoint far = attach_to(cluster, cluster.size() - 1);
      const Region mapped = near.open("weights");
      const Region reached = far.open_handle(mapped.handle());
      EXPECT_EQ(reached.data() != nullptr, may_map && !spans_nodes());
      ASSERT_EQ(mapped.data() != nullptr, may_map);
      EXPECT_EQ(farheap_region_describe(mapped.get())->gpu, may_map && memory() == Memory::gpu ? 0 : -1);
      EXPECT_EQ(reached.name() + reached.node(), "weightsnode-0");
      EXPECT_EQ(reached.memory(), memory());
      if (may_map) expect_bytes(mapped.data<Byte>(), noise(kBytes, kBytes), "the mapping");
      expect_noise(reached);

      Bytes expected = noise(kBytes, kBytes);
      const auto local = allocate_plainly(kMiB, memory());
      for (const std::size_t bytes : {1UL, 8UL, 4097UL, kMiB}) {
        const Bytes patch = noise(bytes, bytes);
        write_plainly(local.get(), patch);
        reached.put(kBytes - bytes - bytes / 2, local.get(), bytes);
        std::copy(patch.begin(), patch.end(), &expected[kBytes - bytes - bytes / 2]);
        reached.get(local.get(), 3, bytes);
        expect_bytes(local.get(), {&expected[3], &expected[3 + bytes]}, "a get");
      }
      expect_bytes(may_map ? mapped.data<Byte>() : read_whole(mapped).data(), expected, "the puts");
    });
  });
}

TEST_P(NamedRegions, HaveAtomicsThatAreAtomicAmongAllWhoOpenThem) {
  constexpr std::uint64_t kEach = 200;
  with_pair([](const Endpoint& near, const Endpoint& far) {
    const Region made = near.create("words", 16, memory());
    made.publish();
    std::array<std::vector<std::uint64_t>, 3> tickets;
    {
      std::vector<std::jthread> takers;
      takers.reserve(tickets.size());
      for (std::vector<std::uint64_t>& taken : tickets) {
        takers.emplace_back([&, region = (&taken == tickets.data() ? near : far).open("words")] {
          while (taken.size() < kEach) taken.push_back(region.fetch<std::uint64_t>(8, FARHEAP_ATOMIC_ADD, 1));
        });
      }
    }
    std::set<std::uint64_t> distinct;
    for (const auto& taken : tickets) distinct.insert(taken.begin(), taken.end());
    EXPECT_EQ(distinct.size(), 3 * kEach);
    const Region reached = far.open("words");
    EXPECT_EQ(reached.fetch<std::uint32_t>(4, FARHEAP_ATOMIC_COMPARE_SWAP, 7, 0), 0);
    EXPECT_EQ(reached.fetch<std::uint32_t>(4, FARHEAP_ATOMIC_COMPARE_SWAP, 9, 0), 7);
    EXPECT_EQ(made.fetch<std::uint64_t>(0, FARHEAP_ATOMIC_READ), std::uint64_t{7} << 32U);
    near.remove("words");
  });
}

TEST(NamedRegion, IsNeverVisibleIfItsWriterDiesBeforePublishing) {
  const Cluster cluster(2);
  const SharedFlags shared;
  const cli::Process writer(checked([&] {
    const Endpoint endpoint = attach_to(cluster, 1);
    const Region region = endpoint.create("weights", kMiB, Memory::host);
    shared[0] = 1;
    pause();
  }));
  shared.await(0);
  in_process([&] {
    for (const int node : {0, 1}) {
      const Endpoint endpoint = attach_to(cluster, node);
      expect_error(FARHEAP_NOT_FOUND, {"'weights'", "farheap regions"}, [&] { endpoint.open("weights"); });
      expect_error(FARHEAP_NAME_TAKEN, {"region 'weights' on node node-1", "being written"},
                   [&] { endpoint.create("weights", 1, Memory::host); });
    }
    writer.signal(SIGKILL);
    const Endpoint endpoint = attach_to(cluster, 0);
    EXPECT_TRUE(eventually([&] {
      return !fails_with(FARHEAP_NAME_TAKEN, [&] { endpoint.create("weights", 1, Memory::host); });
    }));
    expect_error(FARHEAP_NOT_FOUND, {}, [&] { endpoint.open("weights"); });
  });
}

TEST(NamedRegion, GoesToOneOfManyWhoWantItsNameAtOnce) {
  const Cluster cluster(3);
  const SharedFlags shared;
  auto makers = cluster.start(6, [&](const Options& options) {
    const Endpoint endpoint = attach({options.socket});
    for (int name = 0; name < 20; ++name) {
      if (!fails_with(FARHEAP_NAME_TAKEN, [&] { publish_noise(endpoint, cat(name), 64); })) ++shared[name];
    }
  });
  expect_success(makers);
  for (int name = 0; name < 20; ++name) EXPECT_EQ(shared[name], 1) << name;
}

TEST(NamedRegion, CanBeRemovedWhileItIsOpenAndItsMemoryThenGoes) {
  Cluster cluster(2);
  const pid_t daemon = cluster.daemon(0).id();
  in_process([&] {
    const Endpoint near = attach_to(cluster, 0);
    const Endpoint far = attach_to(cluster, 1);
    publish_noise(near, "weights", kMiB);
    const Region mapped = near.open("weights");
    const Region reached = far.open("weights");
    std::jthread reader([&] {
      expect_error(FARHEAP_REMOVED, {"region 'weights' has been removed"}, [&] {
        for (;;) expect_noise(reached);
      });
    });
    const auto is_mapped = [&] {
      return read_file(cat("/proc/", daemon, "/maps")).find("farheap-region") != std::string::npos;
    };
    EXPECT_TRUE(is_mapped());
    far.remove("weights");
    reader.join();
    EXPECT_TRUE(
        eventually([&] { return fails_with(FARHEAP_REMOVED, [&] { mapped.check(); }) && !is_mapped(); }));
    expect_bytes(mapped.data<Byte>(), noise(kMiB, kMiB), "the mapping");
    expect_error(FARHEAP_REMOVED, {}, [&] { read_whole(reached); });
    expect_error(FARHEAP_NOT_FOUND, {"'weights'"}, [&] { far.remove("weights"); });

    publish_noise(far, "weights", 64);
    expect_error(FARHEAP_STALE, {mapped.handle(), "is stale"}, [&] { near.open_handle(mapped.handle()); });
    expect_noise(near.open("weights"));
  });
}

TEST(NamedRegion, EndsWithItsTimeToLive) {
  const Cluster cluster(1);
  in_process([&] {
    const Endpoint endpoint = attach_to(cluster, 0);
    publish_noise(endpoint, "long", 64, Memory::host, 1h);
    const Region brief = endpoint.create("brief", 64, Memory::host);
    brief.publish(100ms);
    EXPECT_TRUE(eventually([&] { return fails_with(FARHEAP_REMOVED, [&] { brief.check(); }); }));
    expect_error(FARHEAP_REMOVED, {"has expired"}, [&] { brief.check(); });
    expect_error(FARHEAP_NOT_FOUND, {}, [&] { endpoint.open("brief"); });
    expect_noise(endpoint.open("long"));
  });
}

TEST(NamedRegion, CanBeAwaitedByItsName) {
  const Cluster cluster(2);
  const SharedFlags shared;
  cli::Process reader(checked([&] {
    const Endpoint endpoint = attach_to(cluster, 1);
    expect_error(FARHEAP_NOT_FOUND, {}, [&] { endpoint.open("late", 20ms); });
    shared[0] = 1;
    expect_noise(endpoint.open("late", kTestTimeout));
  }));
  shared.await(0);
  in_process([&] { publish_noise(attach_to(cluster, 0), "late", 64); });
  expect_success(reader);
}

TEST(NamedRegion, RefusesBadArgumentsAndGoesOn) {
  const Cluster cluster(2, {"--user-pinned-memory=64MiB"});
  in_process([&] {
    const Endpoint near = attach_to(cluster, 0);
    const Endpoint far = attach_to(cluster, 1, "far");
    const auto refuses = [](const std::string& words, const std::function<void()>& action) {
      expect_error(FARHEAP_INVALID_ARGUMENT, {words}, action);
    };
    refuses("1 to 255 bytes", [&] { near.create("", 1, Memory::host); });
    refuses("1 to 255 bytes", [&] { near.create(std::string(256, 'x'), 1, Memory::host); });
    refuses("1 to 255 bytes", [&] { near.open(std::string(100000, 'x')); });
    refuses("1 byte to 1 TiB", [&] { near.create("x", 0, Memory::host); });
    refuses("1 byte to 1 TiB", [&] { near.create("x", SIZE_MAX, Memory::host); });
    refuses("knows no group", [&] { near.create("x", 1, Memory::host, "no such group"); });
    refuses("knows no user", [&] { near.open("x", {}, "no such user"); });
    refuses("connect to it", [&] { near.open("far"); });
    refuses("goes only with its process", [&] { near.remove("far"); });
    for (const char* handle :
         {"", "fhr1-", "fhr1-0-12", "fhr2-0-00000000000000a1", "fhr1-0-00000000000000a1 "})
      refuses("is not a handle", [&] { near.open_handle(handle); });
    expect_error(FARHEAP_EXHAUSTED, {"user_pinned_memory"},
                 [&] { near.create("x", 65 * kMiB, Memory::host); });

    publish_noise(near, "x\n\x1b[31m", 100);
    expect_error(FARHEAP_NAME_TAKEN, {"remove that first", "x\\"},
                 [&] { far.export_new(1, Memory::host, "x\n\x1b[31m"); });
    refuses("takes no messages", [&] { far.connect("x\n\x1b[31m"); });
    for (const Endpoint* endpoint : {&near, &far}) {
      const Region region = endpoint->open("x\n\x1b[31m");
      Bytes zeros(8);
      refuses("8 bytes at offset 93", [&] { region.put(93, zeros.data(), 8); });
      refuses("block 1: 8 bytes at offset", [&] {
        region.put({block_at(0, zeros.data(), 8), block_at(SIZE_MAX, zeros.data(), 8)}).wait();
      });
      refuses("is null", [&] { region.get<Byte>(nullptr, 0, 1); });
      refuses("not aligned", [&] { region.fetch<std::uint64_t>(4, FARHEAP_ATOMIC_READ); });
      refuses("has no counter", [&] { region.signal(); });
      refuses("only the maker of an export", [&] { region.count(); });
      refuses("published already", [&] { region.publish(); });
      expect_noise(region);
    }
  });
}

TEST(NamedRegion, ThatPassesTheLimitOnAFilesSizeIsRefusedWithItsName) {
  const Cluster cluster(1);
  in_process([&] {
    const Endpoint endpoint = attach_to(cluster, 0);
    const rlimit limit{kGiB, kGiB};
    ASSERT_EQ(setrlimit(RLIMIT_FSIZE, &limit), 0);
    expect_error(FARHEAP_EXHAUSTED, {"ulimit -f"},
                 [&] { endpoint.create("weights", 2 * kGiB, Memory::host); });
    expect_error(FARHEAP_EXHAUSTED, {"ulimit -f"}, [&] { endpoint.export_new(2 * kGiB, Memory::host); });
    publish_noise(endpoint, "weights", 64);
  });
}

TEST(NamedRegion, IsMappedInAForkedChildWhichCanEndNothingOfItsParents) {
  const Cluster cluster(1);
  in_process([&] {
    std::optional<Endpoint> endpoint = attach_to(cluster, 0, "parent");
    publish_noise(*endpoint, "weights", 64);
    std::vector<Region> regions;
    regions.push_back(endpoint->open("weights"));
    regions.push_back(endpoint->create("unpublished", 64, Memory::host));
    regions.push_back(endpoint->export_new(64, Memory::host, "cache"));
    for (const Region& region : regions) write_plainly(region.data<Byte>(), noise(64, 64));
    cli::Process child([&] {
      for (const Region& region : regions) expect_bytes(region.data<Byte>(), noise(64, 64), region.name());
      expect_error(FARHEAP_INVALID_ARGUMENT, {"forked child"}, [&] { read_whole(regions[0]); });
      expect_error(FARHEAP_INVALID_ARGUMENT, {"forked child"}, [&] { regions[1].publish(); });
      regions.clear();
      endpoint.reset();
      return ::testing::Test::HasFailure() ? 1 : 0;
    });
    expect_success(child);
    regions[1].publish();
    for (const char* name : {"weights", "unpublished", "cache"}) expect_noise(endpoint->open(name));
  });
}

TEST(NamedRegion, StaysMappedAfterItsEndpoint) {
  const Cluster cluster(1);
  in_process([&] {
    std::optional<Endpoint> endpoint = attach_to(cluster, 0);
    publish_noise(*endpoint, "weights", 64);
    const Region region = endpoint->open("weights");
    endpoint.reset();
    expect_error(FARHEAP_INVALID_ARGUMENT, {"has been detached"}, [&] { read_whole(region); });
    expect_bytes(region.data<Byte>(), noise(64, 64), "the mapping");
  });
}

}  // namespace
}  // namespace farheap::testing
