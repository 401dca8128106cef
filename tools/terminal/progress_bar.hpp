// A line on standard error that shows how far a command has come, if that is a terminal.
#pragma once

#include <string>

namespace farheap::cli {

class ProgressBar {
 public:
  /// One that is not `wanted` shows nothing.
  explicit ProgressBar(std::size_t steps, bool wanted = true);
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar() { erase(); }

  /// The step before, if there was one, is done.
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
