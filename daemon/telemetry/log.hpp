// The daemon's log: one line to an event, on standard error. Whatever a line quotes stays text.
#pragma once

#include <string>

#include "common/text.hpp"

namespace farheap::daemon::log {

enum class Level { debug, info, warning, error };

void start(const std::string& node, Level least);
void write(Level level, const std::string& line);

template <class... Parts>
void debug(const Parts&... parts) {
  write(Level::debug, cat(parts...));
}
template <class... Parts>
void info(const Parts&... parts) {
  write(Level::info, cat(parts...));
}
template <class... Parts>
void warning(const Parts&... parts) {
  write(Level::warning, cat(parts...));
}
template <class... Parts>
void error(const Parts&... parts) {
  write(Level::error, cat(parts...));
}

}  // namespace farheap::daemon::log
