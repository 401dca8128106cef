// Nodes in network namespaces with two links between them: choice, striping, and links that are cut and
// restored.
#include <sched.h>

#include <cstring>
#include <set>
#include <sstream>

#include "tests/harness/bytes.hpp"
#include "tests/harness/machines.hpp"
#include "tests/harness/netns_cluster.hpp"
#include "tests/harness/traffic.hpp"

namespace farheap::testing {
namespace {

using Names = std::set<std::string>;

class Links : public ::testing::TestWithParam<std::string> {
 protected:
  void SetUp() override { SKIP_WITHOUT_NAMESPACES(); }

  void start(
      std::vector<std::string> flags = {},
      const cli::PrivateCluster::Adapt& adapt = [](int, cli::Launch&) {}) {
    if (!netns_) netns_.emplace(2);
    const std::string& name = GetParam();
    flags.insert(flags.end(), {"--transport=" + name.substr(0, name.find('_')), "--heartbeat-limit=2s",
                               name.ends_with("_rma") ? "--bulk=rma" : "--bulk=messages"});
    if (name.ends_with("_threads")) flags.emplace_back("--tcp-threads=2");
    cluster_.emplace(2, flags, "farheapd", [&](int node, cli::Launch& launch) {
      netns_->hosting()(node, launch);
      adapt(node, launch);
    });
  }

  /// The NICs that a new job's rank 0 sends through.
  Names nics_of_a_new_job() {
    cluster_->run(2, go_round_once);
    Names names;
    for (const auto& [nic, bytes] : sent_by(explain(*cluster_)["ranks"][0])) names.insert(nic);
    return names;
  }

  void await_both_nics() {
    EXPECT_TRUE(eventually([&] { return nics_of_a_new_job() == Names{"nic0", "nic1"} || HasFailure(); }));
  }

  /// Starts a job that goes round, over `nic` if that is not empty, until it is told to stop or fails.
  std::deque<cli::Process> start_job(const std::string& name, const std::string& nic,
                                     const std::vector<std::string>& failure) {
    auto ranks = cluster_->start(2, [&](Options options) {
      options.name = name;
      setenv("FARHEAP_NIC", nic.c_str(), 1);
      Job job = join(options);
      const auto go_on = [&] {
        Ring(job, 2 * kMiB).go_round_until(scratch_.path(name), scratch_.path("stop"));
      };
      failure.empty() ? go_on() : expect_error(FARHEAP_JOB_FAILED, failure, go_on);
    });
    EXPECT_TRUE(eventually([&] { return std::filesystem::exists(scratch_.path(name)); }));
    return ranks;
  }

  void cut_and_restore(NetnsCluster::Cut how, const std::string& cause) {
    start();
    auto bystanders = start_job("bystander", "nic1", {});
    auto victims = start_job("victim", "", {"nic0 of node node-0", "nic0 of node node-1", cause});
    EXPECT_TRUE(eventually([&] {  // a job fails only with a link that it has used
      return sent_by(ask({"explain", "victim", "--socket", cluster_->socket(0)})["ranks"][0])
          .contains("nic0");
    }));
    netns_->cut(1, 0, how);
    expect_success(victims);
    EXPECT_EQ(nics_of_a_new_job(), Names{"nic1"});
    scratch_.write("stop", "");
    expect_success(bystanders);

    netns_->restore(1, 0);
    await_both_nics();
  }

