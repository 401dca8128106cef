// Takes over the whole terminal for a live view.
#pragma once

#include <termios.h>

#include <csignal>
#include <optional>
#include <string>

#include "common/descriptor.hpp"
#include "common/units.hpp"
#include "tools/terminal/terminal.hpp"

namespace farheap::cli {

/// Switches the terminal to its alternate screen. The terminal is restored when this is destroyed, before a
/// signal ends the process, and for as long as the process is suspended.
class Screen {
 public:
  /// Standard output must be a terminal.
  Screen();
  Screen(const Screen&) = delete;
  Screen& operator=(const Screen&) = delete;
  /// Restores the terminal. If a signal closed the screen, it then raises that signal again.
  ~Screen();

  /// Returns the size of the terminal, or 80 by 24 if that is unknown.
  static Extent extent();
  /// Replaces what is shown. What does not fit is cut off.
  void show(std::string_view lines) const;

  /// Why `wait_until` returned.
  enum class Event { timeout, redraw, close };
  /// Waits for the deadline, a key or a signal. The key q and the signals that end a process give `close`.
  Event wait_until(Clock::time_point deadline);

 private:
  void enter();
  void restore() const;
  Event take_signal();
  std::optional<Event> take_keys();

  sigset_t saved_mask_{};
  Descriptor signals_;
  std::optional<termios> saved_modes_;  // of standard input, if that is a terminal
  int fatal_signal_ = 0;
};

}  // namespace farheap::cli
