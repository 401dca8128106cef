// A daemon under a service manager, for which a datagram socket stands: its notices, its log, and SIGHUP.
#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include <array>
#include <nlohmann/json.hpp>
#include <sstream>

#include "tests/daemon/telemetry/watched_cluster.hpp"
#include "tests/harness/stopped_thread.hpp"

namespace farheap::testing {
namespace {

class Supervised : public ::testing::Test {
 protected:
  Supervised() {
    sockaddr_un address{.sun_family = AF_UNIX};
    scratch_.path("notices").copy(address.sun_path, sizeof address.sun_path - 1);
    if (bind(notices_.get(), reinterpret_cast<sockaddr*>(&address), sizeof address) != 0)
      throw_errno("bind a socket");
  }

  void start(const std::string& settings, std::map<std::string, std::string> variables = {}) {
    variables.insert(
        {{"NOTIFY_SOCKET", scratch_.path("notices")}, {"FARHEAP_LOG", ""}, {"WATCHDOG_PID", ""}});
    daemon_.emplace(cli::Launch{{cli::sibling_program("farheapd"), "--node=here", "--socket", socket_,
                                 "--config", write_settings(settings)},
                                variables,
                                {{STDERR_FILENO, log_.get()}}});
  }

  std::string write_settings(const std::string& settings) const { return scratch_.write("f.toml", settings); }

  /// Reads notices until one has an assignment that starts so, and returns that.
  std::string await_notice(const std::string& start) {
    std::array<char, 4096> bytes{};
    pollfd waiting{.fd = notices_.get(), .events = POLLIN};
    for (const auto began = Clock::now(); Clock::now() - began < kTestTimeout;) {
      if (poll(&waiting, 1, 100) <= 0) continue;
      const ssize_t got = recv(notices_.get(), bytes.data(), bytes.size(), 0);
      std::istringstream lines(std::string(bytes.data(), std::max<ssize_t>(got, 0)));
      for (std::string line; std::getline(lines, line);) {
        received_.insert(line);
        if (line.starts_with(start)) return line;
      }
    }
    throw Failure(Code::timed_out, "no notice began with ", start, "; the log has ", log());
  }

  void reload(const std::string& settings) {
    write_settings(settings);
    daemon_->signal(SIGHUP);
    await_notice("RELOADING=1");
    await_notice("READY=1");
  }

  void stop() {
    daemon_->signal(SIGTERM);
    await_notice("STOPPING=1");
    expect_success(*daemon_);
  }

  void run_job(const std::string& name) const {
    cli::Process rank(checked([&] { join({.socket = socket_, .name = name, .size = 1}).leave(); }));
    expect_success(rank);
  }

  std::string log() const { return read_file(scratch_.path("log")); }

  /// What systemd would set if the log were a stream to the journal.
  std::string stream_of_log() const {
    struct stat status {};
    fstat(log_.get(), &status);
    return cat(status.st_dev, ':', status.st_ino);
  }

