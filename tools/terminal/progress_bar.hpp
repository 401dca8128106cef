// A line on standard error that shows how far a command has come, if that is a terminal.
#pragma once

#include <string>

namespace farheap::cli {

/// Shows the current step and the share of steps that are done, and erases itself when it is destroyed.
class ProgressBar {
 public:
  /// The bar shows nothing unless it is `wanted` and standard error is a terminal.
  explicit ProgressBar(std::size_t steps, bool wanted = true);
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar() { erase(); }

  /// Counts the previous step as done, and shows `step` as the current one.
  void begin(const std::string& step);
  /// Writes whole lines to standard output, above the bar.
  void print(const std::string& lines) const;

 private:
  void draw() const;
  void erase() const;

  std::size_t steps_;
  std::size_t begun_ = 0;
  std::string step_;
  bool is_shown_;
};

}  // namespace farheap::cli
