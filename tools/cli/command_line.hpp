// Parses the arguments of `farheap` and runs the command that they name.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace CLI {  // NOLINT(readability-identifier-naming)
class App;
}

namespace farheap::cli {

/// Arguments of a command line.
using Words = std::vector<std::string>;

/// Does the work of a command once its options have been parsed, and returns the exit code.
using Action = std::function<int()>;

/// What the argument "--" means to a command.
enum class Dashes {
  refused,        ///< The command does not accept it.
  end_options,    ///< The arguments after it are positional, even if they start with a dash.
  end_arguments,  ///< The arguments after it are not parsed. The command gets them from `after_dashes`.
};

/// A set of commands, each with a parser and an action.
class CommandLine {
 public:
  CommandLine();
  CommandLine(const CommandLine&) = delete;
  CommandLine& operator=(const CommandLine&) = delete;
  ~CommandLine();

  /// The help lists the commands that are added from here on under `heading`.
  void begin_group(std::string heading) { group_ = std::move(heading); }
  /// Adds a command, and returns the parser on which to declare its options. `action` is kept for as long as
  /// the parser, so it can own the variables that the options are stored in.
  CLI::App& add(const char* name, const char* description, Action action, Dashes dashes = Dashes::refused);

  /// Runs the command that the arguments name and returns its exit code, or prints the help if they ask for
  /// it. Throws a `Failure` with the code `invalid_argument` if they are wrong.
  int execute(int argc, char** argv);

  /// The parser of the whole command line.
  const CLI::App& parser() const { return *parser_; }
  /// The parser of the command that is being executed.
  const CLI::App& chosen() const;
  /// The arguments after "--", or nothing if there was no "--".
  const std::optional<Words>& after_dashes() const { return after_dashes_; }

 private:
  struct Command {
    Action action;
    Dashes dashes = Dashes::refused;
  };

  std::map<std::string, Command> commands_;
  std::unique_ptr<CLI::App> parser_;
  std::string group_;
  std::optional<Words> after_dashes_;
};

/// Writes `text` to standard output, and returns the exit code for success.
int print(const std::string& text);

/// Returns the exit code of `action`. If it throws, this prints the error and returns the error's exit code.
int report_failure_of(const Action& action);

}  // namespace farheap::cli
