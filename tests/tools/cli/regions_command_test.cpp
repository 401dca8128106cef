// `farheap regions` and the model server, as a user runs them.
#include <fcntl.h>

#include <nlohmann/json.hpp>

#include "tests/harness/endpoints.hpp"
#include "tests/harness/programs.hpp"

namespace farheap::testing {
namespace {

Outcome regions_on(const Cluster& cluster, int node, std::vector<std::string> words) {
  words.insert(words.begin(), {"farheap", "regions"});
  return run_program(words, {{"FARHEAP_SOCKET", cluster.socket(node)}});
}

void load_and_save(const std::vector<std::string>& flags, const std::string& memory) {
  const Cluster cluster(2);
  const Scratch scratch;
  const Bytes bytes = noise(9 * kMiB + 1, 1);
  const std::string contents(bytes.begin(), bytes.end());
  const std::string name = "a \x1b[2J\xff model";
  expect_words(regions_on(cluster, 1, {}).out, {"You have no regions"});
  std::vector<std::string> load{"load", name, scratch.write("in", contents), "--ttl", "2h"};
  load.insert(load.end(), flags.begin(), flags.end());
  expect_words(regions_on(cluster, 0, load).out, {"Loaded 9", "node-0"});

  const std::string table = regions_on(cluster, 1, {}).out;
  expect_words(table, {"named", "node-0", memory, "1 h 5"});
  EXPECT_EQ(table.find('\x1b'), std::string::npos);
  const auto listed = nlohmann::json::parse(regions_on(cluster, 1, {"--json"}).out)["regions"];
  ASSERT_EQ(listed.size(), 1);
  EXPECT_EQ(listed[0]["bytes"], bytes.size());
  expect_words(regions_on(cluster, 1, {"describe", name}).out, {listed[0]["handle"], "9437185 bytes"});
  for (const int node : {0, 1}) {
    EXPECT_EQ(regions_on(cluster, node, {"save", name, scratch.write("out", "before")}).code, 0);
    EXPECT_TRUE(read_file(scratch.path("out")) == contents);
  }
  EXPECT_EQ(regions_on(cluster, 1, {"remove", name}).code, 0);
  expect_words(regions_on(cluster, 0, {}).out, {"You have no regions"});
}

TEST(RegionsCommand, LoadsListsDescribesSavesAndRemovesFromAnyNode) { load_and_save({}, "host"); }

GPU_TEST(RegionsCommand, DoesTheSameOnAGpu) { load_and_save({"--gpu"}, "gpu"); }

TEST(RegionsCommand, SaysWhatIsWrongAndLosesNothing) {
  const Cluster cluster(1);
  const Scratch scratch;
  const std::string file = scratch.write("file", "first");
  ASSERT_EQ(regions_on(cluster, 0, {"load", "taken", file}).code, 0);
  const auto refuses = [&](int code, const std::string& words, const std::vector<std::string>& command) {
    const Outcome outcome = regions_on(cluster, 0, command);
    EXPECT_EQ(outcome.code, code) << outcome.err;
    expect_words(outcome.err, {words});
  };
  refuses(1, "remove that first", {"load", "taken", scratch.write("other", "second")});
  refuses(2, "No such file", {"load", "x", scratch.path("absent")});
  refuses(2, "not empty", {"load", "x", scratch.write("empty", "")});
  refuses(2, "regular file", {"load", "x", scratch.path("")});
  refuses(2, "--ttl", {"load", "x", file, "--ttl", "soon"});
  refuses(2, "'absent'", {"save", "absent", file});
  refuses(2, "'absent'", {"describe", "absent"});
  refuses(2, "'absent'", {"remove", "absent"});
  refuses(3, "no daemon answers", {"load", "x", file, "--socket", scratch.path("none")});
  refuses(1, "No space left", {"save", "taken", "/dev/full"});
  EXPECT_EQ(read_file(file), "first");
  EXPECT_EQ(regions_on(cluster, 0, {"save", "taken", scratch.path("saved")}).code, 0);
  EXPECT_EQ(read_file(scratch.path("saved")), "first");
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(scratch.path("")), {}), 4);
}

/// `$F` is `farheap regions`, and the working directory is the scratch.
Outcome in_shell(const Cluster& cluster, const Scratch& scratch, const std::string& script) {
  return run_program({"/bin/bash", "-ec", cat("cd \"$D\"; ", script)},
                     {{"FARHEAP_SOCKET", cluster.socket(0)},
                      {"D", scratch.path("")},
                      {"F", cli::sibling_program("farheap") + " regions"}});
}

