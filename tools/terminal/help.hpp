// How the commands declare their options and show their help.
#pragma once

#include <CLI/CLI.hpp>

#include "common/failure.hpp"
#include "tools/terminal/terminal.hpp"

namespace farheap::cli {

/// Returns what the help shows for an option's value: a word such as FILE, or choices such as host|gpu.
inline std::string placeholder_of(const CLI::Option& option) {
  const std::string type = option.get_type_name();
  return type.substr(0, type.find(':'));  // the rest describes its checks
}

/// Restricts `option` to `choices`, and shows them in the help.
inline CLI::Option* one_of(CLI::Option* option, const std::vector<std::string>& choices) {
  return option->check(CLI::IsMember(choices))->type_name(CLI::detail::join(choices, "|"));
}

/// Returns a validator that refuses a value if `parse` throws a `Failure` for it, with that message.
inline CLI::Validator accepted_by(const std::function<void(const std::string&)>& parse) {
  const auto error_for = [parse](const std::string& value) -> std::string {
    try {
      parse(value);
      return "";
    } catch (const Failure& failure) {
      return failure.what();
    }
  };
  return {error_for, ""};
}

/// Formats help that fits in 100 columns, and leaves out CLI11's types and ranges.
class HelpFormatter : public CLI::Formatter {
 public:
  HelpFormatter() { column_width(kLeft); }

  std::string make_option_name(const CLI::Option* option, bool is_positional) const override {
    return is_positional ? option->get_name(true, false) : CLI::Formatter::make_option_name(option, false);
  }
  std::string make_option_opts(const CLI::Option* option) const override {
    const bool has_value = option->get_items_expected_max() > 0 && option->nonpositional();
    return has_value ? ' ' + placeholder_of(*option) : "";
  }
  std::string make_option_desc(const CLI::Option* option) const override {
    const std::string initial = option->get_default_str();
    return wrap(option->get_description() + (initial.empty() ? "" : ". Default: " + initial), kWidth - kLeft);
  }
  std::string make_usage(const CLI::App* app, std::string name) const override {
    std::string usage = CLI::Formatter::make_usage(app, name);
    if (app->get_prefix_command()) usage.insert(usage.find_last_not_of('\n') + 1, " -- PROGRAM...");
    return usage;
  }

 private:
  static constexpr std::size_t kLeft = 26;
  static constexpr std::size_t kWidth = 100;
};

}  // namespace farheap::cli