  Scratch scratch_;
  std::string socket_ = scratch_.path("socket");
  Descriptor notices_{socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0)};
  Descriptor log_{open(scratch_.write("log", "").c_str(), O_WRONLY | O_APPEND | O_CLOEXEC)};
  std::set<std::string> received_;
  std::optional<cli::Process> daemon_;
};

TEST_F(Supervised, SaysWhenItIsReadyWhatItDoesAndWhenItStops) {
  start("heartbeat_limit = \"2min\"");
  await_notice("READY=1");
  const Marks marks;
  cli::Process rank(checked([&] {
    const Job job = join({.socket = socket_, .size = 1});  // which tries only once
    marks.await("leave");
  }));
  EXPECT_EQ(await_notice("STATUS=1 job"), "STATUS=1 job, in a cluster of 1 node");
  marks.set("leave");
  expect_success(rank);
  stop();
  EXPECT_FALSE(received_.contains("WATCHDOG=1")) << "nobody asked for it";
}

TEST_F(Supervised, FeedsTheWatchdog) {
  start("", {{"WATCHDOG_USEC", "40000"}});
  await_notice("READY=1");
  for (int i = 0; i < 5; ++i) await_notice("WATCHDOG=1");
  stop();
}

TEST_F(Supervised, DoesNotFeedItWhileAWorkerIsStuck) {
  start("heartbeat_limit = \"500ms\"", {{"WATCHDOG_USEC", "40000"}});
  await_notice("READY=1");
  run_job("first");  // by when the worker has its name
  {
    const StoppedThread worker(daemon_->id(), "farheap-proxy");
    if (!worker) GTEST_SKIP() << "this process may not trace its children";
    await_notice("STATUS=a proxy worker of node here has been stuck");
    pollfd waiting{.fd = notices_.get(), .events = POLLIN};
    EXPECT_EQ(poll(&waiting, 1, 200), 0);
  }
  await_notice("WATCHDOG=1");
  stop();
}

TEST_F(Supervised, SaysWhyItCannotStart) {
  start("workers = \"1\\nREADY=1\"");
  expect_words(await_notice("STATUS="), {"line 1: workers:", "\\x0aREADY=1"});
  EXPECT_EQ(daemon_->wait(kTestTimeout).value_or(cli::Exit{}).code, 2);
  EXPECT_FALSE(received_.contains("READY=1"));
}

TEST_F(Supervised, TakesTheLogsSettingsAgainOnAHangUp) {
  start("log = \"error\"");
  await_notice("READY=1");
  run_job("unseen");
  reload("log = \"info\"\nworkers = 2");
  run_job("seen");
  reload("log = \"loud\"");
  run_job("still seen");
  reload("log = \"warning\"\nlog_format = \"json\"\ngpu_linger = \"1s\"");
  run_job("unseen again");
  stop();
  expect_words(log(),
               {"info: read the settings again: log is info", "job 'seen' of uid",
                "the setting workers has changed", "error: the settings stay as they were", "'loud' is not",
                "job 'still seen' of uid", R"("message":"the setting gpu_linger has changed)"});
  EXPECT_EQ(log().find("unseen again"), std::string::npos) << log();
  EXPECT_EQ(log().find("'unseen' of uid"), std::string::npos) << log();
}

TEST_F(Supervised, TellsTheJournalEachLinesPriorityAndNothingThatItKnows) {
  start("", {{"JOURNAL_STREAM", stream_of_log()}});
  await_notice("READY=1");
  run_job("a\n<0>b");
  reload("workers = 2");
  reload("nonsense");
  stop();
  expect_words('\n' + log(), {"\n<6>ready on", "\n<6>job 'a\\x0a<0>b'", "\n<4>the setting workers",
                              "\n<3>the settings stay"});
}

TEST_F(Supervised, DoesNotTakeAnotherStreamForTheJournal) {
  start("", {{"JOURNAL_STREAM", stream_of_log() + '1'}});
  await_notice("READY=1");
  stop();
  expect_words(log(), {" farheapd here info: ready on"});
  EXPECT_EQ(log().find('<'), std::string::npos) << log();
}

TEST_F(Supervised, WritesEachLineAsJsonWhateverItQuotes) {
  start("log_format = \"json\"", {{"TZ", "FAR-14"}});
  await_notice("READY=1");
  run_job("\"}\n\\ \xff é %v {}");
  const Outcome second = run_program({"farheapd", "--socket", socket_, "--log-format=json"});
  EXPECT_EQ(nlohmann::json::parse(second.err).at("level"), "error");
  stop();

  std::string messages;
  std::istringstream lines(log());
  for (std::string line; std::getline(lines, line);) {
    const auto event = nlohmann::json::parse(line);
    EXPECT_EQ(event.at("level"), "info");
    EXPECT_EQ(event.at("node"), "here");
    std::tm time{};
    ASSERT_NE(strptime(event.at("time").get<std::string>().c_str(), "%FT%T.", &time), nullptr) << line;
    EXPECT_LT(std::abs(timegm(&time) - std::time(nullptr)), 3600) << "not in UTC: " << line;
    messages += event.at("message");
  }
  expect_words(messages, {"job '\"}\\x0a\\ \\xff é %v {}' of uid", "stopping"});
}

}  // namespace
}  // namespace farheap::testing
