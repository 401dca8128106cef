#include "tools/cli/commands/top.hpp"

#include <iostream>
#include <thread>

#include "tools/cli/commands/top_view.hpp"
#include "tools/terminal/screen.hpp"

namespace farheap::cli {
namespace {

constexpr const char* kWhatCounts = "Rates are of what this node's ranks start on the proxied path.";

Sample take_sample(const std::string& socket, const InterruptCheck& check_interrupt = {}) {
  return {fetch_status(socket, check_interrupt), fetch_topology(socket, check_interrupt)};
}

class LiveView {
 public:
  LiveView(std::string socket, const Sample& first)
      : socket_(std::move(socket)), before_(first), now_(first) {}

  void run(Duration interval) try {
    for (;;) {
      draw();
      handle_input_until(Clock::now() + interval);
      refresh();
    }
  } catch (const Closed&) {
    return;
  }

 private:
  struct Closed : std::exception {};

  void handle_input_until(Clock::time_point deadline) {
    for (;;) {
      const Screen::Event event = screen_.wait_until(deadline);
      if (event == Screen::Event::timeout) return;
      if (event == Screen::Event::close) throw Closed();
      draw();
    }
  }

  /// A daemon that has gone may be restarting, so the view waits for it.
  void refresh() {
    try {
      Sample next = take_sample(socket_, [&] { handle_input_until(Clock::now()); });
      before_ = problem_.empty() ? std::move(now_) : next;
      now_ = std::move(next);
      problem_.clear();
    } catch (const Failure& failure) {
      problem_ = printable(failure.what());
    }
  }

  void draw() const {
    const Extent room = Screen::extent();
    const std::size_t lines = room.lines - 1;
    std::string text = problem_.empty() ? top_view(before_, now_, lines)
                                        : cat(paint(Style::bad, "Waiting for the daemon."), "\n\n",
                                              wrap(problem_, room.columns), '\n');
    const auto used = static_cast<std::size_t>(std::ranges::count(text, '\n'));
    text.append(lines - std::min(lines, used), '\n');
    screen_.show(text + paint(Style::faint, cat("q quits. ", kWhatCounts)));
  }

  std::string socket_;
  Sample before_;
  Sample now_;
  std::string problem_;
  Screen screen_;
};

}  // namespace

void show_top(const std::string& socket, Duration interval) {
  const Sample first = take_sample(socket);
  if (is_terminal(STDOUT_FILENO)) return LiveView(socket, first).run(interval);
  std::this_thread::sleep_for(interval);
  std::cout << top_view(first, take_sample(socket), SIZE_MAX) << '\n' << kWhatCounts << '\n';
}

}  // namespace farheap::cli
