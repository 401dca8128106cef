// The daemons that the library starts for a job on several machines. Network namespaces stand for those, so
// they share their host name and their files, and have no default route.
#include <netinet/in.h>

#include <csignal>

#include "client/src/bootstrap/unique_id.hpp"
#include "common/auto_started_daemons.hpp"
#include "tests/harness/account.hpp"
#include "tests/harness/netns_cluster.hpp"
#include "tools/launch/daemon_status.hpp"

namespace farheap::testing {
namespace {

namespace fs = std::filesystem;

constexpr uid_t kNobody = 65534;

class AutoStartedCluster : public ::testing::Test {
 protected:
  void SetUp() override {
    SKIP_BESIDE_A_SYSTEM_DAEMON();
    SKIP_WITHOUT_NAMESPACES();
  }
};

std::function<int()> on_node(const NetnsCluster& netns, int node, const Account& account,
                             std::function<void()> body) {
  return checked([&netns, node, &account, body = std::move(body)] {
    netns.move_to(node);
    account.log_in({{"FARHEAP_LOG", "error"}});
    body();
  });
}

void run_on(const NetnsCluster& netns, int node, const Account& account, std::function<void()> body) {
  cli::Process process(on_node(netns, node, account, std::move(body)));
  expect_success(process);
}

std::string id_made_on(const NetnsCluster& netns, int node, const Account& account) {
  const Scratch scratch;
  run_on(netns, node, account, [&] { scratch.write("id", make_unique_id()); });
  return read_file(scratch.path("id"));
}

/// Four ranks, two on each node, join twice.
void start_ranks(std::deque<cli::Process>& ranks, const NetnsCluster& netns, const Account& account,
                 Options options) {
  options.size = 4;
  for (options.rank = 0; options.rank < 4; ++options.rank) {
    ranks.emplace_back(on_node(netns, options.rank / 2, account, [&] {
      for (int turn = 0; turn < 2; ++turn) {
        Job job = join(options);
        EXPECT_EQ(job.path_to(job.rank() ^ 1), Path::direct);
        EXPECT_EQ(job.path_to(job.rank() ^ 2), Path::proxied);
        pass_a_word_round(job);
      }
    }));
  }
}

std::ptrdiff_t count_rendezvous_files(const Account& account) {
  std::error_code none;
  return std::distance(fs::directory_iterator(account.path("home/.farheap"), none), {});
}

TEST_F(AutoStartedCluster, AnIdIsEnoughThoughItsFirstAddressLeadsNowhere) {
  const NetnsCluster netns(2);
  netns.configure(
      1,
      "link add out type bridge\nlink add stub up master out type veth peer name end\n"
      "link set end up\nlink set out up\naddress add 10.99.0.1/24 dev out\nroute add default dev out");
  const Account account;
  fs::remove(account.path("home"));
  std::string id;
  ASSERT_TRUE(eventually([&] {  // the bridge takes a moment to come up
    id = id_made_on(netns, 1, account);
    return client::parse_unique_id(id).hosts.front() == "10.99.0.1";
  }));
  std::deque<cli::Process> ranks;
  start_ranks(ranks, netns, account, {.unique_id = id});
  expect_success(ranks);

  ASSERT_EQ(account.sockets().size(), 2);
  for (const std::string& socket : account.sockets()) {
    expect_words(cli::fetch_status(socket).daemon.security(), {"mutual TLS"});
    for (const char* file : {"/cmdline", "/environ"}) {
      EXPECT_EQ(read_file(cat("/proc/", process_at(socket), file)).find(client::parse_unique_id(id).secret),
                std::string::npos);
    }
  }
}

TEST_F(AutoStartedCluster, DaemonsMeetOverIpv6AndAllLeaveWhenIdle) {
  const NetnsCluster netns(2, NetnsCluster::Family::ipv6);
  const Account account;
  const std::string id = id_made_on(netns, 0, account);
  std::deque<cli::Process> ranks;
  for (int rank = 0; rank < 2; ++rank) {
    ranks.emplace_back(on_node(netns, rank, account, [&] {
      account.log_in({{"FARHEAP_LOG", ""}, {"FARHEAP_IDLE_EXIT", "1ms"}, {"FARHEAP_HEARTBEAT_LIMIT", "2s"}});
      Job job = join({.rank = rank, .size = 2, .unique_id = id});
      EXPECT_EQ(job.path_to(1 - rank), Path::proxied);
      pass_a_word_round(job);
    }));
  }
  expect_success(ranks);
  EXPECT_TRUE(eventually([&] { return account.daemon_files().empty(); }));
  expect_words(account.log(), {"for peers on [fd77:"});
}

TEST_F(AutoStartedCluster, AStrangerWhoKnowsAllButTheSecretIsKeptOut) {
  const NetnsCluster netns(2);
  const Account account;
  const std::string id = id_made_on(netns, 0, account);
  cli::Process first(
      on_node(netns, 0, account, [&] { join({.rank = 0, .size = 2, .unique_id = id}).barrier(); }));

  const Account stranger;
  client::UniqueId forged = client::parse_unique_id(id);
  const std::string secret = std::exchange(forged.secret, std::string(forged.secret.size(), '0'));
  run_on(netns, 1, stranger, [&] {
    stranger.log_in({{"FARHEAP_HEARTBEAT_LIMIT", "1s"}});
    // With the job's secret in its join, only TLS stands in its way.
    expect_error(FARHEAP_UNAVAILABLE, {"has a certificate that is not from this unique id"}, [&] {
      join({.secret = secret, .rank = 1, .size = 2, .unique_id = client::to_text(forged).text});
    });
  });
  EXPECT_EQ(cli::fetch_status(account.sockets().at(0)).nodes.size(), 1);

  run_on(netns, 1, account, [&] { join({.rank = 1, .size = 2, .unique_id = id}).barrier(); });
  expect_success(first);
}

TEST_F(AutoStartedCluster, TwoJobsMeetThroughTheHomeDirectoryThoughKilledRanksHaveLeftFiles) {
  const NetnsCluster netns(2);
  const Account account;
  const std::array names{"with a dead daemon", "with/a/live one"};
  for (const char* name : names) {
    const std::ptrdiff_t before = count_rendezvous_files(account);
    // It is on the other node than the rank 0 that follows.
    const cli::Process killed(
        on_node(netns, 1, account, [&] { join({.name = name, .size = 2, .machines = 2}); }));
    ASSERT_TRUE(
        eventually([&] { return count_rendezvous_files(account) > before && !account.sockets().empty(); }));
    ASSERT_TRUE(eventually([&] {
      return std::ranges::none_of(fs::directory_iterator(account.path("home/.farheap")),
                                  [](const fs::path& file) { return file.has_extension(); });
    }));
    killed.signal(SIGKILL);
    if (before == 0) kill(process_at(account.sockets().at(0)), SIGKILL);
  }
  for (const fs::directory_entry& rendezvous_file : fs::directory_iterator(account.path("home/.farheap")))
    EXPECT_EQ(rendezvous_file.status().permissions(), fs::perms{0600});

  std::deque<cli::Process> ranks;
  for (const char* name : names) start_ranks(ranks, netns, account, {.name = name, .machines = 2});
  expect_success(ranks);
  EXPECT_EQ(account.sockets().size(), 4);
  EXPECT_EQ(count_rendezvous_files(account), 0);
}

TEST_F(AutoStartedCluster, ARendezvousFileIsPassedOverIfAnotherProcessHasItsPort) {
  const NetnsCluster netns(2);
  const Account account;
  run_on(netns, 0, account, [&] {
    const auto rendezvous_file = [&] {
      fs::directory_iterator files(account.path("home/.farheap"));
      return files == end(files) || files->path().has_extension() ? fs::path() : files->path();
    };
    const auto post = [&](const std::string& stale) {
      const cli::Process killed(checked([] { join({.size = 2, .machines = 2}); }));
      EXPECT_TRUE(eventually([&] {
        return count_rendezvous_files(account) == 1 && !rendezvous_file().empty() &&
               read_file(rendezvous_file()) != stale;
      }));
      killed.signal(SIGKILL);
      return read_file(rendezvous_file());
    };
    const std::string stale = post("");
    const std::string dead = account.sockets().at(0);
    kill(process_at(dead), SIGKILL);
    ASSERT_TRUE(eventually([&] { return try_lock_daemon(dead) && process_at(dead) == 0; }));
    const Descriptor stranger(socket(AF_INET, SOCK_STREAM, 0));
    const sockaddr_in port{.sin_family = AF_INET, .sin_port = htons(client::parse_unique_id(stale).port)};
    ASSERT_TRUE(eventually(
        [&] { return bind(stranger.get(), reinterpret_cast<const sockaddr*>(&port), sizeof port) == 0; }));
    ASSERT_EQ(listen(stranger.get(), 8), 0);
    EXPECT_NE(post(stale), stale);
  });
}

TEST_F(AutoStartedCluster, WhatKeepsMachinesApartIsNamed) {
  const NetnsCluster netns(2);
  const Account account;
  const Account elsewhere;
  const std::string id = id_made_on(netns, 0, account);
  cli::Process first(on_node(netns, 0, account, [] {
    expect_error(FARHEAP_TIMED_OUT, {"rank 1 of 2 did not join", "home directory is not shared", "unique id"},
                 [] { join({.rank = 0, .size = 2, .join_timeout = 200ms, .machines = 2}); });
  }));
  run_on(netns, 1, elsewhere, [&] {
    Options options{.rank = 1, .size = 2, .join_timeout = 100ms, .machines = 2};
    expect_error(FARHEAP_TIMED_OUT, {"rank 0 has not written", "home directory is not shared", "unique id"},
                 [&] { join(options); });
    setenv("HOME", "/proc", 1);
    expect_error(FARHEAP_UNAVAILABLE, {"cannot create '/proc/.farheap'", "point HOME at"},
                 [&] { join(options); });
    options.unique_id = id;
    expect_error(FARHEAP_TIMED_OUT, {"no daemon has answered at 10.77.", "made the unique id", "firewall"},
                 [&] { join(options); });
  });
  expect_success(first);
  EXPECT_EQ(count_rendezvous_files(account), 0);
}

/// Runs `script` with the Jacobi example as $0, and the namespaces of two nodes as $1 and $2.
void expect_jacobi_on_two_nodes(const Account& account, const std::string& jacobi,
                                const std::string& launcher, const std::string& script) {
  const NetnsCluster netns(2);
  const Outcome outcome = run_program(
      {"/bin/bash", "-ec", cat("cd \"$HOME\"\n", script), jacobi + " --memory host --size 16 --iters 2",
       netns.namespace_of(0), netns.namespace_of(1)},
      account.variables({{"FARHEAP_LOG", "info"}}));
  if (outcome.code == 77) GTEST_SKIP() << outcome.err;
  EXPECT_EQ(outcome.code, 0) << outcome.err;
  expect_words(outcome.out, {"checksum", "proxied path to rank 2"});
  expect_words(outcome.err, {"4 ranks on 2 nodes, numbered by " + launcher});
  EXPECT_EQ(count_rendezvous_files(account), 0);
}

TEST_F(AutoStartedCluster, RanksOfTorchrunNeedNoRoot) {
  const Account account(kNobody);
  // The build may be where that user cannot go. The library must find the daemon in this copy too.
  for (const char* file : {"bin/farheapd", "bin/farheap-jacobi", "lib/libfarheap.so.1"}) {
    fs::create_directories(fs::path(account.path(file)).parent_path());
    fs::copy_file(cli::sibling_program(cat("../", file)), account.path(file));
  }
  expect_jacobi_on_two_nodes(account, account.path("bin/farheap-jacobi"), "torchrun",
                             cat(R"(
    export TORCHELASTIC_RUN_ID=none WORLD_SIZE=4 LOCAL_WORLD_SIZE=2 MASTER_ADDR=10.77.2.1 MASTER_PORT=29500
    for rank in 3 2 1 0; do
      RANK=$rank nsenter --net="${@:1+rank/2:1}" --setuid )",
                                 kNobody, " --setgid ", kNobody, R"( $0 &
      ranks+=($!)
    done
    for rank in "${ranks[@]}"; do wait $rank; done)"));
  ASSERT_EQ(account.sockets().size(), 2);
  expect_words(read_file(cat("/proc/", process_at(account.sockets()[0]), "/status")),
               {cat("Uid:\t", kNobody)});
}

TEST_F(AutoStartedCluster, OpenMpiNeedsNoSettings) {
  const Account account;
  // In place of ssh, an agent enters the other node.
  expect_jacobi_on_two_nodes(account, cli::sibling_program("farheap-jacobi"), "Open MPI", R"(
    command -v mpirun.openmpi >/dev/null || { echo Open MPI is not installed >&2; exit 77; }
    mkdir here there
    printf '#!/bin/sh\nshift\nTMPDIR=$HOME/there exec nsenter --net=%s sh -c "$*"\n' $2 >agent
    chmod +x agent
    TMPDIR=$HOME/here nsenter --net=$1 mpirun.openmpi --allow-run-as-root --oversubscribe --bind-to none \
      --mca plm_rsh_agent $HOME/agent --mca oob_tcp_if_include control --mca rtc ^hwloc \
      --host 10.77.2.1:2,10.77.2.2:2 $0)");
  EXPECT_EQ(account.sockets().size(), 2) << "the daemons have not outlived mpirun";
}

TEST_F(AutoStartedCluster, SlurmNeedsNoSettings) {
  const Account account;
  // Slurm has namespaces of its own, so the nodes' are made in there.
  expect_jacobi_on_two_nodes(account, cli::sibling_program("farheap-jacobi"), "Slurm", R"(
    mkdir slurm
    NODES=2 )" FARHEAP_SOURCE R"sh(/tests/client/bootstrap/slurm $PWD/slurm bash -ec '
      ip link add node1 type veth peer name node2
      for node in 1 2; do
        touch node$node
        unshare --net=node$node true
        ip link set node$node netns ./node$node
        nsenter --net=node$node sh -ec "ip link set lo up; ip link set node$node up
                                        ip address add 10.77.0.$node/24 dev node$node"
      done
      srun --nodes 2 --ntasks-per-node 2 sh -c "exec nsenter --net=\$SLURMD_NODENAME $0"' "$0"
    rm "$XDG_RUNTIME_DIR"/farheap-own/*.{sock,lock}  # of the daemons, which were killed with Slurm)sh");
}

TEST_F(AutoStartedCluster, TheLastTaskOfANodeKeepsItsStepUntilTheJobHasEnded) {
  const NetnsCluster netns(2);
  const Account account;
  const auto join_as = [](int rank) { return join({.rank = rank, .size = 2, .machines = 2}); };
  cli::Process early(on_node(netns, 0, account, [&] {
    setenv("SLURM_STEP_ID", "0", 1);
    join_as(0).leave();
    std::exit(0);
  }));
  cli::Process late(on_node(netns, 1, account, [&] {
    const Job job = join_as(1);
    raise(SIGSTOP);
    job.check();
  }));
  ASSERT_TRUE(eventually([&] {
    return read_file(cat("/proc/", late.id(), "/status")).find("T (stopped)") != std::string::npos;
  }));
  ASSERT_TRUE(eventually([&] {
    return std::ranges::any_of(account.sockets(), [](const std::string& socket) {
      return cli::fetch_status(socket).jobs.at(0).local_ranks().empty();
    });
  }));
  EXPECT_FALSE(early.wait(200ms));
  late.signal(SIGCONT);
  expect_success(late);
  expect_success(early);
}

}  // namespace
}  // namespace farheap::testing
