// Tables, units and colour.
#include "tests/harness/programs.hpp"
#include "tests/tools/cli/console.hpp"
#include "tools/terminal/figures.hpp"
#include "tools/terminal/table.hpp"

namespace farheap::testing {
namespace {

TEST(Display, ColumnsLineUpWhateverIsInThem) {
  const std::string table = cli::format_table({cli::headings({"JOB", cli::figures("SIZE"), "NOTE"}),
                                               {"größe", "8 B", ""},
                                               {"训练", "", "wide"},
                                               {"a\tb", "1.5 GiB", "escaped"}});
  EXPECT_EQ(cli::without_colour(table),
            "JOB        SIZE  NOTE\n"
            "größe       8 B\n"
            "训练          -  wide\n"
            "a\\x09b  1.5 GiB  escaped\n");
}

TEST(Display, LinesAreCutBetweenCharactersAndKeepTheirColours) {
  EXPECT_EQ(cli::clip("a训练", 4), "a训");
  EXPECT_EQ(cli::clip("\x1b[1mabc\x1b[0md", 2), "\x1b[1mab\x1b[0m");
  EXPECT_EQ(cli::wrap("one two three unbreakable", 7, "> "), "one two\n> three\n> unbreakable");
}

TEST(Display, FiguresHaveThreeDigitsAndRoundIntoTheNextUnit) {
  EXPECT_EQ(cli::format_latency(48.06e-6), "48.1 us");
  EXPECT_EQ(cli::format_latency(999.7e-6), "1.00 ms");
  EXPECT_EQ(cli::format_bandwidth(9.996e9), "10.0 GB/s");
  EXPECT_EQ(cli::format_bandwidth(0), "0 B/s");
  EXPECT_EQ(cli::format_rate(123'456), "123 k/s");
  EXPECT_EQ(cli::format_age(59900ms), "59 s");
  EXPECT_EQ(cli::format_age(50h + 20min), "2 d 2 h");
}

TEST(Display, ColourIsForATerminalThatWantsIt) {
  const Cluster cluster(1);
  const std::vector<std::string> status{"farheap", "status", "--socket", cluster.socket(0)};
  const auto has_colour = [&](const std::map<std::string, std::string>& variables) {
    Console console(status, variables);
    EXPECT_EQ(console.finish().code, 0);
    return console.await("no jobs").find('\x1b') != std::string::npos;
  };
  EXPECT_TRUE(has_colour({}));
  EXPECT_FALSE(has_colour({{"NO_COLOR", "1"}}));
  EXPECT_FALSE(has_colour({{"TERM", "dumb"}}));
  EXPECT_EQ(run_program(status, {{"TERM", "xterm"}}).out.find('\x1b'), std::string::npos);
}

}  // namespace
}  // namespace farheap::testing
