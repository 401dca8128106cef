// The `farheap` command.
#include <csignal>
#include <nlohmann/json.hpp>
#include <sstream>

#include "tests/harness/cluster.hpp"
#include "tests/harness/programs.hpp"
#include "tests/harness/sanitizers.hpp"

namespace farheap::testing {
namespace {

Outcome run_script(const std::string& ranks, const std::string& nodes, const std::string& script) {
  return run_program({"farheap", "run", "-n", ranks, "--nodes", nodes, "--", "sh", "-c", script});
}

bool is_gone(const std::string& process) {
  const std::string status = read_file("/proc/" + process + "/status");
  return status.empty() || status.find("(zombie)") != std::string::npos;
}

TEST(Run, PlacesRanksInBlocksAndPassesArgumentsUntouched) {
  const Outcome placed =
      run_script("5", "2", R"(echo "$FARHEAP_RANK/$FARHEAP_RANKS on ${FARHEAP_SOCKET##*-}")");
  EXPECT_EQ(placed.code, 0);
  expect_words(placed.out, {"0/5 on 0", "2/5 on 0", "3/5 on 1", "4/5 on 1"});
  EXPECT_EQ(run_program({"farheap", "run", "-n", "1", "--nodes=1", "--", "printf", "[%s]", "-n", "--", "",
                         "$(x) y", "[a,b]"})
                .out,
            "[-n][--][][$(x) y][[a,b]]");
  EXPECT_EQ(run_program({"farheap", "run", "-n", "1", "--nodes=1", "echo", "--nodes", "bare"}).out,
            "--nodes bare\n");
}

TEST(Run, NamesTheRankThatFailedAndLeavesNothingBehind) {
  const Outcome outcome = run_script(
      "2", "2",
      R"(sleep 600 & echo $! $(cat /proc/$PPID/task/*/children); [ $FARHEAP_RANK = 0 ] && wait; exit 7)");
  EXPECT_EQ(outcome.code, 7);
  expect_words(outcome.err,
               {"rank 1 (node node-1) exited with status 7", "rank 0 (node node-0) was killed by signal 15"});
  std::istringstream processes(outcome.out);
  int count = 0;
  for (std::string process; processes >> process; ++count) EXPECT_TRUE(is_gone(process)) << process;
  EXPECT_GE(count, 8);
}

TEST(Run, TakesItsRanksAndDaemonsWithItWhenItIsKilled) {
  for (const int signal : {SIGTERM, SIGKILL}) {
    const Outcome outcome = run_script(
        "1", "1", cat("cat /proc/$PPID/task/*/children; kill -", signal, " $PPID; exec sleep 600"));
    EXPECT_EQ(outcome.code, 128 + signal);
    std::istringstream processes(outcome.out);
    int count = 0;
    for (std::string process; processes >> process; ++count)
      EXPECT_TRUE(eventually([&] { return is_gone(process); }));
    EXPECT_EQ(count, 2);
  }
}

TEST(Run, SetsTheVariablesOfTorchrun) {
  const Outcome outcome = run_script(
      "5", "2",
      R"(echo "$RANK/$WORLD_SIZE $LOCAL_RANK/$LOCAL_WORLD_SIZE $GROUP_RANK $((MASTER_PORT > 1023)) $MASTER_ADDR")");
  expect_words(outcome.out, {"2/5 2/3 0 1 127.0.0.1", "3/5 0/2 1 1 127.0.0.1", "4/5 1/2 1"});
}

TEST(Run, PreloadsNcclAfterWhatIsPreloadedAlready) {
  SKIP_UNDER_ANY_SANITIZER();
  const Outcome outcome = run_program({"farheap", "run", "-n", "1", "--nodes=1", "--nccl", "--", "sh", "-c",
                                       "echo $LD_PRELOAD; grep -c libfarheap-nccl /proc/$$/maps"},
                                      {{"LD_PRELOAD", "libm.so.6"}});
  EXPECT_EQ(outcome.code, 0) << outcome.err;
  expect_words(outcome.out, {"libm.so.6:/", "/libfarheap-nccl.so.1\n"});
}

TEST(Run, CanLetTheOtherRanksGoOnAndStartAFailedRankAgain) {
  const Scratch scratch;
  // Rank 1 fails twice. Rank 0 ends only after rank 1 has been started `$1` times.
  const std::string script = scratch.write("script", R"(cd "${0%/*}"
    if [ $FARHEAP_RANK = 1 ]; then echo >>$1; [ $(wc -l <$1) -gt 2 ] || exit 7; exit 0; fi
    until [ -e $1 ] && [ $(wc -l <$1) = $1 ]; do sleep 0.01; done
    sleep 0.2; echo rank 0 went on)");
  const auto run = [&](const std::string& option, const std::string& starts) {
    return run_program({"farheap", "run", "-n", "2", "--nodes=1", option, "--", "sh", script, starts});
  };
  for (const auto& [option, starts, code] :
       {std::tuple("--keep-going", "1", 7), {"--respawn=1", "2", 7}, {"--respawn=5", "3", 0}}) {
    const Outcome outcome = run(option, starts);
    EXPECT_EQ(outcome.code, code) << option << outcome.err;
    EXPECT_EQ(outcome.out, "rank 0 went on\n");
    expect_words(outcome.err, {"rank 1 (node node-0) exited with status 7"});
  }
}

TEST(Run, UsesTheRunningDaemonUnlessAskedForNodes) {
  const Cluster cluster(1);
  const Outcome outcome = run_program({"farheap", "run", "-n", "1", "--", "printenv", "FARHEAP_SOCKET"},
                                      {{"FARHEAP_SOCKET", cluster.socket(0)}});
  EXPECT_EQ(outcome.out, cluster.socket(0) + "\n");
  expect_words(run_program({"farheap", "run", "-n", "1", "--", "true"}, {{"FARHEAP_SOCKET", "/nowhere"}}).err,
               {"no daemon answers"});
}

TEST(Run, ExplainsMistakes) {
  const auto expect_refusal = [](std::vector<std::string> arguments, const std::string& word) {
    arguments.insert(arguments.begin(), {"farheap", "run"});
    const Outcome outcome = run_program(arguments);
    EXPECT_NE(outcome.code, 0);
    expect_words(outcome.err, {word});
  };
  expect_refusal({"--", "true"}, "--ranks is required");
  expect_refusal({"-n", "0", "--", "true"}, "not in range");
  expect_refusal({"-n", "1"}, "no program is named");
  expect_refusal({"-n", "1", "--node", "1", "--", "true"}, "no option '--node'");
  expect_refusal({"-n", "1", "--nodes", "2", "--", "true"}, "at least as many ranks");
  expect_refusal({"-n", "2", "--nodes", "1", "--", "no-such-program"}, "cannot start 'no-such-program'");
  expect_refusal({"-n", "2", "--nodes", "2", "--transport", "pigeon", "--", "true"},
                 "'pigeon' is not one of auto, ucx");
}

TEST(Status, ShowsNodesAndJobsAndKeepsNamesAsText) {
  const Cluster cluster(2, {"--heartbeat-limit=2s"});
  auto ranks = cluster.start(3, [&](Options options) {
    options.name = "two\nlines \xff";
    Job job = join(options);
    if (job.rank() == 0) {
      const std::vector<std::string> command{"farheap", "status", "--socket", cluster.socket(0), "--json"};
      EXPECT_TRUE(
          eventually([&] { return nlohmann::json::parse(run_program(command).out)["nodes"].size() == 2; }));
      const auto status = nlohmann::json::parse(run_program(command).out);
      EXPECT_EQ(status["jobs"][0]["name"], "two\nlines \xef\xbf\xbd");
      EXPECT_EQ(status["jobs"][0]["local_ranks"].dump(), "[0,1]");
      expect_words(run_program({"farheap", "status"}, {{"FARHEAP_SOCKET", cluster.socket(0)}}).out,
                   {"\nnode-1  127.0.0.1:", " on lo\n", R"(two\x0alines \xff  )", "ranks 0-1 of 3  4 MiB"});
    }
    job.barrier();
  });
  expect_success(ranks);
}

TEST(Commands, TellAWrongArgumentFromAMissingDaemon) {
  const Scratch scratch;
  const auto expect_exit = [&](int code, std::vector<std::string> arguments, const std::string& word) {
    arguments.insert(arguments.begin(), "farheap");
    const Outcome outcome = run_program(arguments, {{"FARHEAP_SOCKET", scratch.path("absent")}});
    EXPECT_EQ(outcome.code, code) << word;
    EXPECT_EQ(outcome.out, "");
    expect_words(outcome.err, {word});
  };
  for (const char* command : {"status", "jobs", "topo", "top", "ping"})
    expect_exit(3, {command}, "no daemon answers");
  expect_exit(3, {"explain", "heat"}, "no daemon answers");
  expect_exit(3, {"bench", "gpu-2"}, "no daemon answers");

  expect_exit(2, {}, "Usage: farheap");
  expect_exit(2, {"stats\x1b"}, "no command 'stats\\x1b'");
  expect_exit(2, {"status", "--jsno"}, "see `farheap status --help`");
  expect_exit(2, {"status", "--", "x"}, "nothing after --");
  expect_exit(2, {"top", "--interval=0"}, "less than 50ms");
  expect_exit(2, {"ping", "--size=0"}, "from 1 byte");
  expect_exit(2, {"bench", "--sizes=8,20kk"}, "'20kk' is not a size");
  expect_exit(2, {"bench", "--plot", scratch.path("absent/speed.svg")}, "cannot write");
  expect_exit(2, {"bench", "--tests=flood", "--path=direct"}, "leave nothing");
}

TEST(Certs, ListsWhatItMadeAsJson) {
  const Scratch scratch;
  const auto made = nlohmann::json::parse(
      run_program({"farheap", "certs", "--json", scratch.path("certs"), "a"}).out)["made"];
  ASSERT_EQ(made.size(), 2);
  EXPECT_EQ(made[0]["kind"], "ca");
  EXPECT_EQ(made[1]["path"], scratch.path("certs/a"));
}

TEST(Bench, MeasuresEveryOperationOnBothPaths) {
  const Outcome outcome = run_program(
      {"farheap", "bench", "--json", "--memory=host", "--tests=host,round-trip", "--sizes=8,1M", "--time=0"});
  ASSERT_EQ(outcome.code, 0) << outcome.err;
  const auto rows = nlohmann::json::parse(outcome.out)["rows"];
  std::set<std::string> measured;
  for (const auto& row : rows) {
    EXPECT_GT(row["latency_us"].get<double>(), 0);
    measured.insert(row["operation"].dump() + row["path"].dump() + row["bytes"].dump());
  }
  EXPECT_EQ(measured.size(), 3 * 2 * 2);
}

TEST(Bench, MeasuresAQuietJobAloneAndBesideAFlood) {
  const Outcome outcome = run_program({"farheap", "bench", "--json", "--memory=host", "--path=proxied",
                                       "--tests=flood", "--sizes=64K", "--time=0"});
  ASSERT_EQ(outcome.code, 0) << outcome.err;
  const auto rows = nlohmann::json::parse(outcome.out)["rows"];
  ASSERT_EQ(rows.size(), 3);
  for (const int quiet : {0, 1})
    EXPECT_GE(rows[quiet]["p99_us"].get<double>(), rows[quiet]["latency_us"].get<double>());
  EXPECT_GT(rows[2]["gigabytes_per_second"].get<double>(), 0);
}

}  // namespace
}  // namespace farheap::testing
