#include "tests/tools/cli/console.hpp"

#include <fcntl.h>
#include <sys/ioctl.h>

#include "tools/launch/daemon_status.hpp"

namespace farheap::testing {

Console::Console(std::vector<std::string> command, std::map<std::string, std::string> variables)
    : master_(
          Descriptor::checked(posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC | O_NONBLOCK), "open a terminal")) {
  if (unlockpt(master_.get()) != 0) throw_errno("unlock a terminal");
  slave_ =
      Descriptor::checked(open(ptsname(master_.get()), O_RDWR | O_NOCTTY | O_CLOEXEC), "open a terminal");
  resize(24, 120);
  if (command.front() == "farheap") command.front() = cli::sibling_program("farheap");
  variables.insert({{"TERM", "xterm"}, {"NO_COLOR", ""}});
  process_.emplace([&]() -> int {
    setsid();
    ioctl(slave_.get(), TIOCSCTTY, 0);
    for (const int number : {SIGINT, SIGHUP, SIGTSTP}) std::signal(number, SIG_DFL);
    cli::exec_program({command, variables, {{0, slave_.get()}, {1, slave_.get()}, {2, slave_.get()}}});
  });
}

void Console::type(const std::string& keys) const {
  EXPECT_EQ(write(master_.get(), keys.data(), keys.size()), keys.size());
}

void Console::resize(unsigned short lines, unsigned short columns) const {
  const winsize size{.ws_row = lines, .ws_col = columns};
  EXPECT_EQ(ioctl(master_.get(), TIOCSWINSZ, &size), 0);
}

void Console::drain() {
  std::array<char, 4096> bytes{};
  for (ssize_t got = 0; (got = read(master_.get(), bytes.data(), bytes.size())) > 0;)
    output_.append(bytes.data(), got);
}

std::string Console::await(const std::string& text) {
  const bool has_come = eventually([&] {
    drain();
    return output_.find(text, seen_) != std::string::npos;
  });
  EXPECT_TRUE(has_come) << quote(text) << " is not in " << printable(output_.substr(seen_, 4000));
  const std::size_t from = std::exchange(seen_, has_come ? output_.find(text, seen_) + text.size() : seen_);
  return output_.substr(from, seen_ - from);
}

cli::Exit Console::finish() {
  EXPECT_TRUE(eventually([&] {
    const bool has_ended = process_->wait().has_value();
    drain();
    return has_ended;
  })) << printable(output_);
  return process_->wait().value_or(cli::Exit{-1, 0});
}

bool Console::is_cooked() const {
  termios modes{};
  EXPECT_EQ(tcgetattr(master_.get(), &modes), 0);
  return (modes.c_lflag & (ICANON | ECHO)) == (ICANON | ECHO);
}

void await_all_members(const Cluster& cluster, int node) {
  EXPECT_TRUE(eventually(
      [&] { return std::ssize(cli::fetch_status(cluster.socket(node)).nodes) == cluster.size(); }));
}

}  // namespace farheap::testing
