#include "daemon/base/log.hpp"

#include <spdlog/logger.h>
#include <spdlog/pattern_formatter.h>
#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/spdlog.h>
#include <sys/stat.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

#include <array>
#include <atomic>

#include "common/environment.hpp"

namespace farheap::daemon::log {
namespace {

std::atomic<bool> lines_are_structured = false;

spdlog::level::level_enum translate(Level level) {
  constexpr std::array kLevels{spdlog::level::debug, spdlog::level::info, spdlog::level::warn,
                               spdlog::level::err};
  return kLevels.at(static_cast<std::size_t>(level));
}

/// JOURNAL_STREAM is inherited even by a process whose output was redirected, so it is compared with the
/// actual stream.
bool leads_to_journal() {
  struct stat stream {};
  return fstat(STDERR_FILENO, &stream) == 0 &&
         variable("JOURNAL_STREAM") == cat(stream.st_dev, ':', stream.st_ino);
}

class JournalPriority final : public spdlog::custom_flag_formatter {
 public:
  void format(const spdlog::details::log_msg& event, const std::tm& /*time*/,
              spdlog::memory_buf_t& line) override {
    constexpr std::array<std::string_view, spdlog::level::n_levels> kPrefixes{
        SD_DEBUG, SD_DEBUG, SD_INFO, SD_WARNING, SD_ERR, SD_CRIT, SD_CRIT};
    line.append(kPrefixes.at(event.level));
  }
  std::unique_ptr<custom_flag_formatter> clone() const override {
    return std::make_unique<JournalPriority>();
  }
};

/// A message is `printable`, so these two characters are all that JSON needs escaped.
class JsonMessage final : public spdlog::custom_flag_formatter {
 public:
  void format(const spdlog::details::log_msg& event, const std::tm& /*time*/,
              spdlog::memory_buf_t& line) override {
    for (const char c : event.payload) {
      if (c == '"' || c == '\\') line.push_back('\\');
      line.push_back(c);
    }
  }
  std::unique_ptr<custom_flag_formatter> clone() const override { return std::make_unique<JsonMessage>(); }
};

/// The journal adds the time, the host and the program by itself.
std::string pattern_for(Format format, bool is_journal) {
  if (format == Format::text) return is_journal ? "%*%v" : "%Y-%m-%dT%H:%M:%S.%e farheapd %n %l: %v";
  return cat(is_journal ? "%*" : "",
             R"({"time":"%Y-%m-%dT%H:%M:%S.%fZ","level":"%l","node":"%n","message":"%j"})");
}

}  // namespace

void start(const std::string& node, Level least, Format format) {
  spdlog::set_default_logger(
      std::make_shared<spdlog::logger>(node, std::make_shared<spdlog::sinks::stderr_sink_mt>()));
  change(least, format);
}

void change(Level least, Format format) {
  const bool is_journal = leads_to_journal();
  auto formatter = std::make_unique<spdlog::pattern_formatter>(
      format == Format::json ? spdlog::pattern_time_type::utc : spdlog::pattern_time_type::local);
  formatter->add_flag<JournalPriority>('*').add_flag<JsonMessage>('j');
  formatter->set_pattern(pattern_for(format, is_journal));
  spdlog::default_logger_raw()->set_formatter(std::move(formatter));
  spdlog::default_logger_raw()->set_level(translate(least));
  lines_are_structured = is_journal || format == Format::json;
}

bool is_structured() { return lines_are_structured; }

void write(Level level, const std::string& line) {
  const std::string text = printable(line);
  spdlog::default_logger_raw()->log(translate(level), spdlog::string_view_t(text));
}

}  // namespace farheap::daemon::log
