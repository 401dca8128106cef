// The options of the commands that only show something: status, jobs, explain, top and topo.
#include <chrono>
#include <memory>

#include "common/units.hpp"
#include "tools/cli/command_list.hpp"
#include "tools/cli/commands/explain.hpp"
#include "tools/cli/commands/jobs.hpp"
#include "tools/cli/commands/status.hpp"
#include "tools/cli/commands/top.hpp"
#include "tools/cli/commands/topo.hpp"
#include "tools/cli/common_options.hpp"
#include "tools/terminal/exit_codes.hpp"
#include "tools/terminal/help.hpp"

namespace farheap::cli {
namespace {

/// Asks each daemon in turn until one knows the job. If none does, it throws the last daemon's failure.
Explanation first_explanation(const Words& sockets, const std::string& job) {
  for (std::size_t index = 0;; ++index) {
    try {
      return fetch_explanation(sockets[index], job);
    } catch (const Failure&) {
      if (index + 1 == sockets.size()) throw;
    }
  }
}

void check_interval(const std::string& value) {
  if (parse_duration(value) < std::chrono::milliseconds(50))
    throw Failure(Code::invalid_argument, quote(value), " is less than 50ms");
}

}  // namespace

void add_status_command(CommandLine& line) {
  const auto options = std::make_shared<QueryOptions>();
  const auto action = [options] {
    const Status status = fetch_status(options->socket.choose());
    return print(options->json ? status_as_json(status) : status_as_text(status));
  };
  options->declare(line.add("status", "Show a daemon, its cluster and your jobs on it", action));
}

void add_jobs_command(CommandLine& line) {
  const auto options = std::make_shared<QueryOptions>();
  const auto action = [options] { return print(show_jobs(options->socket.choose(), options->json)); };
  options->declare(
      line.add("jobs", "List your jobs, and show which ranks a stalled job is waiting for", action));
}

void add_explain_command(CommandLine& line) {
  struct Arguments {
    QueryOptions query;
    std::string job;
  };
  const auto options = std::make_shared<Arguments>();
  const auto action = [options] {
    const Explanation explanation = first_explanation(options->query.socket.candidates(), options->job);
    return print(options->query.json ? explanation_as_json(explanation) : explanation_as_text(explanation));
  };
  CLI::App& command =
      line.add("explain", "Show where a job's ranks run, and how and how much they transfer", action);
  options->query.declare(command);
  command.add_option("JOB", options->job, "The name of a job that is running or has ended recently")
      ->type_name("JOB")
      ->required();
}

void add_top_command(CommandLine& line) {
  struct Arguments {
    SocketOption socket;
    std::string interval = "1s";
  };
  const auto options = std::make_shared<Arguments>();
  const auto action = [options] {
    show_top(options->socket.choose(), parse_duration(options->interval));
    return kSucceeded;
  };
  CLI::App& command = line.add("top", "Watch the traffic of jobs, NICs and peers", action);
  options->socket.declare(command);
  command.add_option("--interval", options->interval, "The time between updates")
      ->type_name("TIME")
      ->capture_default_str()
      ->check(accepted_by(check_interval));
  command.footer("Press q to quit. If the output is a pipe or a file, it prints one update and exits.");
}

void add_topo_command(CommandLine& line) {
  struct Arguments {
    QueryOptions query;
    TopoOptions topo;
  };
  const auto options = std::make_shared<Arguments>();
  const auto action = [options] {
    options->topo.socket = options->query.socket.candidates().front();
    options->topo.needs_daemon = options->query.socket.is_daemon_named();
    return print(show_topology(options->topo, options->query.json));
  };
  CLI::App& command =
      line.add("topo", "Show GPUs, NICs and NUMA nodes, and which GPU uses which NIC", action);
  options->query.declare(command);
  TopoOptions& topo = options->topo;
  command
      .add_option("FILE", topo.xml_file,
                  "Show another machine, from the XML file that `lstopo FILE.xml` wrote there")
      ->type_name("FILE");
  command.add_option("--xml", topo.xml_file, "The same as the argument FILE")
      ->type_name("FILE")
      ->excludes("FILE");
  command
      .add_option("--interface", topo.interface,
                  "Preview a value of the daemon's setting `interface`, such as eth0,eth1")
      ->type_name("NICS");
  command
      .add_option("--gpu-nics", topo.gpu_nics,
                  "Preview a value of the daemon's setting `gpu_nics`, such as 0=mlx5_0,1=mlx5_1")
      ->type_name("PAIRS");
}

}  // namespace farheap::cli
