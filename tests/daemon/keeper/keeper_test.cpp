// The keeper, which holds published regions while there is no daemon.
#include <fcntl.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include <fstream>
#include <sstream>

#include "common/environment.hpp"
#include "common/keeper_socket.hpp"
#include "common/packet_socket.hpp"
#include "tests/harness/endpoints.hpp"
#include "tests/harness/programs.hpp"
#include "tests/harness/workload.hpp"

namespace farheap::testing {
namespace {

/// One daemon that may restart, with its socket and its log in a directory.
class Keeper : public ::testing::Test {
 protected:
  void start(std::vector<std::string> flags = {"--restart-grace=1min"}) {
    flags.insert(flags.end(), {"--heartbeat-limit=2s", "--log=info"});
    cluster_.emplace(1, flags, "farheapd", [this](int, cli::Launch& launch) {
      launch.variables["FARHEAP_SOCKET"] = socket_;
      launch.descriptors[STDERR_FILENO] = log_file_.get();
    });
  }
  void TearDown() override {
    cluster_.reset();
    EXPECT_TRUE(eventually([&] { return !is_listened_on(keeper_socket()); })) << "a keeper is left";
    EXPECT_EQ(log().find("Sanitizer"), std::string::npos);
    if (HasFailure()) std::cerr << log().substr(0, 20'000);
  }

  std::string keeper_socket() const { return keeper_socket_for(socket_); }
  std::string log() const { return read_file(scratch_.path("log")); }
  void use(const std::function<void(const Endpoint&)>& body) const {
    in_process([&] { body(attach({socket_})); });
  }
  void publish(const std::string& name, std::chrono::nanoseconds time_to_live = {}) const {
    use([&](const Endpoint& endpoint) { publish_noise(endpoint, name, 100, Memory::host, time_to_live); });
  }
  void expect_region(const std::string& name) const {
    use([&](const Endpoint& endpoint) { expect_noise(endpoint.open(name)); });
  }
  void expect_no_region(const std::string& name) const {
    use([&](const Endpoint& endpoint) { expect_error(FARHEAP_NOT_FOUND, {}, [&] { endpoint.open(name); }); });
  }
  /// Its id, once it holds that many regions.
  pid_t await_keeper(std::size_t regions, pid_t other_than = 0) const {
    pid_t keeper = 0;
    EXPECT_TRUE(eventually([&] {
      const Descriptor probe = create_packet_socket();
      keeper = connect_packet_socket(probe, keeper_socket()) == 0 ? peer_pid(probe) : 0;
      return keeper != 0 && keeper != other_than &&
             read_file(cat("/proc/", keeper, "/comm")) == "farheap-keeper\n" &&
             memory_held_by(keeper) == regions;
    }));
    return keeper;
  }
  static void await_end(pid_t process) {
    EXPECT_TRUE(eventually([&] { return read_file(cat("/proc/", process, "/cmdline")).empty(); }));
  }
  void outlast_restarts(Memory memory);

  Scratch scratch_;
  std::string socket_ = scratch_.path("sock");
  Descriptor log_file_{open(scratch_.write("log", "").c_str(), O_WRONLY | O_APPEND | O_CLOEXEC)};
  std::optional<Cluster> cluster_;
};

void Keeper::outlast_restarts(Memory memory) {
  start();
  use([&](const Endpoint& endpoint) {
    publish_noise(endpoint, "kept", kMiB + 1, memory);
    publish_noise(endpoint, "timed", 1, memory, 1h);
    publish_noise(endpoint, "removed", 1, memory);
    endpoint.remove("removed");
    endpoint.create("unpublished", 1, memory);
  });
  for (const int signal : {SIGKILL, SIGTERM}) {
    cluster_->restart_daemon(0, signal);
    for (const char* name : {"kept", "timed"}) expect_region(name);
    for (const char* name : {"removed", "unpublished"}) expect_no_region(name);
  }
}

TEST_F(Keeper, HoldsRegionsThatNobodyHasOpenThroughACrashAndARestart) { outlast_restarts(Memory::host); }

GPU_TEST_F(Keeper, HoldsGpuRegionsToo) { outlast_restarts(Memory::gpu); }

TEST_F(Keeper, IsFoundBesideASocketWhosePathIsAsLongAsCanBe) {
  socket_.resize(107, 'x');
  start();
  publish("weights");
  cluster_->restart_daemon(0, SIGKILL);
  expect_region("weights");
}

TEST_F(Keeper, RunsOnlyWhileThereIsARegion) {
  start();
  use([](const Endpoint& endpoint) { endpoint.create("unpublished", 1, Memory::host); });
  EXPECT_FALSE(std::filesystem::exists(keeper_socket()));
  for (int round = 0; round < 2; ++round) {
    publish("weights");
    const pid_t keeper = await_keeper(1);
    use([](const Endpoint& endpoint) { endpoint.remove("weights"); });
    await_end(keeper);
    EXPECT_FALSE(std::filesystem::exists(keeper_socket()));
  }
}

TEST_F(Keeper, ThatEndsIsReplacedByItsDaemon) {
  start();
  for (const char* name : {"one", "two"}) publish(name);
  pid_t keeper = await_keeper(2);
  kill(keeper, SIGKILL);
  keeper = await_keeper(2, keeper);
  cluster_->restart_daemon(0, SIGKILL);
  expect_region("one");

  kill(keeper, SIGTERM);
  await_end(keeper);
  cluster_->restart_daemon(0, SIGTERM);  // which does not wait for the daemon's next look
  expect_region("two");
}

TEST_F(Keeper, EndsRegionsAtTheirTimeToLiveWithNoDaemonAndThenItself) {
  start();
  publish("brief", 1500ms);
  cluster_->end_daemon(0, SIGKILL);
  EXPECT_TRUE(eventually([&] { return !std::filesystem::exists(keeper_socket()); }));
  expect_words(log(), {"region 'brief' of uid", "has expired"});
}

TEST_F(Keeper, EndsWithADaemonThatStopsForGoodWhichLogsWhatGoes) {
  for (const auto& [signal, grace] : {std::pair(SIGINT, "1min"), {SIGUSR1, "1min"}, {SIGTERM, "0"}}) {
    start({cat("--restart-grace=", grace)});
    const std::string name = cat("weights-", signal);
    publish(name);
    const pid_t keeper = await_keeper(1);
    cluster_->end_daemon(0, signal);
    EXPECT_FALSE(std::filesystem::exists(keeper_socket()));
    EXPECT_FALSE(std::filesystem::exists(cat("/proc/", keeper)));
    expect_words(log(), {cat("stopping for good, and drops region '", name, "'")});
  }
}

TEST_F(Keeper, OfAPrivateDaemonThatWasKilledEndsWithTheRun) {
  start({});
  publish("weights");
  const pid_t keeper = await_keeper(1);
  cluster_->end_daemon(0, SIGKILL);
  cluster_.reset();
  await_end(keeper);
  expect_words(log(), {"the keeper is stopping, and drops region 'weights'"});
}

TEST_F(Keeper, ThatIsPausedHoldsUpNamesButNoJob) {
  start();
  publish("weights");
  const pid_t keeper = await_keeper(1);
  freeze(keeper);
  cluster_->restart_daemon(0, SIGKILL);
  cluster_->run(1, [](Job& job) { job.barrier(); });
  cli::Process rival(checked([&] {
    const Endpoint endpoint = attach({socket_});
    const auto create = [&] { endpoint.create("weights", 1, Memory::host); };
    EXPECT_TRUE(fails_with(FARHEAP_NAME_TAKEN, create) || fails_with(FARHEAP_NAME_TAKEN, create));
  }));
  rival.wait(1s);  // it may not get the name while the keeper is stopped
  kill(keeper, SIGCONT);
  expect_success(rival);
  expect_region("weights");
}

TEST_F(Keeper, ThatANewDaemonFindsOnlyLaterLosesNothing) {
  start();
  publish("weights");
  const pid_t keeper = await_keeper(1);
  freeze(keeper);
  cluster_->end_daemon(0, SIGKILL);
  std::filesystem::remove(keeper_socket());  // as a script does that clears the daemon's directory
  cluster_->revive(0);
  kill(keeper, SIGCONT);
  EXPECT_EQ(await_keeper(1), keeper);
  publish("more");
  for (const char* name : {"weights", "more"}) expect_region(name);
}

TEST_F(Keeper, ThatSomethingElseStartsIsWaitedForAndNeverStartedByTheDaemon) {
  start({"--restart-grace=1min", "--external-keeper"});
  const SharedFlags shared;
  cli::Process writer(checked([&] {
    const Endpoint endpoint = attach({socket_});
    const Region region = endpoint.create("weights", 100, Memory::host);
    write_plainly(region.data<Byte>(), noise(100, 100));
    expect_error(FARHEAP_UNAVAILABLE, {"cannot publish", "no keeper listens"}, [&] { region.publish(); });
    expect_error(FARHEAP_NOT_FOUND, {}, [&] { endpoint.open("weights"); });
    shared[0] = 1;
    shared.await(1);
    region.publish();
  }));
  shared.await(0);
  cli::Process keeper(cli::Launch{{cli::sibling_program("farheapd"), "--keeper", "--socket", socket_},
                                  {},
                                  {{STDERR_FILENO, log_file_.get()}}});
  await_keeper(0);
  shared[1] = 1;
  expect_success(writer);
  cluster_->restart_daemon(0, SIGKILL);
  expect_region("weights");

  cluster_->end_daemon(0);
  keeper.signal(SIGTERM);
  expect_success(keeper);
  expect_words(log(), {"the keeper is stopping, and drops region 'weights'"});
}

TEST_F(Keeper, TellsAnotherUserNothing) {
  if (geteuid() != 0) GTEST_SKIP() << "other uids take root";
  socket_ = '@' + socket_;  // which has no mode to keep anybody out
  start();
  publish("weights");
  cluster_->end_daemon(0, SIGKILL);
  in_process([&] {
    ASSERT_EQ(seteuid(60001), 0);
    const Descriptor stranger = create_packet_socket();
    ASSERT_EQ(connect_packet_socket(stranger, keeper_socket()), 0);
    ASSERT_EQ(seteuid(0), 0);
    Packet packet;
    Delivery result = Delivery::would_block;
    EXPECT_TRUE(
        eventually([&] { return (result = receive_packet(stranger, packet)) != Delivery::would_block; }));
    EXPECT_EQ(result, Delivery::closed);
  });
  cluster_->revive(0);
  expect_region("weights");
}

/// The bytes of a fixture's words, which are hexadecimal.
std::string from_hexadecimal(const std::string& text) {
  std::istringstream words(text);
  std::string bytes;
  for (unsigned byte = 0; words >> std::hex >> byte;) bytes += static_cast<char>(byte);
  return bytes;
}

/// Plays a keeper of the fixture's version to the next daemon, and returns the connection.
Descriptor play_keeper(const Descriptor& listening, const std::string& fixture) {
  Descriptor daemon;
  EXPECT_TRUE(eventually([&] {
    daemon = Descriptor(accept4(listening.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
    return static_cast<bool>(daemon);
  }));
  std::ifstream lines(fixture);
  for (std::string line; std::getline(lines, line);) {
    if (line.starts_with('#')) continue;
    const std::size_t bar = line.find('|');
    Descriptor memory;
    if (bar != std::string::npos) {
      const std::string contents = from_hexadecimal(line.substr(bar + 1));
      memory = create_sealed_memory("fixture", contents.size());
      EXPECT_EQ(pwrite(memory.get(), contents.data(), contents.size(), 0), std::ssize(contents));
    }
    EXPECT_EQ(send_packet(daemon, from_hexadecimal(line.substr(0, bar)), memory.get()), Delivery::done);
  }
  return daemon;
}

TEST_F(Keeper, OfVersion1IsUnderstoodAndWhatIsUnknownStaysWithIt) {
  if (geteuid() != 0) GTEST_SKIP() << "the fixture's regions are root's";
  const Descriptor listening = create_packet_socket();
  ASSERT_EQ(bind_packet_socket(listening, keeper_socket()) + listen(listening.get(), 1), 0);
  start();
  const Descriptor daemon = play_keeper(listening, FARHEAP_SOURCE "/tests/daemon/keeper/keeper-1.txt");
  use([](const Endpoint& endpoint) {
    const Region region = endpoint.open("model:7b");
    EXPECT_EQ(std::string(region.data<char>(), region.bytes()), "weights");
    EXPECT_EQ(region.handle(), "fhr1-0-0123456789abcdef");
  });
  expect_no_region("expired");
  expect_words(log(), {"region 'later' of uid 0", "cannot read; it stays there"});

  Packet packet;
  ASSERT_EQ(receive_packet(daemon, packet), Delivery::done);
  EXPECT_EQ(packet.bytes, from_hexadecimal("22 09 11 02 00 00 00 00 00 00 00")) << "which drops 'expired'";
  EXPECT_EQ(receive_packet(daemon, packet), Delivery::would_block);
}

Duration cpu_time_of(pid_t process) {
  clockid_t clock{};
  timespec time{};
  EXPECT_EQ(clock_getcpuclockid(process, &clock) + clock_gettime(clock, &time), 0);
  return std::chrono::seconds(time.tv_sec) + Duration(time.tv_nsec);
}

TEST_F(Keeper, HoldsAllThatAnEndpointWithFewDescriptorsCanMakeAtASteadyCost) {
  constexpr std::size_t kLimit = 16384;
  rlimit descriptors{};
  getrlimit(RLIMIT_NOFILE, &descriptors);
  if (descriptors.rlim_max < kLimit + 1000) GTEST_SKIP() << "the hard limit on descriptors is too low";
  start({"--restart-grace=1min", "--progress=blocking"});
  const pid_t daemon = cluster_->daemon(0).id();
  const SharedFlags shared;
  cli::Process maker(checked([&] {
    descriptors.rlim_cur = 1024;
    setrlimit(RLIMIT_NOFILE, &descriptors);
    const Endpoint endpoint = attach({socket_});
    std::vector<Region> regions;
    const auto fill_to = [&](std::size_t count) {
      while (regions.size() < count) {
        const Region& region = regions.emplace_back(endpoint.create(cat(regions.size()), 8, Memory::host));
        *region.data<std::uint64_t>() = regions.size() - 1;
        region.publish(1h);
      }
    };
    const auto cost_of_a_life = [&] {
      const Duration before = cpu_time_of(daemon) + cpu_time_of(getpid());
      for (int i = 0; i < 200; ++i) {
        endpoint.create("passing", 8, Memory::host).publish();
        endpoint.open("passing");
        endpoint.remove("passing");
      }
      return cpu_time_of(daemon) + cpu_time_of(getpid()) - before;
    };
    fill_to(160);
    const Duration among_few = cost_of_a_life();
    fill_to(16000);
    EXPECT_LT(cost_of_a_life().count(), 4 * among_few.count()) << "with a hundred times the regions";

    fill_to(kLimit);
    expect_error(FARHEAP_EXHAUSTED, {"16384"}, [&] { endpoint.create("one more", 8, Memory::host); });
    expect_error(FARHEAP_EXHAUSTED, {"16384"}, [&] { endpoint.open("0"); });
    regions.pop_back();
    EXPECT_EQ(endpoint.open("0").bytes(), 8);
    shared[0] = 1;
    shared.await(1);
    EXPECT_TRUE(
        eventually([&] { return !fails_with(FARHEAP_UNAVAILABLE, [&] { endpoint.remove("16000"); }); }));
    EXPECT_TRUE(eventually([&] { return fails_with(FARHEAP_REMOVED, [&] { regions[16000].check(); }); }));
    regions[16001].check();
  }));
  shared.await(0);
  cluster_->restart_daemon(0, SIGKILL);
  shared[1] = 1;
  expect_success(maker);
  use([](const Endpoint& endpoint) {
    for (std::size_t i = 1; i < kLimit; i += 127) EXPECT_EQ(*endpoint.open(cat(i)).data<std::uint64_t>(), i);
  });
  expect_words(log(), {"has restored 16384 published regions"});
}

}  // namespace
}  // namespace farheap::testing
