// `farheap top`: what daemons count for it, its rates, and its use of a terminal.
#include "tests/harness/programs.hpp"
#include "tests/tools/cli/console.hpp"
#include "tools/cli/commands/top_view.hpp"

namespace farheap::testing {
namespace {

constexpr const char* kEndOfFrame = "q quits.";
constexpr const char* kScreenGivenBack = "\x1b[?25h\x1b[?1049l";

wire::Flow flow_named(const google::protobuf::RepeatedPtrField<wire::Flow>& flows, const std::string& name) {
  const auto found = std::ranges::find(flows, name, &wire::Flow::name);
  return found != flows.end() ? *found : wire::Flow();
}

TEST(Top, TheDaemonCountsEachJobByPeerAndNic) {
  const Cluster cluster(3);
  cluster.run(3, [&](Job& job) {
    const auto data = job.allocate<char>(kMiB, Memory::host);
    const Counter done = job.counter(Memory::host);
    if (job.rank() != 0) return job.wait(done, 1);
    job.quiet();
    const wire::JobStatus before = cli::fetch_status(cluster.socket(0)).jobs.at(0);
    job.put(data.data(), data.data(), 300'000, 1);
    job.get(data.data(), data.data(), 70'000, 2);
    job.quiet();
    const wire::JobStatus after = cli::fetch_status(cluster.socket(0)).jobs.at(0);
    for (const int rank : {1, 2}) job.signal(done, rank);

    const auto growth = [&](const std::string& node) {
      const wire::Flow from = flow_named(before.peers(), node);
      const wire::Flow to = flow_named(after.peers(), node);
      return std::vector{to.out_bytes() - from.out_bytes(), to.in_bytes() - from.in_bytes()};
    };
    EXPECT_EQ(growth("node-1"), (std::vector<std::uint64_t>{300'000, 0}));
    EXPECT_EQ(growth("node-2"), (std::vector<std::uint64_t>{0, 70'000}));
    EXPECT_EQ(after.moved().out_bytes() - before.moved().out_bytes(), 300'000);
    EXPECT_GE(flow_named(after.nics(), "lo").out_bytes(), 300'000);
    EXPECT_GE(flow_named(after.nics(), "lo").in_bytes(), 70'000);
  });
}

/// Each job has put that many bytes to one peer, over one NIC of 8 Gb/s.
cli::Sample sample_at(Duration uptime, const std::map<std::uint64_t, std::uint64_t>& bytes_by_job) {
  cli::Sample sample;
  sample.status.daemon.set_node("here");
  sample.status.daemon.set_uptime_ns(uptime.count());
  wire::Topology::Nic& nic = *sample.topology.add_nics();
  nic.set_name("eth0");
  nic.set_megabits(8000);
  nic.set_is_chosen(true);
  for (const auto& [serial, bytes] : bytes_by_job) {
    wire::JobStatus& job = sample.status.jobs.emplace_back();
    job.set_serial(serial);
    job.set_name(cat("job-", serial));
    for (wire::Flow* flow : {job.mutable_moved(), job.add_peers(), job.add_nics()})
      flow->set_out_bytes(bytes);
    job.mutable_peers(0)->set_name("there");
    job.mutable_nics(0)->set_name("eth0");
  }
  return sample;
}

TEST(Top, RatesFollowJobsThatComeAndGo) {
  const cli::Sample before = sample_at(10s, {{1, 9'000'000'000}, {2, 1'000'000'000}});
  const cli::Sample now = sample_at(12s, {{2, 1'200'000'000}, {3, 800'000'000}});
  const std::string view = cli::without_colour(cli::top_view(before, now, 24));
  expect_words(view, {"job-3   400 MB/s", "job-2   100 MB/s", "eth0   500 MB/s", "50%", "there   500 MB/s",
                      "not in the registry"});
  EXPECT_LT(view.find("job-3"), view.find("job-2"));
  EXPECT_EQ(cli::top_view(before, sample_at(1s, {{2, 5'000'000'000}}), 24).find("B/s"), std::string::npos)
      << "the daemon has restarted";
}

TEST(Top, KeepsTheBusiestRowsThatFit) {
  std::map<std::uint64_t, std::uint64_t> jobs;
  for (std::uint64_t serial = 1; serial <= 30; ++serial) jobs[serial] = 1000 * serial;
  const std::string view = cli::top_view(sample_at(1s, {}), sample_at(2s, jobs), 14);
  EXPECT_EQ(std::ranges::count(view, '\n'), 14);
  expect_words(view, {"job-30", "job-26", "JOB (5 of 30)", "eth0", "there"});
}

TEST(Top, ShowsARealJobsTrafficOnceIntoAPipe) {
  const Cluster cluster(2);
  const Scratch marks;
  auto ranks = cluster.start(2, [&](const Options& options) {
    Job job = join(options);
    const auto data = job.allocate<char>(64 * kKiB, Memory::host);
    EXPECT_TRUE(eventually([&] {
      job.put(data.data(), data.data(), data.size(), 1 - job.rank());
      return std::filesystem::exists(marks.path("enough"));
    }));
    job.barrier();
  });
  std::string view;
  const auto has_rate = [&](const std::string& name) {
    const std::size_t row = view.find('\n' + name);
    return row != std::string::npos && view.find("B/s", row) < view.find('\n', row + 1);
  };
  EXPECT_TRUE(eventually([&] {
    view = run_program({"farheap", "top", "--interval=200ms", "--socket", cluster.socket(0)}).out;
    return has_rate("test") && has_rate("lo") && has_rate("node-1");
  })) << view;
  EXPECT_EQ(view.find('\x1b'), std::string::npos);
  marks.write("enough", "");
  expect_success(ranks);
}

TEST(Top, GivesTheTerminalBackHoweverItEnds) {
  const Cluster cluster(1);
  for (const int signal : {0, SIGINT, SIGTERM, SIGHUP}) {
    Console console({"farheap", "top", "--socket", cluster.socket(0)});
    console.await(kEndOfFrame);
    EXPECT_FALSE(console.is_cooked());
    signal == 0 ? console.type("q") : console.process().signal(signal);
    console.await(kScreenGivenBack);
    EXPECT_EQ(console.finish().code, signal == 0 ? 0 : 128 + signal);
    EXPECT_TRUE(console.is_cooked());
  }
}

TEST(Top, FollowsTheTerminalBetweenUpdates) {
  const Cluster cluster(1);
  Console console({"farheap", "top", "--interval=1h", "--socket", cluster.socket(0)}, {{"NO_COLOR", "1"}});
  console.await("\x1b[24;1Hq quits.");
  console.resize(15, 11);
  console.await("\x1b[15;1Hq quits. Ra");

  console.process().signal(SIGTSTP);
  EXPECT_EQ(console.await(kScreenGivenBack), kScreenGivenBack) << "the last line was not cut off";
  const std::string state = cat("/proc/", console.process().id(), "/status");
  EXPECT_TRUE(eventually([&] { return read_file(state).find("T (stopped)") != std::string::npos; }));
  EXPECT_TRUE(console.is_cooked());
  console.process().signal(SIGCONT);
  console.await(kEndOfFrame);
  EXPECT_FALSE(console.is_cooked());
}

TEST(Top, OutlastsItsDaemon) {
  Cluster cluster(1);
  Console console({"farheap", "top", "--interval=50ms", "--socket", cluster.socket(0)});
  console.await(kEndOfFrame);
  cluster.end_daemon(0);
  console.await("Waiting for the daemon.");
  cluster.revive(0);
  console.await("0 jobs");
}

}  // namespace
}  // namespace farheap::testing
