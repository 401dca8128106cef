// Fuzzes `load_settings` with a settings file and the values of flags.
#include <sys/mman.h>

#include <array>

#include "common/descriptor.hpp"
#include "daemon/base/settings.hpp"
#include "proto/limits.hpp"
#include "tests/fuzz/targets.hpp"

namespace farheap::fuzz {
namespace {

using Flags = std::map<std::string, std::string>;

/// The TOML parser is a library of the system's, whose branches the fuzzer cannot see, so it is given words.
constexpr auto kSyntax = std::to_array<std::string_view>(
    {"=",        "\n",          "\r\n",         " ",       "\t",     "#",
     "[",        "]",           "[[",           "]]",      "{",      "}",
     ",",        ".",           "\"",           "'",       R"(""")", "'''",
     "\\",       "\\u",         "\\U",          "a",       "a=",     "1",
     "0x",       "0b",          "0o",           "_",       "+",      "-",
     "e",        "inf",         "nan",          "T",       "Z",      ":",
     "00",       "é",           "\xe2\x80\xa8", "version", "true",   "1979-05-27",
     "07:32:00", "\xef\xbb\xbf"});
constexpr auto kValueParts = std::to_array<std::string_view>(
    {"1",   "0",   "64",  "7480", "65536", "9999999999", ".",      "-",         ",",       "/",      ":",
     " ",   "[",   "]",   "::",   "::1",   "%",          "ns",     "ms",        "s",       "h",      "K",
     "MiB", "TiB", "yes", "auto", "node",  "0.0.0.0",    "node:1", "127.0.0.1", "etcd://", "[::1]:1"});

std::string compose(Input& input, std::span<const std::string_view> words, std::uint64_t most) {
  std::string text;
  for (std::uint64_t count = 1 + input.amount(most); count > 0 && !input.empty(); --count) {
    const std::string_view word = input.below(8) == 7 ? input.text(input.amount(32)) : input.pick(words);
    for (std::uint64_t times = input.rarely() ? input.amount(2048) : 1; times > 0; --times) text += word;
  }
  return text;
}

void add_setting(Input& input, Flags& flags, std::string& file) {
  const daemon::Setting setting = input.pick(daemon::schema());
  const std::string value = input.flip() ? compose(input, kValueParts, 6) : std::string(setting.initial);
  switch (input.below(8)) {
    case 0:
    case 1:
    case 2:
      flags[std::string(setting.key)] = value;
      return;
    case 3:
    case 4:
      file += cat(setting.key, " = \"", value, "\"\n");
      return;
    case 5:
      file += cat(setting.key, " = ", value, '\n');
      return;
    case 6:
      file += compose(input, kSyntax, 32);
      return;
    default:
      file += input.text(input.amount(4096));
  }
}

/// Addresses are compared as text and passed on to other daemons, so reading one again must not change it.
void check_accepted(const daemon::Settings& settings) {
  require(settings.workers > 0 && settings.poll_period > Duration() &&
              settings.heartbeat_limit > Duration() && settings.max_heap > 0 &&
              settings.max_heap % kChunkStep == 0 && settings.data_ports.first <= settings.data_ports.last,
          "a setting that was accepted is out of range");
  Flags addresses{
      {"listen", settings.listen}, {"advertise", settings.advertise}, {"registry", settings.registry}};
  std::erase_if(addresses, [](const auto& flag) { return flag.second.empty(); });
  const daemon::Settings again = daemon::load_settings(addresses, "");
  require(again.listen == settings.listen && again.advertise == settings.advertise &&
              again.registry == settings.registry,
          "an address changes when it is read again");
}

}  // namespace

Verdicts fuzz_settings(Input input) {
  Flags flags;
  std::string text;
  if (input.flip()) flags["listen"] = "127.0.0.1:0";  // which several settings need
  while (!input.empty()) add_setting(input, flags, text);
  const auto file = Descriptor::checked(memfd_create("settings", MFD_CLOEXEC), "create a settings file");
  require(write(file.get(), text.data(), text.size()) == std::ssize(text), "cannot write the settings file");

  daemon::Settings settings;
  try {
    settings = daemon::load_settings(flags, cat("/proc/self/fd/", file.get()));
  } catch (const Failure&) {
    return {.refused = 1};
  }
  check_accepted(settings);
  return {.accepted = 1};
}

}  // namespace farheap::fuzz
