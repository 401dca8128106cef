// The daemon's log: one line to an event, on standard error. Whatever a line quotes stays text.
#pragma once

#include <string>

#include "common/text.hpp"

namespace farheap::daemon::log {

enum class Level { debug, info, warning, error };
enum class Format { text, json };

/// Where standard error leads to the journal, each line tells it its priority.
void start(const std::string& node, Level least, Format format = Format::text);
/// Other threads may be writing.
void change(Level least, Format format);
/// Whether lines are read by a program, which would make nothing of one that did not come from here.
bool is_structured();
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