  Scratch scratch_;
  std::optional<NetnsCluster> netns_;
  std::optional<Cluster> cluster_;
};

TEST_P(Links, LongTransfersStripeOverBothAndSkipTheBridge) {
  start();
  await_both_nics();
  const std::array before{netns_->bytes_sent(0, 0), netns_->bytes_sent(0, 1)};
  cluster_->run(2, [](Job& job) {
    Ring ring(job, 8 * kMiB);
    for (int round = 0; round < 3; ++round) ring.go_round();
  });
  const Json rank = explain(*cluster_)["ranks"][0];
  const Json status = status_of(*cluster_);
  const bool cannot_read = status["transport"].get<std::string>().starts_with("libfabric 1.17");
  const std::uint64_t puts = cannot_read ? 0 : 24 * kMiB;
  EXPECT_EQ(rank["peers"][0]["rma_bytes"], GetParam().ends_with("_rma") ? puts + 24 * kMiB : 0);
  if (cannot_read && GetParam().ends_with("_rma"))
    expect_words(status["host_bulk"], {"RMA for gets only", "1.18"});
  for (const int nic : {0, 1}) {
    EXPECT_GT(sent_by(rank)[cat("nic", nic)], 6 * kMiB);
    EXPECT_GT(netns_->bytes_sent(0, nic) - before.at(nic), 12 * kMiB)
        << "its own puts, and its answers to the other's gets";
  }
  expect_words(run_program({"farheap", "topo", "--socket", cluster_->socket(0)}).out,
               {"skipped: it is a bridge", "10.77.1.0/24"});
}

TEST_P(Links, APulledCableFailsTheJobsOnItAndIsAvoidedUntilItIsBack) {
  cut_and_restore(NetnsCluster::Cut::cable, "broke");
}

TEST_P(Links, SoDoesACutThatNoNicNotices) {
  cut_and_restore(NetnsCluster::Cut::silent, "nothing has come over it");
}

INSTANTIATE_TEST_SUITE_P(Over, Links,
                         ::testing::Values("ucx", "ucx_rma", "ucx_threads", "libfabric", "libfabric_rma",
                                           "libfabric_threads"),
                         own_name);

/// What does not depend on how bulk travels.
class Nics : public Links {};

TEST_P(Nics, OneThatIsDownAtTheStartIsTakenOnceItIsUp) {
  netns_.emplace(2).cut(0, 1, NetnsCluster::Cut::cable);
  netns_->configure(0,
                    "link add tunnel up type vxlan id 7 dstport 4789\naddress add 10.77.9.1/24 dev tunnel");
  start();
  expect_words(run_program({"farheap", "topo", "--socket", cluster_->socket(0)}).out,
               {"skipped: its link is down", "skipped: it is an overlay"});
  EXPECT_EQ(nics_of_a_new_job(), Names{"nic0"});
  netns_->restore(0, 1);
  await_both_nics();
}

TEST_P(Nics, DaemonsWithNoLinkBetweenThemSayWhatTheyTried) {
  start();
  for (const int nic : {0, 1}) netns_->cut(1, nic, NetnsCluster::Cut::silent);
  auto ranks = cluster_->start(2, [](const Options& options) {
    expect_error(FARHEAP_JOB_FAILED,
                 {"no link to node", "from nic0 of node", "from nic1 of node", "firewall"},
                 [&] { join(options).barrier(); });
  });
  expect_success(ranks);
}

TEST_P(Nics, OneWithNoRouteToItsPeerIsTakenOnceThereIsOne) {
  start();
  netns_->configure(0, "route add unreachable 10.77.0.2");
  EXPECT_EQ(nics_of_a_new_job(), Names{"nic1"});
  netns_->configure(0, "route delete unreachable 10.77.0.2");
  await_both_nics();
}

TEST_P(Nics, AFrameThatIsLostWithItsConnectionFailsTheJob) {
  start();
  cluster_->run(2, go_round_once);
  if (!netns_->reset_connections(0)) GTEST_SKIP() << "this kernel cannot reset connections";
  auto ranks = cluster_->start(2, [&](const Options& options) {
    expect_error(FARHEAP_JOB_FAILED, {"the link from nic", "broke"}, [&] {
      Job job = join(options);
      const auto inbox = job.allocate<char>(4096, Memory::host);
      const Counter arrived = job.counter(Memory::host);
      job.barrier();
      job.quiet();
      if (job.rank() == 0) {
        const auto sent = [&] { return netns_->bytes_sent(0, 0) + netns_->bytes_sent(0, 1); };
        for (const int nic : {0, 1}) netns_->cut(1, nic, NetnsCluster::Cut::silent);
        const std::uint64_t before = sent();
        job.put_signal(inbox.data(), inbox.data(), inbox.size(), arrived, 1);
        EXPECT_TRUE(eventually([&] { return sent() > before + inbox.size(); }));
        netns_->reset_connections(0);
        for (const int nic : {0, 1}) netns_->restore(1, nic);
      }
      job.wait(arrived, 1);
    });
  });
  expect_success(ranks);
}

TEST_P(Nics, ConnectionsThatOneEndHasLostCostTheNextJobNothing) {
  start({"--tcp-threads=2"});
  await_both_nics();
  for (const int nic : {0, 1}) netns_->cut(1, nic, NetnsCluster::Cut::silent);
  if (!netns_->reset_connections(0)) GTEST_SKIP() << "this kernel cannot reset connections";
  for (const int nic : {0, 1}) netns_->restore(1, nic);
  cluster_->run(2, [](Job& job) {
    const auto data = job.allocate<Byte>(4 * kMiB, Memory::host);
    write_plainly(data.data(), noise(data.size(), job.rank()));
    job.barrier();
    if (job.rank() == 1) job.put(data.data(), data.data(), data.size(), 0);
    job.barrier();
    expect_bytes(data.data(), noise(data.size(), 1), "the put");
  });
}

TEST_P(Nics, ARankChoosesItsOwnByName) {
  start();
  auto ranks = cluster_->start(2, [](const Options& options) {
    setenv("FARHEAP_NIC", "nic2", 1);
    expect_error(FARHEAP_INVALID_ARGUMENT, {"FARHEAP_NIC", "'nic2'", "nic0, nic1"}, [&] { join(options); });
    setenv("FARHEAP_NIC", cat("nic", 1 - options.rank).c_str(), 1);
    Job job = join(options);
    go_round_once(job);
  });
  expect_success(ranks);
  const Json explained = explain(*cluster_, 1);
  for (const int rank : {0, 1}) {
    EXPECT_EQ(explained["ranks"][rank]["nic_reason"], "set by FARHEAP_NIC");
    EXPECT_EQ(sent_by(explained["ranks"][rank]).size(), 1);
    EXPECT_GT(sent_by(explained["ranks"][rank])[cat("nic", 1 - rank)], 8 * kMiB);
  }
}

/// The first two CPUs stand for two NUMA nodes, and each has a NIC.
TEST_P(Nics, RanksAndWorkersKeepToTheirNumaNode) {
  cpu_set_t allowed;
  sched_getaffinity(0, sizeof allowed, &allowed);
  if (!CPU_ISSET(0, &allowed) || !CPU_ISSET(1, &allowed)) GTEST_SKIP() << "it needs CPUs 0 and 1";
  start({"--topology-file",
         scratch_.write("machine.xml", describe_machine(2, 1, 1, {{0, {"nic0"}}, {1, {"nic1"}}}))});
  auto ranks = cluster_->start(4, [](const Options& options) {
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(options.rank % 2, &one);
    sched_setaffinity(0, sizeof one, &one);
    Job job = join(options);
    go_round_once(job);
    // Registered memory is always proxied, so this crosses between the two workers of a node.
    const auto own = allocate_shareably(1, Memory::host);
    *own = static_cast<Byte>(job.rank());
    const Registration registration = job.register_memory(own.get(), 1);
    const auto handle = job.allocate<Remote>(1, Memory::host);
    job.put(handle.data(), &registration.remote(), 1, job.rank() ^ 1);
    job.barrier();
    Byte found = 9;
    job.get(&found, handle[0], 0, 1);
    EXPECT_EQ(found, job.rank() ^ 1);
    job.barrier();
  });
  expect_success(ranks);

  const Json explained = explain(*cluster_);
  for (int rank = 0; rank < 4; ++rank) {
    EXPECT_EQ(explained["ranks"][rank]["nics"], Json({cat("nic", rank % 2)}));
    EXPECT_EQ(explained["ranks"][rank]["worker"], cat("on NUMA node ", rank % 2, " (CPUs ", rank % 2, ')'));
  }
  std::multiset<std::string> pinned;
  for (const auto& thread :
       std::filesystem::directory_iterator(cat("/proc/", cluster_->daemon(0).id(), "/task"))) {
    const std::string status = read_file(thread.path() / "status");
    const std::size_t list = status.find("Cpus_allowed_list:\t") + std::strlen("Cpus_allowed_list:\t");
    if (status.starts_with("Name:\tfarheap-proxy"))
      pinned.insert(status.substr(list, status.find('\n', list) - list));
  }
  EXPECT_EQ(pinned, (std::multiset<std::string>{"0", "1"}));
}

TEST_P(Nics, Ipv6AndTlsWithAnAdvertisedAddressAndFixedPorts) {
  netns_.emplace(2, NetnsCluster::Family::ipv6);
  ASSERT_EQ(run_program({"farheap", "certs", scratch_.path("tls"), "node-0", "node-1"}).code, 0);
  start({"--data-ports=7481-7484"}, [&](int node, cli::Launch& launch) {
    launch.variables["FARHEAP_INSECURE"] = "";
    launch.variables["FARHEAP_SECRET_FILE"] = "";
    launch.variables["FARHEAP_TLS_DIR"] = scratch_.path(cat("tls/node-", node));
    launch.variables["FARHEAP_LISTEN"] = "[::]:7480";
    launch.variables["FARHEAP_ADVERTISE"] = netns_->control_host(node) + ":7480";
  });
  await_both_nics();

  int listeners = 0;
  for (const char* table : {"tcp", "tcp6"}) {
    std::istringstream lines(read_file(cat("/proc/", cluster_->daemon(0).id(), "/net/", table)));
    for (std::string line, number, local, remote, state; std::getline(lines, line);) {
      std::istringstream(line) >> number >> local >> remote >> state;
      if (state != "0A") continue;
      const int port = std::stoi(local.substr(local.find(':') + 1), nullptr, 16);
      EXPECT_TRUE(port >= 7480 && port <= 7484) << port;
      ++listeners;
    }
  }
  EXPECT_EQ(listeners, 3);
}

INSTANTIATE_TEST_SUITE_P(Over, Nics, ::testing::Values("ucx", "libfabric"), own_name);

}  // namespace
}  // namespace farheap::testing
