// Sends and receives within a team, and calls that a host thread does not wait for.
#include "tests/harness/bytes.hpp"
#include "tests/harness/cluster.hpp"

namespace farheap::testing {
namespace {

TEST(SendAndReceive, MessagesArriveInOrderWhileOtherRanksTakeNoPart) {
  Cluster(2).run(4, [](Job& job) {
    const Team team = job.world().split(3, -1, 4);
    for (const int receiver : {1, 3}) {
      for (const std::size_t bytes : {0, 3, 70'000, 5'000'001}) {
        const Bytes sent = noise(bytes, bytes + receiver);
        Bytes received(bytes);
        if (team.rank() == 0) team.run(send_to(sent.data(), bytes, receiver));
        if (team.rank() != receiver) continue;
        team.run(receive_from(received.data(), bytes, 0));
        EXPECT_EQ(received, sent);
      }
    }
  });
}

TEST(SendAndReceive, RanksThatSendInACircleUseAGroupOrRequests) {
  Cluster(2).run(3, [](Job& job) {
    constexpr std::size_t kBytes = 300'000;
    const int next = (job.rank() + 1) % 3;
    const int previous = (job.rank() + 2) % 3;
    const Bytes own = noise(kBytes, job.rank());
    std::array<Bytes, 3> received{Bytes(kBytes), Bytes(kBytes), Bytes(kBytes)};
    const CollectiveRequest send = job.world().start(send_to(own.data(), kBytes, next));
    job.world().run(receive_from(received[0].data(), kBytes, previous));
    send.wait();
    job.world().run_group({send_to(own.data(), kBytes, previous), send_to(own.data(), kBytes, job.rank()),
                           receive_from(received[1].data(), kBytes, next),
                           receive_from(received[2].data(), kBytes, job.rank())});
    EXPECT_EQ(received, (std::array{noise(kBytes, previous), noise(kBytes, next), own}));
  });
}

TEST(SendAndReceive, BadCallsAreRefusedAndTheRanksGoOn) {
  Cluster(1).run(2, [](Job& job) {
    const Team world = job.world();
    std::array<float, 4> data{1, 2, 3, static_cast<float>(job.rank())};
    const auto message = [&](std::size_t count) {
      return job.rank() == 0 ? send_to(data.data(), count, 1) : receive_from(data.data(), count, 0);
    };
    expect_error(FARHEAP_DISAGREEMENT,
                 {"rank 0 called send or receive of 8 bytes", "rank 1 called send or receive of 12 bytes"},
                 [&] { world.run(message(2 + job.rank())); });
    expect_error(FARHEAP_INVALID_ARGUMENT, {"rank 2 is not in the team"},
                 [&] { world.run(send_to(data.data(), 1, 2)); });
    expect_error(FARHEAP_INVALID_ARGUMENT, {"in the same group"},
                 [&] { world.run(send_to(data.data(), 1, job.rank())); });
    expect_error(FARHEAP_INVALID_ARGUMENT, {"only sends and receives"},
                 [&] { world.run_group({barrier()}); });
    world.run(message(4));
    EXPECT_EQ(data[3], 0);
  });
}

TEST(StartedCollectives, RunInOrderAndReportTheirErrorsAtTheWait) {
  Cluster(2).run(2, [](Job& job) {
    const Counter go = job.counter(Memory::host);
    std::vector<int> data(100'000, 1);
    Team team = job.world().split(0, 1, 2);
    if (job.rank() == 1) job.wait(go, 1);
    const auto doubling = all_reduce(data.data(), data.data(), data.size(), Reduce::sum);
    const CollectiveRequest first = team.start(doubling);
    if (job.rank() == 0) {
      EXPECT_FALSE(first.wait(5ms));
      job.signal(go, 1);
    }
    const CollectiveRequest wrong = team.start(broadcast(data.data(), data.data(), 1, job.rank()));
    team.run(doubling);
    EXPECT_TRUE(first.test());
    expect_error(FARHEAP_DISAGREEMENT, {"with root 0", "with root 1"}, [&] { wrong.wait(); });

    const CollectiveRequest last = team.start(doubling);
    team = Team();  // which does not cancel the call
    last.wait();
    EXPECT_EQ(data, std::vector<int>(data.size(), 8));
  });
}

TEST(StartedCollectives, EndWhenTheJobFails) {
  const Cluster cluster(1);
  auto ranks = cluster.start(2, [](const Options& options) {
    Job job = join(options);
    const Counter started = job.counter(Memory::host);
    if (job.rank() == 1) {
      job.wait(started, 1);
      return job.abandon("it was told to");
    }
    int value = 0;
    const std::array requests{job.world().start(sync()), job.world().start(receive_from(&value, 1, 1))};
    job.signal(started, 1);
    for (const CollectiveRequest& request : requests)
      expect_error(FARHEAP_JOB_FAILED, {"it was told to"}, [&] { request.wait(); });
  });
  expect_success(ranks);
}

}  // namespace
}  // namespace farheap::testing
