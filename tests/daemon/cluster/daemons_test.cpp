// Daemons started by hand, as an operator would.
#include "tests/daemon/cluster/daemons.hpp"

#include <csignal>
#include <fstream>
#include <set>
#include <sstream>

namespace farheap::testing {
namespace {

/// The addresses, as /proc shows them, on which a process listens for TCP.
std::set<std::string> listening_hosts(pid_t process) {
  std::set<std::string> sockets;
  for (const auto& entry : std::filesystem::directory_iterator(cat("/proc/", process, "/fd"))) {
    std::error_code closed;
    sockets.insert(std::filesystem::read_symlink(entry, closed));
  }
  std::set<std::string> hosts;
  for (const char* table : {"/proc/net/tcp", "/proc/net/tcp6"}) {
    std::ifstream lines(table);
    for (std::string line; std::getline(lines, line);) {
      std::istringstream words(line);
      std::array<std::string, 10> column;
      for (std::string& word : column) words >> word;
      const std::string host = column[1].substr(0, column[1].find(':'));
      if (column[3] == "0A" && sockets.contains(cat("socket:[", column[9], ']'))) {
        hosts.insert(host == "0000000000000000FFFF00000100007F" ? "0100007F" : host);
      }
    }
  }
  return hosts;
}

TEST_F(Daemons, ListenOnlyWhereTheyAreTold) {
  start("alone", {});
  start("peer", {"--listen", "127.0.0.1:0"});
  EXPECT_EQ(listening_hosts(daemons_[0].id()), std::set<std::string>());
  EXPECT_EQ(listening_hosts(daemons_[1].id()), std::set<std::string>{"0100007F"});
}

TEST_F(Daemons, OneTakesOverTheSocketAndPortOfADeadOneButNotOfALiveOne) {
  const ReservedPort port;
  const std::string& registry = port.address();
  start("a", {"--node=a", "--listen", registry});
  start("b", {"--node=b", "--listen=127.0.0.1:0", "--registry", registry, "--heartbeat-limit=2s"});
  expect_job({"a", "b"});
  expect_words(run_program({"farheapd", "--socket", scratch_.path("a")}).err,
               {"another daemon is listening"});
  expect_words(run_program({"farheapd", "--socket", secret_}).err, {"is not a socket"});
  expect_words(run_program({"farheapd", "--socket", scratch_.path("c"), "--listen", registry, "--secret-file",
                            secret_})
                   .err,
               {"port is taken"});

  daemons_.pop_front();
  start("a", {"--node=a", "--listen", registry});
  status_when("a", [](const cli::Status& status) { return status.nodes.size() == 2; });
  status_when("b", [](const cli::Status& status) { return status.daemon.registry_problem().empty(); });
  expect_job({"a", "b"});

  daemons_.back().signal(SIGTERM);
  expect_success(daemons_.back());
  EXPECT_FALSE(std::filesystem::exists(scratch_.path("a")));
}

TEST_F(Daemons, TwoWithOneNameAreToldSo) {
  const std::string registry = start("a", {"--node=duplicate", "--listen=127.0.0.1:0"}).daemon.listen();
  start("b", {"--node=duplicate", "--listen=127.0.0.1:0", "--registry", registry});
  expect_join_refused("b", FARHEAP_INVALID_ARGUMENT, {"both named 'duplicate'", "--node"});
  const auto status_of = [&](const char* socket) {
    return run_program({"farheap", "status", "--socket", scratch_.path(socket)}).out;
  };
  EXPECT_NE(status_of("a").find(registry + " (this one)"), std::string::npos);
  EXPECT_EQ(status_of("b").find("(this one)"), std::string::npos);
  expect_job({"a"});
}

TEST_F(Daemons, OneWithAnotherSecretIsNotAdmitted) {
  const std::string registry = start("a", {"--node=a", "--listen=127.0.0.1:0"}).daemon.listen();
  start("b", {"--node=b", "--listen=127.0.0.1:0", "--registry", registry, "--secret-file",
              scratch_.write("other", std::string(32, 'x'))});
  expect_join_refused("b", FARHEAP_UNAVAILABLE, {"secrets differ"});
  EXPECT_EQ(status_when("a", [](const cli::Status& status) { return !status.nodes.empty(); }).nodes.size(),
            1);
}

TEST_F(Daemons, ARunningJobDoesNotNeedTheRegistry) {
  const std::string registry = start("registry", {"--node=r", "--listen=127.0.0.1:0"}).daemon.listen();
  for (const char* name : {"a", "b"})
    start(name, {"--node", name, "--listen=127.0.0.1:0", "--registry", registry, "--heartbeat-limit=2s"});
  std::deque<cli::Process> ranks;
  for (const int rank : {0, 1}) {
    ranks.emplace_back(checked([&] {
      const std::string socket = rank == 0 ? "a" : "b";
      Job job = join({.socket = scratch_.path(socket), .rank = rank, .size = 2});
      kill(daemons_[0].id(), SIGKILL);
      status_when(socket,
                  [](const cli::Status& status) { return !status.daemon.registry_problem().empty(); });
      const Counter arrived = job.counter(Memory::host);
      job.signal(arrived, 1 - rank);
      job.wait(arrived, 1);
      job.leave();
    }));
  }
  expect_success(ranks);
}

TEST_F(Daemons, EveryNodeLearnsWhoComesAndGoes) {
  const auto start_node = [&](const std::string& name, const std::string& registry) {
    return start(name,
                 {"--node", name, "--listen=127.0.0.1:0", "--registry", registry, "--heartbeat-limit=1s"});
  };
  const std::string registry =
      start("r", {"--node=r", "--listen=127.0.0.1:0", "--heartbeat-limit=1s"}).daemon.listen();
  for (const char* name : {"a", "b"}) start_node(name, registry);
  await_members("a", {"a", "b", "r"});
  daemons_.pop_back();
  start_node("c", registry);
  await_members("a", {"a", "c", "r"});
}

TEST_F(Daemons, PeersAreToldTheAdvertisedAddress) {
  const std::string registry =
      start("a", {"--node=a", "--listen=127.0.0.1:0", "--advertise=localhost"}).daemon.listen();
  EXPECT_TRUE(registry.starts_with("localhost:")) << registry;
  start("b", {"--node=b", "--listen=127.0.0.1:0", "--registry", registry});
  expect_job({"a", "b"});
  EXPECT_EQ(start("c", {"--listen=127.0.0.1:0", "--advertise=127.0.0.7:9"}).daemon.listen(), "127.0.0.7:9");
}

TEST_F(Daemons, TalkOverIpv6WithOrWithoutTls) {
  if (!has_ipv6()) GTEST_SKIP() << "loopback has no IPv6 address";
  make_certificates("certs", {"both=::1"});
  for (const std::string& security :
       {cat("--secret-file=", secret_), cat("--tls-dir=", scratch_.path("certs/both"))}) {
    const std::string registry = start("a", {"--node=a", "--listen=[0:0::1]:0", security}).daemon.listen();
    EXPECT_TRUE(registry.starts_with("[::1]:")) << registry;
    start("b", {"--node=b", "--listen=[::1]:0", "--advertise=::1", "--registry", registry, security});
    expect_job({"a", "b"});
    daemons_.clear();
  }
}

TEST(Progress, EveryModeAndSeveralWorkersServeJobs) {
  for (const char* mode : {"adaptive", "polling", "blocking"}) {
    Cluster(2, {"--progress", mode, "--workers=2"}).run(2, [](Job& job) {
      const auto word = job.allocate<int>(1, Memory::host);
      for (int round = 1; round <= 50; ++round) {
        int found = 0;
        job.put(word.data(), &round, 1, 1 - job.rank());
        job.quiet();
        job.get(&found, word.data(), 1, 1 - job.rank());
        ASSERT_EQ(found, round);
      }
    });
  }
}

}  // namespace
}  // namespace farheap::testing
