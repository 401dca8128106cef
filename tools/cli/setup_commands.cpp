// The options of the commands that set a cluster or a shell up: certs and completion.
#include <chrono>
#include <memory>

#include "common/units.hpp"
#include "tools/cli/command_list.hpp"
#include "tools/cli/commands/certs.hpp"
#include "tools/cli/common_options.hpp"
#include "tools/cli/completion.hpp"
#include "tools/launch/daemon_status.hpp"
#include "tools/terminal/exit_codes.hpp"
#include "tools/terminal/help.hpp"

namespace farheap::cli {
namespace {

/// Returns the names of a daemon's jobs or nodes. It gives up after two seconds, since a shell is waiting.
Words look_up_names(const std::string& placeholder, const std::string& socket) try {
  if (placeholder != "JOB" && placeholder != "NODE") return {};
  const Clock::time_point deadline = Clock::now() + std::chrono::seconds(2);
  const Status status = fetch_status(socket.empty() ? find_daemons().front() : socket, [&] {
    if (Clock::now() > deadline) throw Failure(Code::timed_out, "the daemon is silent");
  });
  Words jobs;
  Words nodes;
  for (const wire::JobStatus& job : status.jobs) jobs.push_back(job.name());
  for (const wire::NodeStatus& node : status.nodes) nodes.push_back(node.name());
  return placeholder == "JOB" ? jobs : nodes;
} catch (const Failure&) {
  return {};
}

}  // namespace

void add_certs_command(CommandLine& line) {
  struct Arguments {
    CertsOptions certs;
    bool json = false;
  };
  const auto options = std::make_shared<Arguments>();
  const auto action = [options] { return print(make_certificates(options->certs, options->json)); };
  CLI::App& command = line.add("certs", "Create or renew the TLS certificates of a cluster's nodes", action);
  CertsOptions& certs = options->certs;
  command
      .add_option("DIR", certs.directory,
                  "The directory of the certificate authority, which is created if needed")
      ->type_name("DIR")
      ->required();
  command.add_option("NODE", certs.nodes,
                     "A node, as NAME or NAME=HOST,HOST... Its files are written to DIR/NAME");
  command.add_option("--days", certs.days, "How many days the nodes' certificates are valid")
      ->type_name("N")
      ->capture_default_str()
      ->check(CLI::Range(1, 36500));
  command.add_flag("--renew", certs.renew,
                   "Renew the certificates of the named nodes, or of all nodes, and keep their keys");
  add_json_flag(command, options->json);
}

void add_completion_command(CommandLine& line) {
  const auto shell = std::make_shared<std::string>();
  const auto action = [shell, &line] {
    const std::optional<Words>& typed = line.after_dashes();
    if (!typed) return print(completion_script(*shell));
    return complete(line.parser(), *typed, look_up_names) ? kSucceeded : kFailed;
  };
  CLI::App& command = line.add("completion", "Print a script that adds tab completion for farheap to a shell",
                               action, Dashes::end_arguments);
  one_of(command.add_option("SHELL", *shell, "bash, zsh or fish"), {"bash", "zsh", "fish"})->required();
  command.footer(
      "Add one of these lines to the shell's start-up file:\n"
      "  source <(farheap completion bash)\n"
      "  source <(farheap completion zsh)      after compinit\n"
      "  farheap completion fish | source");
}

}  // namespace farheap::cli
