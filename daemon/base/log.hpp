// The daemon's log, which writes one line for each event to standard error. Control characters in a message
// are escaped, so a name that a client chose cannot forge a line.
#pragma once

#include <string>

#include "common/text.hpp"

namespace farheap::daemon::log {

enum class Level { debug, info, warning, error };
enum class Format { text, json };

/// Sets up the log, which drops lines below `least`. If standard error is the systemd journal, each line
/// carries its priority.
void start(const std::string& node, Level least, Format format = Format::text);
/// Changes the level and the format. It is safe while other threads write.
void change(Level least, Format format);
/// Returns whether a program reads the lines (the journal, or a JSON parser). If so, all output must go
/// through this log.
bool is_structured();
/// Writes one line. Any thread may call it.
void write(Level level, const std::string& line);

/// These four join their arguments with `cat`, and write the result as one line.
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
