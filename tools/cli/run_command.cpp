// The options of `farheap run`.
#include <memory>

#include "common/failure.hpp"
#include "proto/limits.hpp"
#include "tools/cli/command_list.hpp"
#include "tools/cli/commands/run.hpp"
#include "tools/cli/common_options.hpp"

namespace farheap::cli {
namespace {

/// Returns the program to run and its arguments. A "--" after the program's name is one of those arguments.
Words program_of(const CommandLine& line) {
  Words program = line.chosen().remaining();
  if (const std::optional<Words>& rest = line.after_dashes()) {
    if (!program.empty()) program.emplace_back("--");
    program.insert(program.end(), rest->begin(), rest->end());
  }
  constexpr const char* kFix = "; write farheap run -n N [--nodes K] -- PROGRAM...";
  if (program.empty()) throw Failure(Code::invalid_argument, "no program is named", kFix);
  if (program.front().starts_with('-'))
    throw Failure(Code::invalid_argument, "run has no option ", quote(program.front()), kFix);
  return program;
}

}  // namespace

void add_run_command(CommandLine& line) {
  const auto options = std::make_shared<RunOptions>();
  const auto action = [options, &line] {
    options->command = program_of(line);
    return run(*options);
  };
  CLI::App& command =
      line.add("run", "Start the ranks of a job on this machine", action, Dashes::end_arguments);
  command.add_option("-n,--ranks", options->ranks, "The number of ranks to start. Required")
      ->type_name("N")
      ->required()
      ->check(CLI::Range(1, int{kMaxRanks}));
  command
      .add_option(
          "--nodes", options->nodes,
          "Simulate this many nodes, each with a private daemon on loopback and a block of the ranks. "
          "Default: use the running daemon, or else one private daemon")
      ->type_name("K")
      ->check(CLI::Range(1, 64));
  add_transport_option(command, options->transport);
  command
      .add_option("--name", options->name, "The job's name. Default: the program's name with a random suffix")
      ->type_name("NAME");
  command.add_flag("--keep-going", options->keeps_going, "Let the other ranks run on when a rank fails");
  command
      .add_option("--respawn", options->respawns,
                  "Keep going, and start a replacement for each of the first N ranks that fail. Default: 0")
      ->type_name("N")
      ->check(CLI::Range(0, 1'000'000));
  command.add_flag("--nccl", options->preloads_nccl, "Run the program's calls of NCCL on farheap");
  command.add_flag("--explain", options->explains, "Print `farheap explain` of the job when it has ended");
  command.prefix_command()->footer("Example: farheap run -n 4 --nodes 2 -- ./solver --steps 100");
}

}  // namespace farheap::cli
