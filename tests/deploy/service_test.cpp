// The systemd unit as systemd reads it, and the daemon that is not root's as the unit starts it.
#include <fcntl.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include <regex>

#include "common/environment.hpp"
#include "tests/deploy/pod.hpp"
#include "tests/harness/traffic.hpp"

namespace farheap::testing {
namespace {

constexpr const char* kAnalyser = "/usr/bin/systemd-analyze";

class Unit : public ::testing::Test {
 protected:
  void SetUp() override {
    if (access(kAnalyser, X_OK) != 0) GTEST_SKIP() << "there is no systemd-analyze";
  }

  /// Of the unit with `more` at its end. Its programs must exist, so it names the daemon that was built.
  Outcome analyse(std::vector<std::string> arguments, const std::string& more = "") const {
    const std::string unit =
        std::regex_replace(read_file(FARHEAP_SOURCE "/deploy/systemd/farheapd.service"),
                           std::regex("/usr/bin/farheapd"), cli::sibling_program("farheapd"));
    const std::string path = scratch_.write("farheapd.service", unit + more);
    std::filesystem::permissions(path, std::filesystem::perms{0644});
    arguments.insert(arguments.begin(), kAnalyser);
    arguments.push_back(path);
    return run_program(arguments);
  }

 private:
  Scratch scratch_;
};

TEST_F(Unit, SystemdHasNothingToSayAboutIt) {
  const Outcome outcome = analyse({"verify", "--man=no", "--recursive-errors=no"});
  EXPECT_EQ(outcome.code, 0);
  EXPECT_EQ(outcome.out + outcome.err, "");
  expect_words(analyse({"verify", "--man=no"}, "[Service]\nWatchdogSecs=1\n").err, {"WatchdogSecs"});
}

TEST_F(Unit, ItsExposureIsUnderFour) {
  const std::vector<std::string> arguments{"security", "--offline=true", "--threshold=39"};
  const Outcome outcome = analyse(arguments);
  EXPECT_EQ(outcome.code, 0) << outcome.out << outcome.err;
  const std::string laxer = "[Service]\nUser=root\nCapabilityBoundingSet=~\nSystemCallFilter=\n";
  EXPECT_NE(analyse(arguments, laxer).code, 0);
}

/// Several settings shut devices out as a side effect.
TEST_F(Unit, ItLeavesTheDaemonGpusAndNics) {
  std::set<std::string> lacking;
  for (const Json& measure : Json::parse(analyse({"security", "--offline=true", "--json=short"}).out)) {
    if (measure["set"] == false) lacking.insert(measure["name"].get<std::string>());
  }
  for (const char* name : {"DeviceAllow=", "PrivateDevices=", "ProtectClock=", "PrivateNetwork=",
                           "ProcSubset=", "ProtectKernelTunables="})
    EXPECT_TRUE(lacking.contains(name)) << name;
}

constexpr uid_t kServiceUser = 60011;
constexpr uid_t kSomeUser = 60012;

/// With a /run of its own, in which the service's user has been given what `RuntimeDirectory` makes.
void expect_admission(const std::string& socket, bool admits_others) {
  keep_mounts_private();
  ASSERT_EQ(mount("tmpfs", "/run", "tmpfs", 0, "mode=755"), 0);
  ASSERT_EQ(mkdir("/run/farheap", 0755) + chmod("/run/farheap", 0755), 0);
  ASSERT_EQ(chown("/run/farheap", kServiceUser, kServiceUser), 0);

  cli::Process daemon([&] {
    // The user may not be able to reach the build.
    const Descriptor program(open(cli::sibling_program("farheapd").c_str(), O_PATH | O_CLOEXEC));
    become_user(kServiceUser);
    setenv("XDG_RUNTIME_DIR", "/run", 1);
    setenv("FARHEAP_SOCKET", socket.c_str(), 1);
    return execl(cat("/proc/self/fd/", program.get()).c_str(), "farheapd", "--log=error", nullptr);
  });
  ASSERT_TRUE(eventually([&] { return is_listened_on(socket) || daemon.wait(); }));

  cli::Process rank(checked([&] {
    become_user(kSomeUser);
    const auto run_job = [&] { join({.socket = socket, .size = 1}).leave(); };
    admits_others ? run_job() : expect_error(FARHEAP_UNAVAILABLE, {"Permission denied"}, run_job);
  }));
  expect_success(rank);
  daemon.signal(SIGTERM);
  expect_success(daemon);
}

TEST(ServiceUser, ServesEveryUserOnTheSystemsSocketAndOnNoOther) {
  SKIP_WITHOUT_PODS();
  std::deque<cli::Process> systems;
  systems.emplace_back(checked([] { expect_admission("/run/farheap/farheap.sock", true); }));
  systems.emplace_back(checked([] { expect_admission("/run/farheap/another.sock", false); }));
  expect_success(systems);
}

}  // namespace
}  // namespace farheap::testing
