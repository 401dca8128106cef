#include "tools/cli/command_line.hpp"

#include <algorithm>
#include <iostream>
#include <string_view>
#include <utility>

#include "tools/launch/daemon_status.hpp"
#include "tools/terminal/exit_codes.hpp"
#include "tools/terminal/help.hpp"

namespace farheap::cli {

CommandLine::CommandLine()
    : parser_(std::make_unique<CLI::App>("Runs and inspects farheap jobs.", "farheap")) {
  parser_->formatter(std::make_shared<HelpFormatter>());
  parser_->get_formatter()->label("SUBCOMMAND", "COMMAND");
  parser_->get_formatter()->label("Positionals", "Arguments");
  parser_->set_help_flag("-h,--help", "Print this help");
  parser_->set_version_flag("--version", "farheap " FARHEAP_RELEASE, "Print the release");
  parser_->require_subcommand(1);
}

CommandLine::~CommandLine() = default;

CLI::App& CommandLine::add(const char* name, const char* description, Action action, Dashes dashes) {
  commands_[name] = {std::move(action), dashes};
  return *parser_->add_subcommand(name, description)->group(group_);
}

const CLI::App& CommandLine::chosen() const { return *parser_->get_subcommands().front(); }

int CommandLine::execute(int argc, char** argv) {
  // The footer is set only after the commands have been added, because they would inherit it.
  parser_->footer(
      "`farheap COMMAND --help` lists a command's options.\n"
      "Exit codes: 0 success, 1 a failure or a fault found, 2 a wrong argument, 3 no daemon answers.");
  if (argc == 1) {
    std::cerr << parser_->help();
    return kMisused;
  }
  const bool starts_with_option = argv[1][0] == '-';
  const auto named = commands_.find(argv[1]);
  if (!starts_with_option && named == commands_.end())
    throw Failure(Code::invalid_argument, "there is no command ", quote(argv[1]), "; see `farheap --help`");

  // The arguments after "--" can belong to another program, so they are taken away before parsing.
  char** const end = argv + argc;
  const bool parses_all = named != commands_.end() && named->second.dashes == Dashes::end_options;
  char** const dashes = parses_all ? end : std::find(argv, end, std::string_view("--"));
  if (dashes != end) after_dashes_.emplace(dashes + 1, end);
  try {
    parser_->parse(static_cast<int>(dashes - argv), argv);
  } catch (const CLI::ParseError& error) {
    if (error.get_exit_code() == 0) return parser_->exit(error);
    throw Failure(Code::invalid_argument, printable(error.what()), "; see `farheap ",
                  starts_with_option ? "" : cat(argv[1], ' '), "--help`");
  }

  const std::string name = chosen().get_name();
  const Command& command = commands_.at(name);
  if (after_dashes_ && command.dashes != Dashes::end_arguments)
    throw Failure(Code::invalid_argument, name, " takes nothing after --; see `farheap ", name, " --help`");
  return command.action();
}

int print(const std::string& text) {
  std::cout << text;
  return kSucceeded;
}

int report_failure_of(const Action& action) {
  const auto report = [](const std::exception& error, int code) {
    std::cerr << cat("farheap: ", error.what(), '\n');
    return code;
  };
  try {
    const int code = action();
    if (!std::cout.flush()) throw_errno("write the output");
    return code;
  } catch (const NoDaemon& failure) {
    return report(failure, kNoDaemon);
  } catch (const Failure& failure) {
    return report(failure, failure.code() == Code::invalid_argument ? kMisused : kFailed);
  } catch (const std::exception& error) {
    return report(error, kFailed);
  }
}

}  // namespace farheap::cli
