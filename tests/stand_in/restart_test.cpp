// The daemon restarts itself when only a new process can use a GPU.
#include <fcntl.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "proto/daemon_connection.hpp"
#include "tests/stand_in/described_node.hpp"

namespace farheap::testing {
namespace {

class DaemonRelaunch : public DescribedNode {
 protected:
  /// The daemons log to a file. With `notifies`, the first reports to a socket as it would to systemd, and
  /// stalls unless the test takes the notices.
  Cluster start_cluster(int nodes, const std::string& grace, bool notifies = false) {
    const sockaddr_un address = notify_address();
    EXPECT_EQ(bind(notices_.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address), 0);
    return Cluster(nodes, {"--restart-grace=" + grace, "--log=info"}, "farheapd",
                   [&](int node, cli::Launch& launch) {
                     launch.descriptors[STDERR_FILENO] = launch.descriptors[STDOUT_FILENO] = log_.get();
                     if (node == 0 && notifies) launch.variables["NOTIFY_SOCKET"] = address.sun_path;
                   });
  }

  std::string log() const { return read_file(folder_.path("log")); }
  /// How often the first daemon has started.
  std::size_t starts() const { return count_in_log("-0'"); }
  std::size_t count_in_log(std::string_view words) const {
    const std::string text = log();
    std::size_t count = 0;
    for (std::size_t at = 0; (at = text.find(words, at)) != std::string::npos; ++at) ++count;
    return count;
  }
  std::string take_notices() const {
    std::string all;
    std::array<char, 1024> notice{};
    for (ssize_t got = 0; (got = recv(notices_.get(), notice.data(), notice.size(), 0)) > 0;)
      all.append(notice.data(), got) += '\n';
    return all;
  }

  void announce(const std::string& event) const { folder_.write(event, ""); }
  void await(const std::string& event) const {
    ASSERT_TRUE(eventually([&] { return std::filesystem::exists(folder_.path(event)); })) << event;
  }

  /// Starts a job on GPUs 1 and 2 that moves data before and after the event "restarted".
  std::deque<cli::Process> start_bystanders(const Cluster& cluster) const {
    return cluster.start(2, [&](const Options& options) {
      choose_gpu(options.rank + 1);
      run_rank(options, [&](Job& job) {
        const auto kept = job.allocate<Byte>(5000, Memory::gpu);
        write_plainly(kept.data(), noise(5000, job.rank()));
        expect_traffic_to_arrive(job);
        announce(cat("running", job.rank()));
        await("restarted");
        expect_traffic_to_arrive(job);
        Bytes theirs(5000);
        job.get(theirs.data(), kept.data(), theirs.size(), 1 - job.rank());
        EXPECT_EQ(theirs, noise(5000, 1 - job.rank()));
      });
    });
  }

  /// Runs a job of one rank on the first node.
  static void run_alone(const Cluster& cluster, cuda::Ordinal gpu, const std::function<void(Job&)>& body) {
    in_process([&] {
      choose_gpu(gpu);
      Job job = join({.socket = cluster.socket(0), .name = "alone", .rank = 0, .size = 1});
      body(job);
    });
  }

 private:
  sockaddr_un notify_address() const {
    sockaddr_un address{.sun_family = AF_UNIX};
    folder_.path("notify").copy(address.sun_path, sizeof address.sun_path - 1);
    return address;
  }