TEST(RegionsCommand, UnderstandsDashesPipesAppendingAndDays) {
  const Cluster cluster(1);
  const Scratch scratch;
  const auto expect_output = [&](const std::string& script, const std::string& output) {
    const Outcome outcome = in_shell(cluster, scratch, script);
    EXPECT_EQ(outcome.code, 0) << script << outcome.err;
    EXPECT_EQ(outcome.out, output) << script;
  };
  expect_output("printf abc | $F load piped - --ttl 1d >&2; $F save piped -", "abc");
  expect_output("printf def >-in; $F load -- -name -in >&2; $F save -- -name -out; cat ./-out", "def");
  expect_output("$F load redirected - <-in >&2; $F save redirected /dev/stdout | cat", "def");
  expect_output("seq 1500000 | $F load long - >&2; $F save long - | cmp - <(seq 1500000)", "");
  expect_output("printf 0 >log; for to in - /dev/stdout /dev/fd/1; do $F save piped $to >>log; done; cat log",
                "0abcabcabc");
  expect_output("{ printf 1; $F save piped /dev/stdout; printf 2; } >log; cat log", "1abc2");
  expect_words(regions_on(cluster, 0, {}).out, {"23 h 59 min"});
  expect_output("$F describe -- -name >&2; $F remove -- -name >&2; LC_ALL=C ls -A", "-in\n-out\nlog\n");

  const Outcome limited = in_shell(cluster, scratch, "ulimit -f 9000; $F save long log");
  EXPECT_EQ(limited.code, 1);
  expect_words(limited.err, {"ulimit -f"});
  expect_output("cat log; ls -A | wc -l", "1abc23\n");
}

/// The region's daemon is paused, so the command is in the middle of its work whenever the signal comes.
TEST(RegionsCommand, ThatIsEndedWhileItSavesLeavesNoFile) {
  Cluster cluster(2, {"--heartbeat-limit=2min"});
  in_process([&] { attach_to(cluster, 1).create("weights", 8 * kGiB, Memory::host).publish(); });
  const Scratch scratch;
  const std::string file = scratch.write("saved", "before");
  const auto files = [&] { return std::distance(std::filesystem::directory_iterator(scratch.path("")), {}); };
  for (const int signal : {SIGINT, SIGTERM, SIGHUP, SIGKILL}) {
    cli::Process save([&]() -> int {
      std::signal(signal, SIG_DFL);
      cli::exec_program({.command = {cli::sibling_program("farheap"), "regions", "save", "weights", file},
                         .variables = {{"FARHEAP_SOCKET", cluster.socket(0)}},
                         .own_group = true});
    });
    ASSERT_TRUE(eventually([&] { return files() == 2; }));
    freeze(cluster.daemon(1).id());
    kill(-save.id(), signal);
    EXPECT_EQ(save.wait_for_end().signal, signal);
    EXPECT_TRUE(signal == SIGKILL ? eventually([&] { return files() == 1; }) : files() == 1) << signal;
    EXPECT_EQ(read_file(file), "before");
    cluster.daemon(1).signal(SIGCONT);
  }
}

void restart_model_server(const std::string& memory) {
  const Cluster cluster(2);
  const Scratch scratch;
  const std::array<float, 8> rows{1, 2, 3, 4, 5, 6, 7, 8.5};
  const std::string file = scratch.write("model", {reinterpret_cast<const char*>(rows.data()), sizeof rows});
  const auto serve = [&](int node) {
    const Descriptor tokens(open(scratch.write("tokens", "1\n2\n0\n").c_str(), O_RDONLY | O_CLOEXEC));
    const Descriptor said(open(scratch.write("said", "").c_str(), O_WRONLY | O_CLOEXEC));
    cli::Process server(cli::Launch{{cli::sibling_program("farheap-model-server"), file, "--memory", memory},
                                    {{"FARHEAP_SOCKET", cluster.socket(node)}},
                                    {{0, tokens.get()}, {1, said.get()}, {2, said.get()}}});
    expect_success(server);
    return read_file(scratch.path("said"));
  };
  const std::string answers = "5 6 7 8.5\nerror: a line takes a whole number from 0 to 1\n1 2 3 4\n";
  expect_words(serve(0), {"read the weights", answers});
  std::filesystem::remove(file);
  for (const int node : {0, 1}) EXPECT_EQ(serve(node), "found the weights on node node-0\n" + answers);
}

TEST(ModelServer, HasItsWeightsBackWithoutTheFile) { restart_model_server("host"); }

GPU_TEST(ModelServer, DoesTheSameOnAGpu) { restart_model_server("gpu"); }

}  // namespace
}  // namespace farheap::testing
