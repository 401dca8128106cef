#include "tools/terminal/progress_bar.hpp"

#include <unistd.h>

#include <iostream>

#include "common/text.hpp"
#include "tools/terminal/terminal.hpp"

namespace farheap::cli {

ProgressBar::ProgressBar(std::size_t steps, bool wanted)
    : steps_(steps), is_shown_(wanted && is_terminal(STDERR_FILENO)) {}

void ProgressBar::begin(const std::string& step) {
  begun_ = std::min(begun_ + 1, steps_);
  step_ = printable(step);
  draw();
}

void ProgressBar::print(const std::string& lines) const {
  erase();
  std::cout << lines << std::flush;
  draw();
}

/// It leaves the cursor at the start of the line, where another process's error would begin.
void ProgressBar::draw() const {
  if (!is_shown_ || begun_ == 0) return;
  constexpr std::size_t kLength = 24;
  const std::size_t filled = kLength * (begun_ - 1) / steps_;
  const std::string line = cat('[', std::string(filled, '#'), std::string(kLength - filled, '.'), "] ",
                               begun_, '/', steps_, "  ", step_);
  std::cerr << cat("\x1b[K", clip(line, extent_of(STDERR_FILENO).value_or(Extent{80, 24}).columns - 1), '\r');
}

void ProgressBar::erase() const {
  if (is_shown_ && begun_ > 0) std::cerr << "\x1b[K";
}

}  // namespace farheap::cli
