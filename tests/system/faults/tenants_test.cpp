// Two users of root's daemons, with uids of their own. The second tries all that the first can do.
#include <arpa/inet.h>
#include <grp.h>
#include <sys/prctl.h>

#include <set>

#include "common/mapping.hpp"
#include "proto/daemon_connection.hpp"
#include "tests/harness/programs.hpp"
#include "tests/harness/workload.hpp"
#include "tools/launch/daemon_status.hpp"

namespace farheap::testing {
namespace {

constexpr uid_t kOwner = 60001;
constexpr uid_t kOther = 60002;
constexpr std::size_t kOwnedBytes = 64 * kKiB;

void become(uid_t uid) {
  ASSERT_EQ(setgroups(0, nullptr) + setresgid(uid, uid, uid), 0);
  ASSERT_EQ(setresuid(uid, uid, uid), 0);
  prctl(PR_SET_DUMPABLE, 1);  // the change has reset both
  prctl(PR_SET_PDEATHSIG, SIGKILL);
}

void run_as(uid_t uid, const std::function<void()>& body) {
  cli::Process process(checked([&] {
    become(uid);
    body();
  }));
  expect_success(process);
}

/// The last reply to `request`.
wire::Reply ask(DaemonConnection& daemon, const wire::Request& request) {
  daemon.send(request);
  for (;;) {
    wire::Reply reply = daemon.receive().reply;
    if (reply.has_done() || reply.has_refused() || reply.has_joined()) return reply;
  }
}

/// The owner has a job on two nodes, with a heap and a region, whose bytes it checks at the end.
class Tenants : public ::testing::Test {
 protected:
  enum Word { kReady, kEnough, kRemote };

  void SetUp() override {
    if (geteuid() != 0) GTEST_SKIP() << "other uids take root";
    std::filesystem::permissions(scratch_.path(""), std::filesystem::perms{0755});
    cluster_.emplace(2, std::vector<std::string>{"--user-pinned-memory=64MiB", "--restart-grace=60s"},
                     "farheapd", [&](int node, cli::Launch& launch) {
                       launch.variables["FARHEAP_SOCKET"] = scratch_.path(cat(node));
                     });
    owners_ = cluster_->start(2, [&](const Options& options) {
      become(kOwner);
      Job job = join(options);
      const Bytes secret = noise(kOwnedBytes, 1);
      const auto heap = job.allocate<Byte>(40 * kMiB, Memory::host);
      const auto own = allocate_shareably(kOwnedBytes, Memory::host);
      const Registration registration = job.register_memory(own.get(), kOwnedBytes);
      for (Byte* memory : {heap.data(), own.get()}) write_plainly(memory, secret);
      const auto words = std::bit_cast<std::array<std::uint64_t, 3>>(registration.remote());
      for (int i = 0; i < 3 && job.rank() == 1; ++i) shared_[kRemote + i] = words.at(i);
      job.barrier();
      ++shared_[kReady];
      shared_.await(kEnough);
      job.barrier();
      for (Byte* memory : {heap.data(), own.get()}) expect_bytes(memory, secret, "the owner's memory");
      job.leave();
    });
    shared_.await(kReady, 2);
  }

  void TearDown() override {
    shared_[kEnough] = 1;
    expect_success(owners_);
  }

