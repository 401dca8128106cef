// `farheap completion`: its answers, and its scripts in the real shells.
#include <sstream>

#include "tests/harness/programs.hpp"
#include "tests/tools/cli/console.hpp"

namespace farheap::testing {
namespace {

/// The candidates with spaces between them, or "files".
std::string completions_of(std::vector<std::string> words) {
  words.insert(words.begin(), {"farheap", "completion", "bash", "--"});
  const Outcome outcome = run_program(words);
  std::istringstream lines(outcome.out);
  std::string candidates;
  for (std::string line; std::getline(lines, line);)
    candidates += cat(candidates.empty() ? "" : " ", line.substr(0, line.find('\t')));
  return outcome.code == 0 ? candidates : "files";
}

TEST(Completion, OffersCommandsFlagsChoicesAndFiles) {
  EXPECT_EQ(completions_of({"to"}), "top topo");
  EXPECT_EQ(completions_of({"top", "--"}), "--help --interval --socket");
  EXPECT_EQ(completions_of({"run", "-n", "2", "--transport", ""}), "auto libfabric ucx");
  EXPECT_EQ(completions_of({"ping", "--memory", "=", "g"}), "gpu");
  EXPECT_EQ(completions_of({"ping", "--json", "--memory=h"}), "--memory=host");
  EXPECT_EQ(completions_of({"bench", "--tests", "host,f"}), "host,flood");
  EXPECT_EQ(completions_of({"completion", ""}), "bash fish zsh");
  EXPECT_EQ(completions_of({"ping", "--count", ""}), "");
  EXPECT_EQ(completions_of({"status", "--socket", "/t"}), "files");
  EXPECT_EQ(completions_of({"run", "-n", "2", "--", ""}), "files");
  EXPECT_EQ(completions_of({"run", "-n", "2", "./solver", "--"}), "files");
}

TEST(Completion, OffersTheNodesAndJobsOfTheDaemon) {
  const Cluster cluster(2);
  await_all_members(cluster, 0);
  EXPECT_EQ(completions_of({"ping", "--socket", cluster.socket(0), "node-0", "n"}), "node-0 node-1");
  cluster.run(1, [&](Job& /*job*/) {
    EXPECT_EQ(completions_of({"explain", "--socket=" + cluster.socket(0), ""}), "test");
  });
}

class Shell : public ::testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    if (!std::filesystem::exists("/usr/bin/" + GetParam())) GTEST_SKIP() << GetParam() << " is not installed";
  }
  std::map<std::string, std::string> variables(const Cluster& cluster) const {
    return {{"PATH", cli::sibling_program("") + ":/usr/bin:/bin"},
            {"HOME", home_.path("")},
            {"XDG_CONFIG_HOME", ""},
            {"XDG_DATA_HOME", ""},
            {"FARHEAP_SOCKET", cluster.socket(0)}};
  }

  Scratch home_;
};

/// Bash and zsh complete each line, and then run it with a printf put before it, which shows the words.
TEST_P(Shell, CompletesALineAndKeepsANameAsText) {
  const Cluster cluster(1);
  home_.write("machine.xml", "");
  const std::vector<std::array<std::string, 2>> cases{{"sta", "status"},
                                                      {"ping --memory=g", "gpu"},
                                                      {"bench --tests host,fl", "host,flood"},
                                                      {"topo " + home_.path("mach"), "machine.xml"},
                                                      {"explain a", "a:b $(c);d"}};
  auto ranks = cluster.start(1, [&](Options options) {
    options.name = cases.back()[1];
    const Job job = join(options);
    if (GetParam() == "fish") {
      for (const auto& [typed, completed] : cases) {
        Console fish({"fish", "--no-config", "-c", "farheap completion fish | source; complete -C $argv[1]",
                      "farheap " + typed},
                     variables(cluster));
        fish.await(completed);
      }
      return;
    }
    const bool is_zsh = GetParam() == "zsh";
    Console shell({GetParam(), is_zsh ? "-f" : "--norc"}, variables(cluster));
    shell.type(cat(is_zsh ? "bindkey -e; autoload compinit; compinit -uD; " : "",
                   "source <(farheap completion ", GetParam(), "); PS1=$((6 * 7))'> '\n"));
    for (const auto& [typed, completed] : cases) {
      shell.await("42> ");
      shell.type(cat("farheap ", typed, "\t\x01printf '<%s>' \n"));
      shell.await(completed + '>');
    }
  });
  expect_success(ranks);
}

INSTANTIATE_TEST_SUITE_P(Completion, Shell, ::testing::Values("bash", "zsh", "fish"),
                         [](const auto& shell) { return shell.param; });

}  // namespace
}  // namespace farheap::testing
