// Splits a command line into flags, and turns an exception into a message and an exit code.
#include "command_line.hpp"

#include <algorithm>
#include <cstdio>

namespace {

std::vector<Flag> flags_of(const std::vector<std::string_view>& words) {
  std::vector<Flag> flags;
  for (std::size_t i = 0; i < words.size(); ++i) {
    const std::string_view word = words[i];
    if (!word.starts_with('-')) {
      flags.push_back({{}, word});
    } else if (const std::size_t equals = word.find('='); equals != std::string_view::npos) {
      flags.push_back({word.substr(0, equals), word.substr(equals + 1)});
    } else {
      flags.push_back({word, i + 1 < words.size() ? words[++i] : ""});
    }
  }
  return flags;
}

}  // namespace

std::string quote(std::string_view text, std::size_t longest) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string quoted = "'";
  for (const char letter : text.substr(0, longest)) {
    const auto byte = static_cast<unsigned char>(letter);
    if (byte < ' ' || byte > '~') {
      quoted += {'\\', 'x', kDigits[byte / 16], kDigits[byte % 16]};
    } else {
      if (letter == '\\' || letter == '\'') quoted += '\\';
      quoted += letter;
    }
  }
  return quoted + (text.size() > longest ? "'..." : "'");
}

int run_example(const Example& example, int argc, char** argv) {
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  try {
    const std::vector<std::string_view> words(argv + 1, argv + argc);
    if (std::find(words.begin(), words.end(), "--help") != words.end()) {
      std::puts(example.help.c_str());
    } else {
      example.run(flags_of(words));
    }
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s: %s\n", example.name, error.what());
    return 1;
  }
}
