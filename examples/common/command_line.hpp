// How the examples read their arguments and report a failure.
#pragma once

#include <charconv>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

/// One `--name value` or `--name=value`. A positional argument has an empty name.
struct Flag {
  std::string_view name;
  std::string_view value;

  template <class Integer>
  Integer number(Integer least, Integer most) const {
    Integer parsed = 0;
    const auto [end, error] = std::from_chars(value.data(), value.data() + value.size(), parsed);
    if (error != std::errc() || end != value.data() + value.size() || parsed < least || parsed > most) {
      throw std::invalid_argument(std::string(name) + " takes a whole number from " + std::to_string(least) +
                                  " to " + std::to_string(most));
    }
    return parsed;
  }

  bool chooses_memory() const {
    return name == "--memory" && (value == "auto" || value == "host" || value == "gpu");
  }
};

/// `text` in quotes, with all but printable ASCII escaped, and cut short after `longest` bytes.
std::string quote(std::string_view text, std::size_t longest = std::string_view::npos);

struct Example {
  const char* name;
  std::string help;
  void (*run)(const std::vector<Flag>& flags);
};

/// The body of an example's `main`. It prints the help if asked, or runs the example and prints any
/// exception.
int run_example(const Example& example, int argc, char** argv);
