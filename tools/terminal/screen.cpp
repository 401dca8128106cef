#include "tools/terminal/screen.hpp"

#include <poll.h>
#include <sys/signalfd.h>

#include <algorithm>
#include <array>
#include <iostream>

namespace farheap::cli {
namespace {

/// These switch to the terminal's other buffer and hide the cursor, and undo that.
constexpr const char* kEnterScreen = "\x1b[?1049h\x1b[?25l";
constexpr const char* kLeaveScreen = "\x1b[?25h\x1b[?1049l";

}  // namespace

Screen::Screen() {
  sigset_t caught;
  sigemptyset(&caught);
  for (const int number : {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGTSTP, SIGWINCH}) sigaddset(&caught, number);
  signals_ = Descriptor::checked(signalfd(-1, &caught, SFD_CLOEXEC), "watch for signals");
  pthread_sigmask(SIG_BLOCK, &caught, &saved_mask_);
  enter();
}

Screen::~Screen() {
  restore();
  pthread_sigmask(SIG_SETMASK, &saved_mask_, nullptr);
  if (fatal_signal_ != 0) std::raise(fatal_signal_);
}

void Screen::enter() {
  if (termios modes{}; tcgetattr(STDIN_FILENO, &modes) == 0) {
    saved_modes_ = modes;
    modes.c_lflag &= ~tcflag_t{ICANON | ECHO};
    modes.c_cc[VMIN] = 1;
    modes.c_cc[VTIME] = 0;
    tcsetattr(STDIN_FILENO, TCSANOW, &modes);
  }
  std::cout << kEnterScreen << std::flush;
}

void Screen::restore() const {
  std::cout << kLeaveScreen << std::flush;
  if (saved_modes_) tcsetattr(STDIN_FILENO, TCSANOW, &*saved_modes_);
}

Extent Screen::extent() { return extent_of(STDOUT_FILENO).value_or(Extent{80, 24}); }

/// Each line is written over the last frame's, since clearing the screen first would flicker.
void Screen::show(std::string_view lines) const {
  const Extent room = extent();
  std::string frame;
  for (std::size_t number = 1; number <= room.lines; ++number) {
    const std::string_view line = lines.substr(0, lines.find('\n'));
    lines.remove_prefix(std::min(line.size() + 1, lines.size()));
    frame +=
        cat("\x1b[", number, ";1H", clip(line, room.columns), width_of(line) < room.columns ? "\x1b[K" : "");
  }
  std::cout << frame << std::flush;
}

Screen::Event Screen::wait_until(Clock::time_point deadline) {
  do {
    std::array<pollfd, 2> sources{{{signals_.get(), POLLIN}, {saved_modes_ ? STDIN_FILENO : -1, POLLIN}}};
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now());
    poll(sources.data(), sources.size(), static_cast<int>(std::clamp<std::int64_t>(left.count(), 0, 60'000)));
    if (sources[0].revents != 0) return take_signal();
    if (const auto event = sources[1].revents != 0 ? take_keys() : std::nullopt) return *event;
  } while (Clock::now() < deadline);
  return Event::timeout;
}

Screen::Event Screen::take_signal() {
  signalfd_siginfo signal{};
  if (read(signals_.get(), &signal, sizeof signal) < 0 || signal.ssi_signo == SIGWINCH) return Event::redraw;
  if (signal.ssi_signo != SIGTSTP) {
    fatal_signal_ = static_cast<int>(signal.ssi_signo);
    return Event::close;
  }
  restore();
  std::raise(SIGSTOP);
  enter();
  return Event::redraw;
}

std::optional<Screen::Event> Screen::take_keys() {
  std::array<char, 64> keys{};
  const bool is_hung_up = read(STDIN_FILENO, keys.data(), keys.size()) <= 0;
  if (is_hung_up || std::ranges::count(keys, 'q') > 0) return Event::close;
  return std::nullopt;
}

}  // namespace farheap::cli
