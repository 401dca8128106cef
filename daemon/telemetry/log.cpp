#include "daemon/telemetry/log.hpp"

#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/spdlog.h>

#include <array>

namespace farheap::daemon::log {
namespace {

spdlog::level::level_enum translate(Level level) {
  constexpr std::array kLevels{spdlog::level::debug, spdlog::level::info, spdlog::level::warn,
                               spdlog::level::err};
  return kLevels.at(static_cast<std::size_t>(level));
}

}  // namespace

void start(const std::string& node, Level least) {
  auto logger = std::make_shared<spdlog::logger>(node, std::make_shared<spdlog::sinks::stderr_sink_mt>());
  logger->set_pattern("%Y-%m-%dT%H:%M:%S.%e farheapd %n %l: %v");
  logger->set_level(translate(least));
  spdlog::set_default_logger(std::move(logger));
}

void write(Level level, const std::string& line) {
  const std::string text = printable(line);
  spdlog::default_logger_raw()->log(translate(level), spdlog::string_view_t(text));
}

}  // namespace farheap::daemon::log
