// Daemons whose registry is a real etcd.
#include <csignal>

#include "tests/daemon/cluster/etcd_server.hpp"
#include "tests/harness/delay.hpp"
#include "tests/harness/endpoints.hpp"
#include "tests/harness/workload.hpp"

namespace farheap::testing {
namespace {

class Etcd : public Daemons {
 protected:
  void SetUp() override {
    if (!EtcdServer::installed()) GTEST_SKIP() << "etcd is not installed";
    etcd_.emplace();
    etcd_->entries();  // which waits until it serves
  }

  /// Returns its address.
  std::string start_node(const std::string& name, const std::string& limit = "1s",
                         const std::string& listen = "127.0.0.1:0") {
    return start(name,
                 {"--node", name, "--listen", listen, "--registry", registry(), "--heartbeat-limit", limit})
        .daemon.listen();
  }
  std::string registry() const { return "etcd://" + etcd_->address(); }

  /// Those under /farheap/`kind`/, without that.
  Words keys(const std::string& kind) const {
    const std::string prefix = cat("/farheap/", kind, '/');
    Words found;
    for (const auto& [key, value] : etcd_->entries()) {
      if (key.starts_with(prefix)) found.push_back(key.substr(prefix.size()));
    }
    return found;
  }
  void await_count(const std::string& kind, std::size_t count) const {
    EXPECT_TRUE(eventually([&] { return keys(kind).size() == count; })) << kind;
  }

  Options rank_on(const std::string& socket, int rank, int size) const {
    return {.socket = scratch_.path(socket), .rank = rank, .size = size};
  }
  static std::function<int()> joins(const Options& options) {
    return checked([options] { join(options).barrier(); });
  }
  static std::function<int()> is_refused(const Options& options, farheap_status status, const Words& words) {
    return checked([=] { expect_error(status, words, [&] { join(options); }); });
  }

  /// Returns once two ranks wait in one daemon's rendezvous. Of two processes with one rank, the later is
  /// refused there, which shows that the earlier has arrived.
  std::deque<cli::Process> wait_in_job(const Options& first, const Options& second,
                                       const std::function<void(const Options&)>& body) const {
    std::deque<cli::Process> ranks;
    ranks.emplace_back(checked([&] { body(first); }));
    await_count("forming", 1);
    for (int duplicate = 0; duplicate < 2; ++duplicate) {
      ranks.emplace_back(checked([&] {
        try {
          body(second);
        } catch (const Error& error) {
          expect_words(error.what(), {"has already joined"});
          scratch_.write("refused", "");
        }
      }));
    }
    EXPECT_TRUE(eventually([&] { return std::filesystem::exists(scratch_.path("refused")); }));
    return ranks;
  }

