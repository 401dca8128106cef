// The whole terminal, borrowed for a live view. It is given back at the end, at any signal that would end the
// process, and for as long as the process is suspended.
#pragma once

#include <termios.h>

#include <csignal>
#include <optional>
#include <string>

#include "common/descriptor.hpp"
#include "common/units.hpp"
#include "tools/terminal/terminal.hpp"

namespace farheap::cli {

class Screen {
 public:
  /// Standard output is a terminal.
  Screen();
  Screen(const Screen&) = delete;
  Screen& operator=(const Screen&) = delete;
  /// A signal that has closed the screen then takes its course.
  ~Screen();

  static Extent extent();
  /// Replaces what is shown. What does not fit is cut off.
  void show(std::string_view lines) const;

  enum class Event { timeout, redraw, close };
  /// The key q closes it, and so do signals.
  Event wait_until(Clock::time_point deadline);

 private:
  void enter();
  void restore() const;
  Event take_signal();
  std::optional<Event> take_keys();

  sigset_t former_mask_{};
  Descriptor signals_;
  std::optional<termios> former_modes_;  // of standard input, if that is a terminal
  int fatal_signal_ = 0;
};

}  // namespace farheap::cli
