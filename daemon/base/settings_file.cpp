#include "daemon/base/settings_file.hpp"

#include <toml++/toml.h>

#include <algorithm>

#include "common/small_file.hpp"

namespace farheap::daemon {
namespace {

constexpr std::int64_t kFormatVersion = 1;
constexpr std::size_t kLongestFile = 64 * kKiB;
/// The parser recurses once for each part of a dotted key, with no limit of its own.
constexpr std::ptrdiff_t kMostDots = 2000;

toml::table parse(const std::string& path) {
  const std::string text = read_small_file(path, "settings file", kLongestFile);
  if (text.find('\0') != std::string::npos) {
    throw Failure(Code::invalid_argument, quote(path),
                  " is not UTF-8 text; if it is UTF-16, save it as UTF-8");
  }
  if (std::count(text.begin(), text.end(), '.') > kMostDots) {
    throw Failure(Code::invalid_argument, quote(path), " has more than ", kMostDots, " dots; shorten it");
  }
  try {
    return toml::parse(text);
  } catch (const toml::parse_error& error) {
    throw Failure(Code::invalid_argument, quote(path), " line ", error.source().begin.line, ": ",
                  printable(error.description()), "; write each setting as key = \"value\", in UTF-8");
  }
}

}  // namespace

std::vector<FileEntry> read_settings_file(const std::string& path) {
  const toml::table table = parse(path);
  if (const toml::node* version = table.get("version");
      version != nullptr && version->value_exact<std::int64_t>() != kFormatVersion &&
      version->value_exact<std::string>() != cat(kFormatVersion)) {
    throw Failure(Code::incompatible, quote(path), " line ", version->source().begin.line,
                  ": this daemon reads settings of version = ", kFormatVersion,
                  " only; upgrade it, or fix the line");
  }

  std::vector<FileEntry> entries;
  for (const auto& [key, node] : table) {
    if (key == "version") continue;
    FileEntry entry{std::string(key.str()), "", cat(quote(path), " line ", node.source().begin.line)};
    if (const auto* text = node.as_string()) {
      entry.value = text->get();
    } else if (const auto* number = node.as_integer()) {
      entry.value = cat(number->get());
    } else if (const auto* truth = node.as_boolean()) {
      entry.value = truth->get() ? "true" : "false";
    } else {
      throw Failure(Code::invalid_argument, entry.origin, ": ", quote(entry.key),
                    " must be a string, a whole number, true or false; the file has no sections or lists");
    }
    entries.push_back(std::move(entry));
  }
  return entries;
}

}  // namespace farheap::daemon
