// A name has one meaning at a time, whichever daemons restart, pause or stay away.

#include "tests/harness/delay.hpp"
#include "tests/harness/endpoints.hpp"
#include "tests/harness/workload.hpp"

namespace farheap::testing {
namespace {

constexpr Duration kNamesHeartbeat = 1s;

std::vector<std::string> with_grace(const std::string& grace) {
  return {"--restart-grace=" + grace, "--heartbeat-limit=" + format_duration(kNamesHeartbeat)};
}

/// What `create` says once the directory answers.
farheap_status try_to_take(const Endpoint& endpoint, const std::string& name, std::string* why = nullptr) {
  for (const auto start = Clock::now();;) {
    try {
      publish_noise(endpoint, name, 7);
      return FARHEAP_OK;
    } catch (const Error& error) {
      if (why != nullptr) *why = error.what();
      if (error.status() != FARHEAP_UNAVAILABLE || Clock::now() - start > kTestTimeout) return error.status();
    }
  }
}

void publish_on(const Cluster& cluster, int node, const std::string& name) {
  in_process([&] { EXPECT_EQ(try_to_take(attach_to(cluster, node), name), FARHEAP_OK); });
}

/// Each rival is a new process, which is at the new daemon before the holder, as that is paused.
void expect_names_to_outlast_restarts(int nodes) {
  Cluster cluster(nodes, {"--restart-grace=1min", "--heartbeat-limit=2s"});
  const int last = nodes - 1;
  const SharedFlags shared;
  publish_on(cluster, last, "unheld");
  cli::Process holder(checked([&] {
    const Endpoint endpoint = attach_to(cluster, last, "endpoint");
    const Region held = endpoint.create("held", 1, Memory::host);
    held.publish();
    const Region unpublished = endpoint.create("unpublished", 1, Memory::host);
    const Region cache = endpoint.export_new(1, Memory::host, "export");
    shared[0] = 1;
    shared.await(1);
    for (const Region* region : {&held, &unpublished, &cache}) region->check();
  }));
  shared.await(0);
  for (const int signal : {SIGTERM, SIGKILL}) {
    freeze(holder.id());
    cluster.restart_daemon(last, signal);
    std::deque<cli::Process> rivals;
    for (const char* name : {"unheld", "held", "unpublished", "export", "endpoint"}) {
      rivals.emplace_back(checked(
          [&] { EXPECT_EQ(try_to_take(attach_to(cluster, last), name), FARHEAP_NAME_TAKEN) << name; }));
    }
    let_time_pass(20ms);  // no rival may get a name while its holder is stopped
    holder.signal(SIGCONT);
    expect_success(rivals);
  }
  shared[1] = 1;
  expect_success(holder);
}

TEST(Name, StaysTakenThroughARestartOfALoneDaemon) { expect_names_to_outlast_restarts(1); }

TEST(Name, StaysTakenThroughARestartOfANodeInACluster) { expect_names_to_outlast_restarts(2); }

TEST(Name, OfARegionStaysTakenWhileItsNodeIsAwayForLongerThanTheHeartbeatLimit) {
  Cluster cluster(2, with_grace("1h"));
  publish_on(cluster, 1, "weights");
  cluster.end_daemon(1, SIGKILL);
  in_process([&] {
    const Endpoint endpoint = attach_to(cluster, 0);
    EXPECT_TRUE(eventually([&] {
      std::string why;
      EXPECT_EQ(try_to_take(endpoint, "weights", &why), FARHEAP_NAME_TAKEN);
      return ::testing::Test::HasFailure() || why.find("node-1, which has been away") != std::string::npos;
    }));
    expect_error(FARHEAP_PEER_LOST, {"is on node node-1, which has been away", "1 h"},
                 [&] { endpoint.open("weights"); });
    expect_error(FARHEAP_PEER_LOST, {}, [&] { endpoint.remove("weights"); });
  });
  cluster.revive(1);
  in_process([&] { expect_noise(attach_to(cluster, 0).open("weights", kTestTimeout)); });
}

/// An update of the Helm chart replaces the registry and a node's daemon at the same time.
TEST(Name, StaysTakenIfTheDirectoryRestartsWhileItsNodeIsAway) {
  Cluster cluster(3, with_grace("1h"));
  publish_on(cluster, 1, "weights");
  let_time_pass(kNamesHeartbeat / 2);  // for a tick of the directory's timer
  in_process([&] { expect_noise(attach_to(cluster, 2).open("weights")); });
  cluster.end_daemon(1);
  cluster.restart_daemon(0);
  in_process([&] {
    const Endpoint endpoint = attach_to(cluster, 2);
    expect_name_refused(endpoint, "weights", "may be that of a region on node node-1");
    attach_to(cluster, 2, "an endpoint waits for no region");
  });
  cluster.revive(1);
  in_process([&] { EXPECT_EQ(try_to_take(attach_to(cluster, 2), "weights"), FARHEAP_NAME_TAKEN); });
}

TEST(Name, StaysTakenIfTheDirectoryIsPausedForLongerThanItsLease) {
  Cluster cluster(2, with_grace("0"));
  publish_on(cluster, 1, "weights");
  const SharedFlags shared;
  cli::Process rival(checked([&] {
    const Endpoint endpoint = attach_to(cluster, 0);
    shared[0] = 1;
    shared.await(1);
    EXPECT_EQ(try_to_take(endpoint, "weights"), FARHEAP_NAME_TAKEN);
  }));
  shared.await(0);
  freeze(cluster.daemon(0).id());
  let_time_pass(kNamesHeartbeat * 3 / 2);
  shared[1] = 1;
  cluster.daemon(0).signal(SIGCONT);
  expect_success(rival);
}

TEST(Name, IsFreeAtOnceAfterItsDaemonHasStoppedForGood) {
  Cluster cluster(2, with_grace("1h"));
  publish_on(cluster, 1, "weights");
  cluster.end_daemon(1, SIGINT);
  publish_on(cluster, 0, "weights");
}

TEST(Name, ThatWasGivenAwayKeepsItsNewMeaningWhenTheOldNodeReturnsAndNothingIsLost) {
  Cluster cluster(2, with_grace("0"));
  const SharedFlags shared;
  cli::Process holder(checked([&] {
    const Endpoint endpoint = attach_to(cluster, 1);
    publish_noise(endpoint, "weights", 100);
    const std::string handle = endpoint.open("weights").handle();
    const Region cache = endpoint.export_new(1, Memory::host, "cache");
    shared[0] = 1;
    shared.await(1);
    EXPECT_EQ(endpoint.open("weights", kTestTimeout).node(), "node-0");
    EXPECT_TRUE(eventually([&] { return fails_with(FARHEAP_NAME_TAKEN, [&] { cache.check(); }); }));
    expect_error(FARHEAP_NAME_TAKEN, {"export 'cache'", "given to something else"}, [&] { cache.check(); });

    const Region renamed = endpoint.open("weights~" + handle.substr(handle.size() - 16), kTestTimeout);
    EXPECT_EQ(renamed.handle(), handle);
    expect_noise(renamed);
    endpoint.remove("weights");
    expect_error(FARHEAP_NOT_FOUND, {}, [&] { endpoint.open("weights"); });
  }));
  shared.await(0);
  freeze(cluster.daemon(1).id());
  in_process([&] {
    const Endpoint endpoint = attach_to(cluster, 0);
    for (const char* name : {"weights", "cache"})
      EXPECT_TRUE(eventually([&] { return try_to_take(endpoint, name) == FARHEAP_OK; }));
  });
  cluster.daemon(1).signal(SIGCONT);
  shared[1] = 1;
  expect_success(holder);
}

TEST(Name, IsNotResolvedByANodeThatHasLostTheDirectoryForItsLease) {
  Cluster cluster(2, with_grace("0"));
  publish_on(cluster, 1, "weights");
  const SharedFlags shared;
  cli::Process reader(checked([&] {
    const Endpoint endpoint = attach_to(cluster, 1);
    const Region region = endpoint.open("weights");
    shared[0] = 1;
    EXPECT_TRUE(
        eventually([&] { return fails_with(FARHEAP_UNAVAILABLE, [&] { endpoint.open("weights"); }); }));
    expect_noise(endpoint.open_handle(region.handle()));
  }));
  shared.await(0);
  freeze(cluster.daemon(0).id());
  expect_success(reader);
  cluster.daemon(0).signal(SIGCONT);
}

TEST(Name, OfARemovedRegionIsNotBroughtBackByAHolderThatHasMissedTwoRestarts) {
  Cluster cluster(1, with_grace("1min"));
  const SharedFlags shared;
  publish_on(cluster, 0, "weights");
  cli::Process holder(checked([&] {
    const Endpoint endpoint = attach_to(cluster, 0);
    const Region region = endpoint.open("weights");
    shared[0] = 1;
    EXPECT_TRUE(eventually([&] { return fails_with(FARHEAP_REMOVED, [&] { region.check(); }); }));
    expect_error(FARHEAP_NOT_FOUND, {}, [&] { endpoint.open("weights"); });
  }));
  shared.await(0);
  freeze(holder.id());
  cluster.restart_daemon(0);
  in_process([&] { attach_to(cluster, 0).remove("weights"); });
  cluster.restart_daemon(0, SIGKILL);
  holder.signal(SIGCONT);
  expect_success(holder);
}

}  // namespace
}  // namespace farheap::testing
