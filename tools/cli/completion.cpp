#include "tools/cli/completion.hpp"

#include <CLI/CLI.hpp>
#include <iostream>
#include <map>

#include "tools/terminal/help.hpp"

namespace farheap::cli {
namespace {

constexpr const char* kBashScript = R"sh(# Load it with: source <(farheap completion bash)
_farheap() {
  local answer word
  COMPREPLY=()
  if ! answer=$("${1/#\~/$HOME}" completion bash -- "${COMP_WORDS[@]:1:COMP_CWORD}" 2>/dev/null); then
    compopt -o default
    return
  fi
  while IFS=$'\t' read -r word _; do
    [[ -z $word ]] || { printf -v word %q "$word" && COMPREPLY+=("${word//\\,/,}"); }
  done <<<"$answer"
}
complete -F _farheap farheap
)sh";

constexpr const char* kZshScript = R"sh(#compdef farheap
# Load it with: source <(farheap completion zsh)
_farheap() {
  local answer line
  local -a candidates
  if ! answer=$(${~words[1]} completion zsh -- "${(@Q)words[2,CURRENT]}" 2>/dev/null); then
    compset -P '--*='
    _files
    return
  fi
  for line in ${(f)answer}; do
    line=${${line//\\/\\\\}//:/\\:}
    candidates+=("${${line%$'\t'}/$'\t'/:}")
  done
  _describe farheap candidates
}
if [[ $funcstack[1] == _farheap ]]; then _farheap "$@"; else compdef _farheap farheap; fi
)sh";

constexpr const char* kFishScript = R"sh(# Load it with: farheap completion fish | source
function __farheap_complete
    set -l words (commandline -opc)
    set -l last (commandline -ct)
    $words[1] completion fish -- $words[2..] "$last" 2>/dev/null
    or __fish_complete_path (string replace -r '^--[^=]*=' '' -- "$last")
end
complete -c farheap -f -a '(__farheap_complete)'
)sh";

using Candidates = std::map<std::string, std::string>;  // to their descriptions

bool takes_value(const CLI::Option* option) {
  return option != nullptr && option->get_items_expected_max() > 0;
}

/// The state of the parser after the words before the last one.
struct Position {
  const CLI::App* command;
  const CLI::Option* awaiting = nullptr;  // whose value comes next
  std::size_t positionals = 0;
  std::string socket = {};

  void consume(const std::string& word) {
    if (const CLI::Option* option = std::exchange(awaiting, nullptr)) {
      if (option->check_lname("socket")) socket = word;
    } else if (word.starts_with('-') && word != "--") {
      const std::size_t equals = word.find('=');
      const CLI::Option* named = command->get_option_no_throw(word.substr(0, equals));
      awaiting = takes_value(named) ? named : nullptr;
      if (awaiting != nullptr && equals != std::string::npos) consume(word.substr(equals + 1));
    } else if (const auto below = command->get_subcommands([&](auto* app) { return app->check_name(word); });
               !below.empty()) {
      command = below.front();
    } else {
      ++positionals;
    }
  }

  /// Returns null if the command takes no more positional arguments.
  const CLI::Option* next_positional() const {
    const auto all = command->get_options([](const CLI::Option* option) { return option->get_positional(); });
    if (positionals < all.size()) return all[positionals];
    return !all.empty() && all.back()->get_items_expected_max() > 1 ? all.back() : nullptr;
  }
};

Candidates flags_of(const CLI::App& command) {
  Candidates flags;
  for (const CLI::Option* option : command.get_options()) {
    for (const std::string& name : option->get_lnames()) flags["--" + name] = option->get_description();
  }
  return flags;
}

Candidates commands_of(const CLI::App& app) {
  Candidates commands;
  for (const CLI::App* command : app.get_subcommands({}))
    commands[command->get_name()] = command->get_description();
  return commands;
}

/// `prefix` is the start of the last word, which stays as it is.
void offer(const Candidates& candidates, const std::string& prefix, const std::string& last) {
  for (const auto& [word, description] : candidates) {
    if ((prefix + word).starts_with(last) && printable(word) == word)
      std::cout << prefix << word << '\t' << description.substr(0, description.find(". ")) << '\n';
  }
}

}  // namespace

std::string completion_script(const std::string& shell) {
  if (shell == "bash") return kBashScript;
  return shell == "zsh" ? kZshScript : kFishScript;
}

bool complete(const CLI::App& app, std::vector<std::string> words, const LookUp& look_up) {
  // Bash makes three words of --flag=value.
  if (words.empty() || words.back() == "=") words.emplace_back();
  std::erase(words, "=");
  const std::string last = words.back();
  words.pop_back();

  Position position{&app};
  for (const std::string& word : words) position.consume(word);
  const bool runs_a_program = position.command->get_prefix_command();
  if (runs_a_program && position.positionals > 0) return false;

  std::string prefix;
  if (position.awaiting == nullptr && last.starts_with('-')) {
    prefix = last.substr(0, last.find('=') + 1);
    if (prefix.empty()) {
      offer(flags_of(*position.command), "", last);
      return true;
    }
    position.consume(prefix.substr(0, prefix.size() - 1));
  }
  const CLI::Option* option = position.awaiting != nullptr ? position.awaiting : position.next_positional();
  if (option == nullptr) {
    offer(position.command == &app ? commands_of(app) : flags_of(*position.command), "", last);
    return !runs_a_program || last.empty();
  }

  const std::string placeholder = placeholder_of(*option);
  if (placeholder == "FILE" || placeholder == "PATH" || placeholder == "DIR") return false;
  if (option->get_delimiter() == ',' && last.find(',') != std::string::npos)
    prefix = last.substr(0, last.rfind(',') + 1);
  const bool lists_choices = placeholder.find('|') != std::string::npos;
  const std::vector<std::string> names =
      lists_choices ? CLI::detail::split(placeholder, '|') : look_up(placeholder, position.socket);
  Candidates values;
  for (const std::string& name : names) values[name] = "";
  offer(values, prefix, last);
  return true;
}

}  // namespace farheap::cli