  Scratch scratch_;
  SharedFlags shared_;
  std::optional<Cluster> cluster_;
  std::deque<cli::Process> owners_;
};

TEST_F(Tenants, CannotListOrExplainEachOthersJobs) {
  const std::string& socket = cluster_->socket(0);
  const std::uint64_t serial = cli::fetch_status(socket).jobs.at(0).serial();
  run_as(kOwner, [&] {
    EXPECT_EQ(cli::fetch_explanation(socket, "test").ranks.size(), 2);
    EXPECT_EQ(cli::fetch_progress(socket, serial).ranks.size(), 2);
  });
  run_as(kOther, [&] {
    EXPECT_TRUE(cli::fetch_status(socket).jobs.empty());
    EXPECT_THROW(cli::fetch_explanation(socket, "test"), Failure);
    EXPECT_THROW(cli::fetch_progress(socket, serial), Failure);
    try {
      cli::fetch_explanation(socket, "no such job");
      ADD_FAILURE() << "a job that does not exist was explained";
    } catch (const Failure& failure) {
      EXPECT_EQ(std::string(failure.what()).find("test"), std::string::npos) << failure.what();
    }
  });
}

TEST_F(Tenants, DoNotMeetInAJobOfOneNameAndSecret) {
  auto ranks = cluster_->start(2, [](Options options) {
    become(options.rank == 0 ? kOwner : kOther);
    options.name = "forming";
    options.join_timeout = 1s;
    expect_error(FARHEAP_TIMED_OUT, {cat("rank ", 1 - options.rank)}, [&] { join(options); });
  });
  expect_success(ranks);
}

TEST_F(Tenants, HaveTheirOwnQuotaAndMemoryAndCannotUseEachOthersHandles) {
  const auto remote = std::bit_cast<Remote>(
      std::array<std::uint64_t, 3>{shared_[kRemote], shared_[kRemote + 1], shared_[kRemote + 2]});
  auto ranks = cluster_->start(2, [&](const Options& options) {
    become(kOther);
    Job job = join(options);
    const auto heap = job.allocate<Byte>(40 * kMiB, Memory::host);  // at the owner's offset
    Bytes seen = noise(kOwnedBytes, 2);
    job.get(seen.data(), heap.data(), seen.size(), 1 - job.rank());
    EXPECT_TRUE(seen == Bytes(kOwnedBytes));
    job.barrier();
    job.put(heap.data(), seen.data(), seen.size(), 1 - job.rank());
    expect_error(FARHEAP_INVALID_ARGUMENT, {"job"}, [&] { job.put(remote, 0, seen.data(), seen.size()); });
    job.leave();
  });
  expect_success(ranks);
}

TEST_F(Tenants, GainNothingFromAnothersToken) {
  wire::Request joining;
  joining.mutable_join()->set_name("passed");
  joining.mutable_join()->set_size(1);
  joining.mutable_join()->set_timeout_ns(UINT64_MAX);
  const Descriptor own_socket = create_packet_socket();
  DaemonConnection own(own_socket, cluster_->socket(0));
  const wire::Joined joined = ask(own, joining).joined();
  wire::Request survivor_query;
  survivor_query.set_survivor_query(joined.token());

  run_as(kOther, [&] {
    const Descriptor socket = create_packet_socket();
    DaemonConnection daemon(socket, cluster_->socket(0));
    EXPECT_TRUE(ask(daemon, survivor_query).has_refused());
    wire::Request request;
    *request.mutable_reattach()->mutable_join() = joining.join();
    *request.mutable_reattach()->mutable_joined() = joined;
    request.mutable_reattach()->add_local_ranks(0);
    EXPECT_TRUE(ask(daemon, request).has_done());
    EXPECT_EQ(cli::fetch_status(cluster_->socket(0)).jobs.at(0).uid(), kOther) << "it has a job of its own";
  });
  wire::Request leave;
  leave.mutable_leave();
  EXPECT_TRUE(ask(own, leave).has_done()) << "the end of that job has ended this one";
}

/// Those on which the process listens for TCP.
std::vector<std::uint16_t> ports_of(pid_t process) {
  std::set<std::string> sockets;
  for (const auto& entry : std::filesystem::directory_iterator(cat("/proc/", process, "/fd"))) {
    std::error_code closed_meanwhile;
    sockets.insert(std::filesystem::read_symlink(entry, closed_meanwhile));
  }
  std::vector<std::uint16_t> ports;
  std::istringstream table(read_file(cat("/proc/", process, "/net/tcp")) +
                           read_file(cat("/proc/", process, "/net/tcp6")));
  for (std::string line; std::getline(table, line);) {
    std::istringstream cells(line);
    const std::vector<std::string> row(std::istream_iterator<std::string>(cells), {});
    if (row.at(3) == "0A" && sockets.contains(cat("socket:[", row.at(9), ']')))
      ports.push_back(
          static_cast<std::uint16_t>(std::stoul(row[1].substr(row[1].find(':') + 1), nullptr, 16)));
  }
  return ports;
}

TEST_F(Tenants, GainNothingFromTheLoopbackPorts) {
  const std::vector<std::uint16_t> ports = ports_of(cluster_->daemon(0).id());
  EXPECT_GE(ports.size(), 2) << "one for control, and one for data";
  run_as(kOther, [&] {
    for (std::uint64_t seed = 0; seed < 32 * ports.size(); ++seed) {
      const Descriptor socket(::socket(AF_INET, SOCK_STREAM, 0));
      const sockaddr_in address{AF_INET, htons(ports[seed % ports.size()]), {htonl(INADDR_LOOPBACK)}};
      ASSERT_EQ(connect(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address), 0);
      const Bytes garbage = noise(seed * 61, seed);
      send(socket.get(), garbage.data(), garbage.size(), MSG_NOSIGNAL);
    }
  });

  // A daemon of the user's own speaks the protocol, but has not the secret.
  const std::string socket = cat("@farheap-stranger-", getpid());
  const std::string secret = scratch_.write("secret", "the other user's own secret\n");
  const std::string registry = cli::fetch_status(cluster_->socket(0)).daemon.listen();
  const cli::Process stranger(
      cli::Launch{{cli::sibling_program("farheapd"), "--socket", socket, "--node=stranger", "--log=error",
                   "--listen=127.0.0.1:0", "--registry", registry, "--secret-file", secret}});
  EXPECT_TRUE(eventually([&] {
    try {
      const cli::Status status = cli::fetch_status(socket);
      return status.nodes.size() <= 1 &&
             status.daemon.registry_problem().find("secrets differ") != std::string::npos;
    } catch (const Failure&) {
      return false;
    }
  }));
  EXPECT_TRUE(eventually([&] { return cli::fetch_status(cluster_->socket(0)).nodes.size() == 2; }));
  EXPECT_EQ(run_program({"farheap", "status", "--socket", cluster_->socket(0)}).out.find("stranger"),
            std::string::npos);
  cluster_->run(2, [](Job& job) { job.barrier(); });
}

TEST_F(Tenants, KeepTheirJobsThroughARestart) {
  cluster_->restart_daemon(1);
  EXPECT_TRUE(eventually([&] {
    const auto jobs = cli::fetch_status(cluster_->socket(1)).jobs;
    return jobs.size() == 1 && jobs[0].uid() == kOwner && jobs[0].pause().empty();
  }));
  run_as(kOwner, [&] {
    Options options = cluster_->options(0, 1);
    options.socket = cluster_->socket(1);
    const Job job = join(options);
    expect_error(FARHEAP_EXHAUSTED, {"uid 60001"}, [&] { job.allocate<Byte>(40 * kMiB, Memory::host); });
  });
}

}  // namespace
}  // namespace farheap::testing
