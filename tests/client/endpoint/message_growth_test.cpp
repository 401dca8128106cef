// What an endpoint holds is bounded, and what an operation costs does not grow with it.

#include <filesystem>

#include "tests/harness/endpoints.hpp"
#include "tests/harness/processes.hpp"
#include "tests/harness/sanitizers.hpp"
#include "tests/harness/workload.hpp"

namespace farheap::testing {
namespace {

/// The CPU time for `repeats` of `action`, in the best of several runs.
double least_cpu_seconds(const std::function<void()>& action, clockid_t clock = CLOCK_THREAD_CPUTIME_ID,
                         int repeats = 200) {
  const auto now = [clock] {
    timespec time{};
    clock_gettime(clock, &time);
    return static_cast<double>(time.tv_sec) + static_cast<double>(time.tv_nsec) / 1e9;
  };
  double least = 1e9;
  for (int run = 0; run < 5; ++run) {
    const double start = now();
    for (int i = 0; i < repeats; ++i) action();
    least = std::min(least, now() - start);
  }
  return least;
}

std::size_t count_own_descriptors() {
  const std::filesystem::directory_iterator descriptors("/proc/self/fd");
  return std::distance(begin(descriptors), end(descriptors));
}

TEST(MessageCosts, DoNotGrowWithTheReceivesAndCounterWaitsThatArePosted) {
  const Cluster cluster(1);
  in_process([&] {
    const Endpoint endpoint = attach_to(cluster, 0);
    const Region counted = endpoint.export_new(8, Memory::host);
    const auto post_and_cancel = [&] {
      EXPECT_FALSE(endpoint.receive({0}).test());
      EXPECT_FALSE(counted.expect(1).test());
    };
    const double among_few = least_cpu_seconds(post_and_cancel);
    std::vector<Operation> posted;
    for (std::uint64_t number = 1; number <= 3000; ++number) {
      posted.push_back(endpoint.receive({number}));
      posted.push_back(counted.expect(number));
    }
    EXPECT_LT(least_cpu_seconds(post_and_cancel), 8 * among_few);
  });
}

TEST(MessageCosts, DoNotGrowWithIdlePeersWhichTakeNoDescriptors) {
  constexpr int kProcesses = 10;
  constexpr int kPeersEach = 20;
  const Cluster cluster(1);
  const SharedFlags shared;
  enum Word { kTurn, kConnected };
  std::deque<cli::Process> clients;
  for (int turn = 1; turn <= kProcesses; ++turn) {
    clients.emplace_back(checked([&] {
      shared.await(kTurn, turn);
      std::deque<Endpoint> endpoints;
      while (endpoints.size() < kPeersEach) endpoints.emplace_back(attach_to(cluster, 0)).connect("server");
      ++shared[kConnected];
      pause();
    }));
  }
  in_process([&] {
    const Endpoint server = attach_to(cluster, 0, "server");
    const auto exchange = [&] {
      server.send(server.self(), 0).wait();
      server.receive({0}).wait();
    };
    exchange();
    const Operation never = server.receive({1});
    const auto look = [&] { EXPECT_FALSE(never.test()); };
    const double among_few = least_cpu_seconds(look);
    const std::size_t descriptors = count_own_descriptors();
    for (const cli::Process& client : clients) {
      shared.await(kConnected, ++shared[kTurn]);
      freeze(client.id());  // so that their threads take no time
    }
    exchange();
    EXPECT_LT(least_cpu_seconds(look), 4 * among_few);
    EXPECT_EQ(count_own_descriptors(), descriptors);
  });
}

TEST(ExportCosts, InTheDaemonDoNotGrowWithIdleConnections) {
  Cluster cluster(1, {"--progress=blocking"});  // so that its CPU time is all work
  clockid_t daemon_clock{};
  ASSERT_EQ(clock_getcpuclockid(cluster.daemon(0).id(), &daemon_clock), 0);
  in_process([&] {
    const Endpoint endpoint = attach_to(cluster, 0);
    const auto export_and_close = [&] { endpoint.export_new(1, Memory::host); };
    const Region target = endpoint.export_new(1, Memory::host);
    const double among_few = least_cpu_seconds(export_and_close, daemon_clock, 20);
    std::vector<Region> idle;
    while (idle.size() < 500) idle.push_back(endpoint.open_handle(target.handle()));
    EXPECT_LT(least_cpu_seconds(export_and_close, daemon_clock, 20), 3 * among_few);
  });
}

TEST(MessagesOfSendersThatHaveGone, AreKeptUpToALimitAfterWhichNewSendersWait) {
  const Cluster cluster(1);
  in_process([&] {
    const Endpoint server = attach_to(cluster, 0);
    const Bytes data = noise(8 * kKiB, 1);
    const auto look = [&] { EXPECT_FALSE(server.receive({1}).test()); };
    const double among_few = least_cpu_seconds(look);
    // A small message is sent before the answer to a later one comes, unless it has to wait for its receive.
    const auto must_wait = [&](const Endpoint& sender, const Operation& send) {
      const Operation later = sender.send(server.self(), 2);
      server.receive({2}).wait();
      later.wait();
      return !send.test();
    };
    std::uint64_t kept = 0;
    for (; kept < 40'000; kept += 255) {
      const Endpoint sender = attach_to(cluster, 0);
      std::vector<Operation> sends;
      while (sends.size() < 255)
        sends.push_back(sender.send(server.self(), 7, {part(data.data(), data.size())}));
      if (must_wait(sender, sends.back())) break;
    }
    ASSERT_GT(kept, 200 * kMiB / data.size());
    ASSERT_LT(kept, 40'000);
    EXPECT_LT(least_cpu_seconds(look), 8 * among_few);

    const Endpoint sender = attach_to(cluster, 0);
    const Operation slowed = sender.send(server.self(), 3, {part(data.data(), 5)});
    EXPECT_TRUE(must_wait(sender, slowed));
    EXPECT_EQ(server.receive({3}).message().bytes, 5);
    slowed.wait();
    for (; kept > 0; --kept) ASSERT_TRUE(server.receive({7}).test());
    EXPECT_FALSE(server.receive({7}).test());
    EXPECT_TRUE(eventually([&] { return sender.send(server.self(), 4).wait(10ms); }));
  });
}

TEST(EndpointLimits, CanBeReachedWith1024DescriptorsAndRefuseOneCall) {
  Cluster cluster(1);
  limit_descriptors(cluster.daemon(0).id(), 1024, LimitKind::soft_and_hard);
  in_process([&] {
    limit_descriptors(0, 1024, LimitKind::soft_and_hard);
    const Endpoint owner = attach_to(cluster, 0);
    const Endpoint user = attach_to(cluster, 0);
    std::vector<Region> exports;
    while (exports.size() < 256) exports.push_back(owner.export_new(1, Memory::host));
    expect_error(FARHEAP_EXHAUSTED, {"256 exports"}, [&] { owner.export_new(1, Memory::host); });
    std::vector<Region> opened;
    while (opened.size() < 1024) opened.push_back(user.open_handle(exports[0].handle()));
    expect_error(FARHEAP_EXHAUSTED, {"1024 regions and peers"}, [&] { user.send(owner.self(), 0).wait(); });
    opened.front().signal();
    opened.pop_back();
    user.send(owner.self(), 0).wait();
    EXPECT_EQ(exports[0].count(), 1);
  });
}

TEST(EndpointLimits, OfDescriptorsRefuseOneCallAndEndNoOtherConnection) {
  SKIP_UNDER_UBSAN();
  const Cluster cluster(1);
  in_process([&] {
    const Endpoint endpoint = attach_to(cluster, 0);
    const Region cache = endpoint.export_new(1, Memory::host);
    const Operation receive = endpoint.receive({1, endpoint.self()});
    // The library's thread closes the descriptors of one answer before it reads the next.
    EXPECT_TRUE(fails_with(FARHEAP_NOT_FOUND, [&] { endpoint.open("nothing"); }));
    limit_descriptors(0, 256, LimitKind::soft_and_hard);
    std::vector<Descriptor> all;
    while (all.emplace_back(dup(STDERR_FILENO))) continue;
    expect_error(FARHEAP_EXHAUSTED, {"ulimit -n"}, [&] { endpoint.open_handle(cache.handle()); });
    all.clear();
    endpoint.send(endpoint.self(), 1).wait();
    receive.wait();
    endpoint.open_handle(cache.handle()).signal();
  });
}

}  // namespace
}  // namespace farheap::testing
