// The options of the commands that test a machine or a cluster: doctor, ping and bench.
#include <cstdint>
#include <cstdlib>
#include <initializer_list>
#include <memory>
#include <string>

#include "tools/bench/options.hpp"
#include "tools/cli/command_list.hpp"
#include "tools/cli/commands/multi_node_join.hpp"
#include "tools/cli/commands/ping.hpp"
#include "tools/cli/commands/run.hpp"
#include "tools/cli/common_options.hpp"
#include "tools/cli/doctor/doctor.hpp"
#include "tools/launch/process.hpp"
#include "tools/terminal/help.hpp"

namespace farheap::cli {
namespace {

struct PingArguments {
  QueryOptions query;
  Words nodes;
  std::string size = "4MiB";
  int count = Payload().count;
  std::string memory = "host";
  int private_nodes = 0;
  std::string transport;
};

struct BenchArguments {
  SocketOption socket;
  Words nodes;
  bench::BenchOptions checked;  // They are parsed here only to be checked. farheap-bench parses them again.
};

/// Returns arguments that repeat those of the options `names` that the user gave.
Words repeat_options(const CLI::App& command, const Words& names) {
  Words words;
  for (const std::string& name : names) {
    const CLI::Option& option = *command.get_option(name);
    if (option.count() == 0) continue;
    const bool has_value = option.get_items_expected_max() > 0;
    words.push_back(has_value ? cat(name, '=', CLI::detail::join(option.results())) : name);
  }
  return words;
}

Words concatenate(std::initializer_list<Words> lists) {
  Words words;
  for (const Words& list : lists) words.insert(words.end(), list.begin(), list.end());
  return words;
}

/// Runs `body` as a rank of the chosen daemon. It reports a failure itself, since it may be in a child
/// process.
int run_as_rank(const SocketOption& socket, const Action& body) {
  if (!socket.value().empty()) setenv("FARHEAP_SOCKET", socket.value().c_str(), 1);
  return report_failure_of(body);
}

void check_ping_size(const std::string& value) {
  const std::uint64_t bytes = parse_size(value);
  if (bytes == 0 || bytes > kGiB)
    throw Failure(Code::invalid_argument, quote(value), " is not from 1 byte to 1 GiB");
}

int run_ping(const CLI::App& command, const PingArguments& options) {
  const Words flags = repeat_options(command, {"--size", "--count", "--memory"});
  if (options.private_nodes > 0) {
    const Words program = {sibling_program("farheap"), "ping"};
    return run({.ranks = options.private_nodes,
                .nodes = options.private_nodes,
                .transport = options.transport,
                .ranks_report = true,
                .command = concatenate({program, flags, repeat_options(command, {"--json"})})});
  }
  const Payload payload{.bytes = parse_size(options.size),
                        .count = options.count,
                        .memory = options.memory == "gpu" ? Memory::gpu : Memory::host};
  const auto run_rank = [&](bool all_print) {
    return run_as_rank(options.query.socket, [&] { return ping(payload, options.query.json, all_print); });
  };
  if (options.nodes.empty() && is_launched()) return run_rank(false);
  return run_on_nodes({"ping", flags, options.nodes}, options.query.socket.choose(),
                      [&] { return run_rank(true); });
}

int run_bench(const CLI::App& command, const BenchArguments& options) {
  const Words flags = repeat_options(command, {"--tests", "--memory", "--path", "--sizes", "--time"});
  const Words program = concatenate(
      {Words{sibling_program("farheap-bench")}, flags, repeat_options(command, {"--json", "--plot"})});
  const Action run_rank = [&] {
    return run_as_rank(options.socket, [&]() -> int { exec_program({program}); });
  };
  if (options.nodes.size() > 2)
    throw Failure(Code::invalid_argument, "bench takes two nodes; `farheap ping` takes more");
  if (!options.nodes.empty())
    return run_on_nodes({"bench", flags, options.nodes, true}, options.socket.choose(), run_rank);
  if (is_launched()) return run_rank();
  if (!options.socket.value().empty())
    throw Failure(Code::invalid_argument, "bench uses --socket only between nodes; name two");
  // Ranks 0 and 1 share a node and rank 2 has its own, which gives rank 0 one peer on each path.
  return run({.ranks = 3, .nodes = 2, .ranks_report = true, .command = program});
}

}  // namespace

void add_doctor_command(CommandLine& line) {
  struct Arguments {
    QueryOptions query;
    std::string tls_dir;
    bool is_thorough = false;
    std::string report;
  };
  const auto options = std::make_shared<Arguments>();
  const auto action = [options] {
    const SocketOption& socket = options->query.socket;
    return doctor(
        {socket.choose(), socket.is_daemon_named(), options->tls_dir, options->is_thorough, options->report},
        options->query.json);
  };
  CLI::App& command =
      line.add("doctor", "Check this machine and its daemon, and say how to fix each fault", action);
  options->query.declare(command);
  command.add_option("--tls-dir", options->tls_dir, "Check the certificates in DIR instead of the daemon's")
      ->type_name("DIR");
  CLI::Option* thorough =
      command.add_flag("--thorough", options->is_thorough,
                       "Also move checked data across every pair of GPUs and every NIC, and write a report");
  command
      .add_option("--report", options->report, "The file for that report. Default: farheap-doctor-TIME.json")
      ->type_name("FILE")
      ->needs(thorough);
}

void add_ping_command(CommandLine& line) {
  const auto options = std::make_shared<PingArguments>();
  const auto action = [options, &line] { return run_ping(line.chosen(), *options); };
  CLI::App& command =
      line.add("ping", "Transfer data between nodes, verify it, and show latency and bandwidth", action);
  options->query.declare(command);
  CLI::Option* nodes =
      command
          .add_option("NODE", options->nodes, "The nodes that take part. Default: every node of the cluster")
          ->type_name("NODE");
  command.add_option("--size", options->size, "The size of each transfer")
      ->type_name("SIZE")
      ->capture_default_str()
      ->check(accepted_by(check_ping_size));
  command.add_option("--count", options->count, "The number of transfers from each node to each other node")
      ->type_name("N")
      ->capture_default_str()
      ->check(CLI::Range(1, 100'000));
  one_of(command.add_option("--memory", options->memory, "The kind of memory"), {"host", "gpu"})
      ->capture_default_str();
  CLI::Option* is_private =
      command
          .add_option("--nodes", options->private_nodes,
                      "Simulate this many nodes, each with a private daemon on loopback")
          ->type_name("K")
          ->check(CLI::Range(2, 64))
          ->excludes(nodes, "--socket");
  add_transport_option(command, options->transport)->needs(is_private);
  command.footer(
      "Start the same command, as the same user, on each node that takes part:\n"
      "  farheap ping gpu-1 gpu-2                by hand, or through pdsh or kubectl exec\n"
      "  srun -N 8 --ntasks-per-node 1 farheap ping\n"
      "  farheap ping --nodes 3                  on this machine alone");
}

void add_bench_command(CommandLine& line) {
  const auto options = std::make_shared<BenchArguments>();
  const auto action = [options, &line] { return run_bench(line.chosen(), *options); };
  CLI::App& command =
      line.add("bench", "Measure latency, bandwidth and rate by size, path and memory", action);
  options->socket.declare(command);
  command
      .add_option(
          "NODE", options->nodes,
          "Two nodes, of which the first measures and prints. If you name only one, this node is the first")
      ->type_name("NODE");
  bench::add_options(command, options->checked);
  command.footer(
      "Without NODE, it uses two private daemons on loopback. Under a launcher it uses that job's ranks.\n"
      "To measure between two nodes, start the same command on both:\n"
      "  farheap bench gpu-1 gpu-2 --plot speed.svg");
}

}  // namespace farheap::cli