  std::optional<EtcdServer> etcd_;
};

/// For `wait_in_job`: expects the join to fail for the loss of that node, unless it fails as a duplicate's
/// does.
std::function<void(const Options&)> losing(const std::string& node) {
  return [node](const Options& options) {
    try {
      join(options);
      ADD_FAILURE() << "the job formed";
    } catch (const Error& error) {
      if (error.status() == FARHEAP_INVALID_ARGUMENT) throw;
      EXPECT_EQ(error.status(), FARHEAP_JOB_FAILED);
      expect_words(error.what(),
                   {options.socket.ends_with(node) ? "has closed the connection" : "node " + node});
    }
  };
}

TEST_F(Etcd, RegionsAreFoundAndKeepTheirNamesAsTheDirectoryMovesToTheFirstNode) {
  start_node("m", "5s");
  start_node("z", "5s");
  in_process([&] { publish_noise(attach({scratch_.path("z")}), "weights", kMiB); });
  const auto expect_found_on = [&](const std::string& node) {
    in_process([&] {
      const Endpoint endpoint = attach({scratch_.path(node)});
      expect_noise(endpoint.open("weights", kTestTimeout));
      expect_error(FARHEAP_NAME_TAKEN, {"on node z"}, [&] { endpoint.create("weights", 1, Memory::host); });
    });
  };
  expect_found_on("m");
  start_node("a", "5s");
  for (const char* node : {"a", "m", "z"}) await_members(node, {"a", "m", "z"});
  for (const char* node : {"a", "m"}) expect_found_on(node);
}

TEST_F(Etcd, AFailedJobHasOneSuccessorThoughThatOnesDaemonHasGone) {
  start_node("a");
  start_node("b");
  const SharedFlags shared;
  std::deque<cli::Process> ranks;
  for (const int rank : {0, 1}) {
    ranks.emplace_back(checked([&] {
      Job job = join(rank_on(rank == 0 ? "a" : "b", rank, 2));
      const Counter never = job.counter(Memory::host);
      ++shared[0];
      expect_error(FARHEAP_JOB_FAILED, {}, [&] { job.wait(never, 1); });
      if (rank == 0) return job.regroup().first.leave();
      expect_error(FARHEAP_UNAVAILABLE, {"regrouped already"}, [&] { job.regroup(); });
    }));
  }
  shared.await(0, 2);
  freeze(ranks[1].id());
  freeze(daemons_[1].id());
  expect_success(ranks[0]);
  daemons_[0].signal(SIGTERM);
  expect_success(daemons_[0]);
  EXPECT_EQ(keys("successors").size(), 1);
  daemons_[1].signal(SIGCONT);
  ranks[1].signal(SIGCONT);
  expect_success(ranks[1]);
}

TEST_F(Etcd, TheNamesOfTheDirectorysOwnNodeStayTakenWhileAnotherStandsInForIt) {
  for (const char* name : {"a", "b"}) start_node(name);
  for (const char* node : {"a", "b"}) await_members(node, {"a", "b"});
  in_process([&] {
    publish_noise(attach({scratch_.path("a")}), "weights", 64);
    let_time_pass(500ms);  // for a tick of the directory's timer
    expect_noise(attach({scratch_.path("b")}).open("weights"));
  });
  daemons_.pop_front();
  await_members("b", {"b"});
  const auto is_refused_with = [&](const std::string& words) {
    in_process([&] {
      const Endpoint endpoint = attach({scratch_.path("b")});
      expect_name_refused(endpoint, "weights", words);
    });
  };
  is_refused_with("may be that of a region on node a");
  start_node("a");
  is_refused_with("taken by region 'weights' on node a");
  in_process([&] { attach({scratch_.path("a")}).remove("weights"); });
}

TEST_F(Etcd, ThirtyTwoDaemonsRunSixtyFourRanks) {
  make_certificates("certs", {"any"});
  {
    const Cluster cluster(32, {"--registry", registry(), "--tls-dir", scratch_.path("certs/any"),
                               "--heartbeat-limit=30s", "--progress=blocking"});
    await_count("nodes", 32);
    cluster.run(64, [](Job& job) {
      constexpr int kCount = 1000;
      const auto own = job.allocate<int>(kCount, Memory::host);
      const auto inbox = job.allocate<int>(kCount, Memory::host);
      const auto sum = job.allocate<int>(kCount, Memory::host);
      for (int i = 0; i < kCount; ++i) own.data()[i] = job.rank() * kCount + i;
      job.put(inbox.data(), own.data(), kCount, (job.rank() + 3) % 64);
      job.barrier();
      job.world().run(all_reduce(sum.data(), inbox.data(), kCount, Reduce::sum));
      for (int i = 0; i < kCount; ++i) {
        ASSERT_EQ(inbox.data()[i], (job.rank() + 61) % 64 * kCount + i);
        ASSERT_EQ(sum.data()[i], 63 * 32 * kCount + 64 * i);
      }
    });
    EXPECT_TRUE(eventually([&] { return cli::fetch_status(cluster.socket(0)).nodes.size() == 32; }));
  }
  EXPECT_EQ(etcd_->entries().size(), 0) << "daemons that are stopped give up their leases";
}

TEST_F(Etcd, ARunningJobOutlastsEtcdAndNodesComeBackByThemselves) {
  for (const char* name : {"a", "b"}) start_node(name);
  expect_job_to_outlast({"a", "b"}, [&] {
    await_count("jobs", 1);
    await_count("forming", 0);
    const auto stored = etcd_->entries();
    expect_words(stored.begin()->second, {R"("name":"lasting")", R"("node":"a")", R"("ranks":2)"});

    etcd_->kill();
    await_problem("a", {"Connection refused"});
    expect_join_refused("a", FARHEAP_UNAVAILABLE, {"etcd at " + etcd_->address(), "Connection refused"});
    etcd_->start();
    for (const char* name : {"a", "b"}) await_members(name, {"a", "b"});
    expect_job({"b", "a"});

    etcd_->kill();
    etcd_->erase_data();
    etcd_->start();
    EXPECT_TRUE(eventually([&] { return etcd_->entries() == stored; }));
    etcd_->erase("/farheap/nodes/b");
    EXPECT_TRUE(eventually([&] { return etcd_->entries() == stored; }));

    etcd_->freeze();
    expect_join_refused("b", FARHEAP_UNAVAILABLE, {"has not answered for 1 s"});
  });
  etcd_->thaw();
  for (const char* name : {"a", "b"}) await_members(name, {"a", "b"});
  await_count("jobs", 0);
}

TEST_F(Etcd, ARunningJobOutlastsARestartOfEachDaemon) {
  for (const char* name : {"a", "b"}) start_node(name, "5s");
  await_members("a", {"a", "b"});
  expect_job_to_outlast({"a", "b"}, [&] {
    for (const int node : {0, 1}) {
      daemons_[node].signal(SIGTERM);
      expect_success(daemons_[node]);
      start_node(node == 0 ? "a" : "b", "5s");
    }
  });
}

TEST_F(Etcd, ANodeWhoseLeaseExpiredEntersItselfAgain) {
  for (const char* name : {"a", "b"}) start_node(name);
  await_members("a", {"a", "b"});
  freeze(daemons_.back().id());
  await_members("a", {"a"});
  daemons_.back().signal(SIGCONT);
  await_members("a", {"a", "b"});
  expect_job({"b", "a"});
}

TEST_F(Etcd, ANameIsRefusedToADuplicateAndGivenBackToARestartedDaemon) {
  const ReservedPort port;
  start_node("a", "1h", port.address());
  await_count("nodes", 1);
  start("duplicate", {"--node=a", "--listen=127.0.0.1:0", "--registry", registry()});
  expect_join_refused("duplicate", FARHEAP_INVALID_ARGUMENT, {"both named 'a'", port.address(), "--node"});
  daemons_.pop_back();

  cli::Process orphan(is_refused(rank_on("a", 0, 2), FARHEAP_JOB_FAILED, {"daemon"}));
  await_count("forming", 1);
  daemons_.pop_back();
  expect_success(orphan);
  start_node("a", "1h", port.address());  // the old lease has an hour to go
  start_node("b");
  expect_job({"a"});
  expect_job({"b"});
}

TEST_F(Etcd, OneNameIsJoinedAgainAndAgainByTwoJobsWhoseSecretsAreNotStored) {
  const Words nodes{"a", "b", "c"};
  for (const std::string& name : nodes) start_node(name, "5s");
  std::deque<cli::Process> ranks;
  const auto start_rank = [&](int rank, const std::string& secret) {
    ranks.emplace_back(checked([&] {
      Options options = rank_on(nodes.at((rank + secret.size()) % 3), rank, 3);
      options.secret = secret;
      for (int round = 0; round < 25; ++round) join(options).leave();
    }));
  };
  start_rank(0, "hush");
  await_count("forming", 1);
  EXPECT_EQ(keys("forming"), Words{cat(getuid(), "/default")});
  for (const auto& [key, value] : etcd_->entries()) EXPECT_EQ(value.find("hush"), std::string::npos) << key;
  for (const int rank : {1, 2}) start_rank(rank, "hush");
  for (const int rank : {0, 1, 2}) start_rank(rank, "quiet");
  expect_success(ranks);
  await_count("forming", 0);
  await_count("jobs", 0);
}

TEST_F(Etcd, AJoinThatTimesOutListsTheMissingRanks) {
  for (const char* name : {"a", "b"}) start_node(name);
  std::deque<cli::Process> ranks;
  const Words words{"ranks 1, 3-4 of 5 did not join"};
  ranks.emplace_back(is_refused(rank_on("a", 0, 5), FARHEAP_TIMED_OUT, words));
  await_count("forming", 1);
  Options short_timeout = rank_on("b", 2, 5);
  short_timeout.join_timeout = 50ms;
  ranks.emplace_back(is_refused(short_timeout, FARHEAP_TIMED_OUT, words));
  expect_success(ranks);
  await_count("forming", 0);
}

TEST_F(Etcd, TheDeathOfTheClaimOwnerFailsTheJoinButNotTheNext) {
  for (const char* name : {"b", "a"}) start_node(name);
  auto ranks = wait_in_job(rank_on("a", 0, 3), rank_on("b", 1, 3), losing("a"));
  daemons_.pop_back();
  expect_success(ranks);
  expect_job({"b"});  // which finds the dead daemon's claim still there
}

TEST_F(Etcd, ANodeThatAdvertisesAWrongAddressIsToldSo) {
  const std::string nowhere = start("gone", {"--node=gone", "--listen=127.0.0.1:0"}).daemon.listen();
  daemons_.pop_back();
  start_node("a");
  start("b", {"--node=b", "--listen=127.0.0.1:0", "--advertise", nowhere, "--registry", registry(),
              "--heartbeat-limit=1s"});
  cli::Process first(is_refused(rank_on("a", 0, 3), FARHEAP_JOB_FAILED, {"node b"}));
  await_count("forming", 1);
  cli::Process second(
      is_refused(rank_on("b", 1, 3), FARHEAP_JOB_FAILED, {"node a", "check that it can reach " + nowhere}));
  expect_success(first);
  expect_success(second);
}

TEST_F(Etcd, TheDeathOfANodeFailsTheJoinAtTheClaimOwner) {
  for (const char* name : {"a", "b"}) start_node(name);
  auto ranks = wait_in_job(rank_on("a", 0, 3), rank_on("b", 1, 3), losing("b"));
  daemons_.pop_back();
  expect_success(ranks);
}

TEST_F(Etcd, RanksFindEachOtherWhenEtcdForgetsAClaimAndAnotherDaemonTakesIt) {
  for (const char* name : {"a", "b", "c"}) start_node(name, "5s");
  auto ranks = wait_in_job(rank_on("a", 0, 3), rank_on("b", 1, 3),
                           [](const Options& options) { join(options).barrier(); });
  freeze(daemons_.front().id());
  for (const std::string& key : {"forming/" + keys("forming").at(0), cat("nodes/a")})
    etcd_->erase("/farheap/" + key);
  ranks.emplace_back(joins(rank_on("c", 2, 3)));
  await_count("forming", 1);
  daemons_.front().signal(SIGCONT);
  expect_success(ranks);
}

TEST_F(Etcd, AnEntryOfAnotherVersionIsRefused) {
  for (const std::string& key : {cat("nodes/future"), cat("forming/", getuid(), "/default")})
    etcd_->put("/farheap/" + key, R"({"version":2})");
  start_node("a");
  expect_join_refused("a", FARHEAP_INCOMPATIBLE, {"/farheap/forming/", "version 2", "reads version 1"});
  await_members("a", {"a"});
  expect_words(log_of("a"), {"/farheap/nodes/future", "version 2"});
  start_node("future");
  await_problem("future", {"version 2", "upgrade"});
}

TEST_F(Etcd, DeadMembersArePassedOverAndPrefixesKeepClustersApart) {
  const std::array<ReservedPort, 2> dead;
  const std::string members =
      cat("etcd://", dead[0].address(), ',', etcd_->address(), ',', dead[1].address());
  for (const std::string cluster : {"one", "two"}) {
    for (const std::string node : {"a", "b"})
      start(cluster + node,
            {"--node", node, "--listen=127.0.0.1:0", "--registry", cat(members, "/farheap/", cluster, '/')});
    expect_job({cluster + "a", cluster + "b"});
  }
  EXPECT_TRUE(eventually([&] { return keys("two") == Words{"nodes/a", "nodes/b"}; }));
}

TEST_F(Etcd, TlsWithClientCertificatesWorksAndItsMistakesAreNamed) {
  const std::string host = has_ipv6() ? "::1" : "127.0.0.1";
  make_certificates("certs", {"etcd=" + host, "good", "anonymous"});
  make_certificates("other", {"stranger"});
  for (const char* file : {"tls.crt", "tls.key"})
    std::filesystem::remove(scratch_.path(cat("certs/anonymous/", file)));
  const EtcdServer secure(host, scratch_.path("certs/etcd"));
  const EtcdServer misnamed(host, scratch_.path("certs/good"));
  const auto start_with = [&](const std::string& name, const EtcdServer& etcd, const std::string& directory) {
    Words flags{"--node", name, "--listen=127.0.0.1:0", "--registry=etcd://" + etcd.address(),
                "--heartbeat-limit=2s"};
    if (!directory.empty()) flags.push_back("--etcd-tls-dir=" + scratch_.path(directory));
    start(name, flags);
  };
  for (const char* name : {"a", "b"}) start_with(name, secure, "certs/good");
  start_with("plain", secure, "");
  start_with("anonymous", secure, "certs/anonymous");
  start_with("stranger", secure, "other/stranger");
  start_with("eager", *etcd_, "certs/good");
  start_with("misled", misnamed, "certs/good");

  for (const char* name : {"a", "b"}) await_members(name, {"a", "b"});
  expect_job({"a", "b"});
  await_problem("plain", {"uses TLS", "--etcd-tls-dir"});
  await_problem("anonymous", {"asks for a certificate"});
  await_problem("stranger", {"another CA"});
  await_problem("eager", {"does not use TLS"});
  await_problem("misled", {"does not name that host"});
}

}  // namespace
}  // namespace farheap::testing
