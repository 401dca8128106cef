// Prints the daemon's schema as the package's settings file, or as the table in docs/settings.md.
#include <algorithm>
#include <iostream>
#include <sstream>
#include <utility>

#include "daemon/base/settings.hpp"

namespace farheap::daemon {
namespace {

constexpr std::size_t kColumns = 100;

std::string as_comment(const std::string& text) {
  std::string lines;
  std::string line = "#";
  std::istringstream words(text);
  for (std::string word; words >> word; line += ' ' + word) {
    if (line.size() + 1 + word.size() > kColumns) lines += std::exchange(line, "#") + '\n';
  }
  return lines + line + '\n';
}

std::string as_toml(std::string_view value) {
  const bool is_number = std::ranges::all_of(value, [](char c) { return c >= '0' && c <= '9'; });
  return is_number || value == "true" || value == "false" ? std::string(value) : cat('"', value, '"');
}

std::string as_cell(std::string_view text) {
  std::string cell;
  for (const char c : text) cell += c == '|' ? "\\|" : std::string(1, c);
  return cell;
}

std::string_view values_of(const Setting& setting) {
  return setting.placeholder.empty() ? "true|false" : setting.placeholder;
}

void print_settings_file() {
  std::cout << as_comment(
                   "The settings of farheapd. To change one, remove the # from its line, which shows the "
                   "default, or in capitals what to write. Then run `farheapd --check --config "
                   "/etc/farheap/farheapd.toml` and `systemctl restart farheapd`, which jobs survive.")
            << "\nversion = 1\n";
  for (const Setting& setting : schema()) {
    const std::string_view values = values_of(setting);
    const bool is_choice = values.find('|') != std::string_view::npos && values != "true|false";
    std::cout << '\n'
              << as_comment(cat(setting.help, is_choice ? cat(" (", values, ").") : ".")) << '#'
              << setting.key << " = " << as_toml(setting.initial.empty() ? values : setting.initial) << '\n';
  }
}

void print_settings_table() {
  std::cout << "| Key | Default | Takes | Meaning |\n|---|---|---|---|\n";
  for (const Setting& setting : schema()) {
    // A default that is worked out is the last sentence of the help.
    constexpr std::string_view kLead = ". Default: ";
    const std::size_t end = setting.initial.empty() ? setting.help.rfind(kLead) : std::string_view::npos;
    const std::string initial = end != std::string_view::npos
                                    ? as_cell(setting.help.substr(end + kLead.size()))
                                : setting.initial.empty() ? "none"
                                                          : cat('`', setting.initial, '`');
    std::cout << "| `" << setting.key << "` | " << initial << " | `" << as_cell(values_of(setting)) << "` | "
              << as_cell(setting.help.substr(0, end)) << " |\n";
  }
}

}  // namespace
}  // namespace farheap::daemon

int main(int argc, char** argv) {
  const std::string_view form = argc == 2 ? argv[1] : "";
  if (form != "file" && form != "table") {
    std::cerr << "usage: farheap-describe-settings file|table\n";
    return 2;
  }
  form == "file" ? farheap::daemon::print_settings_file() : farheap::daemon::print_settings_table();
  return std::cout.flush() ? 0 : 1;
}