  Descriptor log_{open(folder_.path("log").c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600)};
  Descriptor notices_{socket(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0)};
};

TEST_F(DaemonRelaunch, AfterAFaultJobsOnOtherGpusGoOnAndTheGpuWorksAgain) {
  describe("nvswitch");
  Cluster cluster = start_cluster(2, "60s", true);
  std::deque<cli::Process> bystanders = start_bystanders(cluster);
  await("running0");
  await("running1");
  in_process([&] {
    choose_gpu(0);
    publish_noise(attach_to(cluster, 0), "weights", 5000, Memory::gpu);
  });
  take_notices();

  inject_fault(cluster.daemon(0).id(), 0);
  std::string notices;
  ASSERT_TRUE(eventually([&] { return (notices += take_notices()).find("READY=1") != std::string::npos; }));
  announce("restarted");
  expect_success(bystanders);
  expect_words(log(), {"has faulted: illegal address (CUDA error 700); the daemon restarts"});
  expect_words(notices, {"RELOADING=1"});
  EXPECT_EQ(notices.find("STOPPING=1"), std::string::npos) << "systemd would kill the new daemon";
  EXPECT_FALSE(cluster.daemon(0).wait()) << "it keeps its process id";
  run_alone(cluster, 0, [&](Job& job) {
    expect_traffic_to_arrive(job);
    expect_noise(attach_to(cluster, 0).open("weights", 30s));
    job.leave();
  });
  take_notices();
}

TEST_F(DaemonRelaunch, BetweenAFaultAndTheRestartTheRanksKernelsMoveTheData) {
  if (!kHasKernels) GTEST_SKIP() << "this build has no kernels";
  describe("nvswitch");
  setenv("FARHEAP_RELAUNCHES", "20", 1);  // so that the restart is a minute away
  Cluster cluster = start_cluster(2, "60s");
  unsetenv("FARHEAP_RELAUNCHES");
  run_alone(cluster, 0, [](Job& job) {
    mapped_ranks(job);
    job.leave();
  });
  std::deque<cli::Process> bystanders = cluster.start(2, [&](const Options& options) {
    choose_gpu(options.rank + 1);
    run_rank(options, [&](Job& job) {
      constexpr std::size_t kBytes = 700'001;
      const int other = 1 - job.rank();
      const auto outbox = job.allocate<Byte>(kBytes, Memory::gpu);
      const auto inbox = job.allocate<Byte>(kBytes, Memory::gpu);
      const auto sum = job.allocate<std::uint64_t>(1, Memory::gpu);
      const Counter arrived = job.counter(Memory::gpu);
      announce(cat("running", job.rank()));
      await("faulted");
      for (std::uint64_t round = 0; round < 3; ++round) {
        write_plainly(outbox.data(), noise(kBytes, 2 * round + job.rank()));
        job.put_signal(inbox.data(), outbox.data(), kBytes, arrived, other);
        EXPECT_EQ(job.fetch(atomic::add(sum.data(), 1), other), round);
        ASSERT_TRUE(job.wait(arrived, round + 1, 30s));
        expect_bytes(inbox.data(), noise(kBytes, 2 * round + other), "a put");
        Bytes theirs(kBytes);
        job.get(theirs.data(), outbox.data(), kBytes, other);
        EXPECT_EQ(theirs, noise(kBytes, 2 * round + other));
        job.barrier();
      }
    });
  });
  await("running0");
  await("running1");
  inject_fault(cluster.daemon(0).id(), 0);
  ASSERT_TRUE(eventually([&] { return count_in_log("has faulted") > 0; })) << log();
  announce("faulted");
  expect_success(bystanders);
  EXPECT_EQ(starts(), 1);
}

TEST_F(DaemonRelaunch, AJobWhoseTransferFaultsFailsAndTheNextOneWorks) {
  describe("nvswitch");
  Cluster cluster = start_cluster(1, "60s");
  const pid_t daemon = cluster.daemon(0).id();
  for (std::size_t faults = 1; faults <= 2; ++faults) {
    run_alone(cluster, 0, [&](Job& job) {
      const auto word = job.allocate<std::uint64_t>(1, Memory::gpu);
      job.fetch(atomic::add(word.data(), 1), 0);
      inject_fault(daemon, 0);
      // The daemon may find the fault first, and the atomic then waits for the next daemon.
      try {
        EXPECT_EQ(job.fetch(atomic::add(word.data(), 1), 0), 1);
      } catch (const Error& error) {
        expect_words(error.what(), {"illegal address"});
      }
    });
    ASSERT_TRUE(eventually([&] { return starts() > faults; })) << log();
  }
  run_alone(cluster, 0, [](Job& job) {
    expect_traffic_to_arrive(job);
    job.leave();
  });
}

TEST_F(DaemonRelaunch, WithoutAGracePeriodItEndsNoJobAndExitsAfterTheLast) {
  describe("nvswitch", {{"faults_spread", false}});
  Cluster cluster = start_cluster(1, "0");
  std::deque<cli::Process> bystanders = start_bystanders(cluster);
  await("running0");
  await("running1");
  run_alone(cluster, 0, [](Job& job) {
    mapped_ranks(job);
    job.leave();
  });
  inject_fault(cluster.daemon(0).id(), 0);
  ASSERT_TRUE(eventually([&] { return log().find("the daemon exits once") != std::string::npos; }));
  run_alone(cluster, 0, [](Job& job) {
    expect_error(FARHEAP_UNAVAILABLE, {"can no longer use this GPU", "illegal address"},
                 [&] { mapped_ranks(job); });
  });
  announce("restarted");
  expect_success(bystanders);
  EXPECT_EQ(cluster.daemon(0).wait(kTestTimeout).value_or(cli::Exit{}).code, 1);
  cluster.kill_daemon(0);
}

TEST_F(DaemonRelaunch, AGpuThatAppearsLaterIsUsedAfterARestart) {
  describe_links({"-NN", "N-N", "NN-"});
  Cluster cluster = start_cluster(1, "60s");
  std::deque<cli::Process> bystanders = start_bystanders(cluster);
  await("running0");
  await("running1");
  describe("nvswitch");
  run_alone(cluster, 7, [](Job& job) {
    expect_traffic_to_arrive(job);
    job.leave();
  });
  announce("restarted");
  expect_success(bystanders);
  expect_words(log(), {"has appeared since the daemon started"});
  EXPECT_EQ(starts(), 2);
}

TEST_F(DaemonRelaunch, NoUuidThatAClientMakesUpCausesOne) {
  describe("nvswitch");
  Cluster cluster = start_cluster(1, "60s");
  in_process([&] {
    const std::string real = choose_gpu(0).uuid();
    const Descriptor socket = create_packet_socket();
    DaemonConnection connection(socket, cluster.socket(0));
    wire::Request request;
    request.mutable_join()->set_name("raw");
    request.mutable_join()->set_size(1);
    request.mutable_join()->set_timeout_ns(Duration(kTestTimeout).count());
    connection.send(request);
    while (!connection.receive().reply.has_joined()) continue;
    for (const std::string& uuid :
         {real + std::string("\0x", 2), real.substr(0, real.size() - 2) + "ff", std::string()}) {
      request.mutable_bind_gpu()->set_uuid(uuid);
      connection.send(request);
      expect_words(connection.receive().reply.refused().text(), {"the daemon cannot see"});
    }
  });
  EXPECT_EQ(starts(), 1);
}

TEST_F(DaemonRelaunch, FaultsThatKeepComingLeaveJobsTimeToRun) {
  describe("nvswitch");
  Cluster cluster = start_cluster(1, "60s");
  std::deque<cli::Process> bystanders = start_bystanders(cluster);
  await("running0");
  await("running1");
  for (std::size_t faults = 1; faults <= 3; ++faults) {
    const Clock::time_point before = Clock::now();
    inject_fault(cluster.daemon(0).id(), 1);
    ASSERT_TRUE(eventually([&] { return starts() > faults; })) << log();
    if (faults == 3) {
      EXPECT_GT(Clock::now() - before, 3s);
    }
    ASSERT_TRUE(eventually([&] { return count_in_log("goes on") == faults; })) << log();
  }
  announce("restarted");
  expect_success(bystanders);
}

}  // namespace
}  // namespace farheap::testing
