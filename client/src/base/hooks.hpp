// The program's callbacks: where log lines go, and what can interrupt a wait.
#pragma once

#include <cstdio>
#include <string>

#include "common/failure.hpp"
#include "common/units.hpp"
#include "farheap/farheap.h"

namespace farheap::client {

/// Wraps a `farheap_hooks`, and supplies the defaults for its null functions.
class Hooks {
 public:
  /// How often a wait calls `is_interrupted`.
  static constexpr Duration kPeriod = std::chrono::milliseconds(50);

  Hooks() = default;
  /// Without a log callback, lines of level `least` and above go to standard error.
  Hooks(const farheap_hooks& given, farheap_log_level least) : given_(given), least_(least) {}

  void replace(const farheap_hooks& given) { given_ = given; }

  void log(farheap_log_level level, const std::string& line) const {
    if (given_.log != nullptr) return given_.log(level, line.c_str(), given_.context);
    if (level >= least_) std::fputs(("farheap: " + line + '\n').c_str(), stderr);
  }
  bool is_interrupted() const {
    return given_.is_interrupted != nullptr && given_.is_interrupted(given_.context) != 0;
  }
  /// Throws `Code::interrupted` if the program wants the wait to end.
  void check_interrupt() const {
    if (is_interrupted()) throw Failure(Code::interrupted, "it was interrupted");
  }

 private:
  farheap_hooks given_{};
  farheap_log_level least_ = FARHEAP_LOG_WARNING;
};

}  // namespace farheap::client
