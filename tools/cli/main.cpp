// The `farheap` command: declares the commands and their options, from which help and completion follow.
#include <iostream>

#include "common/environment.hpp"
#include "proto/limits.hpp"
#include "tools/bench/options.hpp"
#include "tools/cli/commands/certs.hpp"
#include "tools/cli/commands/explain.hpp"
#include "tools/cli/commands/jobs.hpp"
#include "tools/cli/commands/multi_node_join.hpp"
#include "tools/cli/commands/ping.hpp"
#include "tools/cli/commands/regions_command.hpp"
#include "tools/cli/commands/run.hpp"
#include "tools/cli/commands/status.hpp"
#include "tools/cli/commands/top.hpp"
#include "tools/cli/commands/topo.hpp"
#include "tools/cli/completion.hpp"
#include "tools/cli/doctor/doctor.hpp"
#include "tools/launch/process.hpp"
#include "tools/terminal/exit_codes.hpp"
#include "tools/terminal/help.hpp"

namespace farheap::cli {
namespace {

using Words = std::vector<std::string>;

constexpr const char* kStarting = "Start";
constexpr const char* kLooking = "Look";
constexpr const char* kTesting = "Test";
constexpr const char* kSettingUp = "Set up";

/// Of several own daemons it takes the youngest that has a job, or else the youngest, and names the others.
std::string choose_daemon(const Words& sockets) {
  const auto has_jobs = [](const std::string& socket) {
    try {
      return !fetch_status(socket).jobs.empty();
    } catch (const Failure&) {
      return false;  // it has just left
    }
  };
  const auto busy = sockets.size() > 1 ? std::ranges::find_if(sockets, has_jobs) : sockets.end();
  const std::string& shown = busy != sockets.end() ? *busy : sockets.front();
  for (const std::string& other : sockets) {
    if (other != shown) std::cerr << "farheap: another daemon of yours is at --socket " << other << '\n';
  }
  return shown;
}

Explanation first_explanation(const Words& sockets, const std::string& job) {
  for (std::size_t next = 0;;) {
    try {
      return fetch_explanation(sockets[next], job);
    } catch (const Failure&) {
      if (++next == sockets.size()) throw;
    }
  }
}

/// For completion, which must not keep a shell waiting.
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

/// Those of the options `names` that were given, as words that would give them again.
Words given(const CLI::App& command, const Words& names) {
  Words words;
  for (const std::string& name : names) {
    const CLI::Option& option = *command.get_option(name);
    if (option.count() > 0)
      words.push_back(
          option.get_items_expected_max() > 0 ? cat(name, '=', CLI::detail::join(option.results())) : name);
  }
  return words;
}

Words operator+(Words words, const Words& more) {
  words.insert(words.end(), more.begin(), more.end());
  return words;
}

int print(const std::string& text) {
  std::cout << text;
  return kSucceeded;
}

/// Returns the exit code of `action`, or says what it has thrown.
int report_failure_of(const std::function<int()>& action) {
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

class CommandLine {
 public:
  CommandLine() {
    app_.formatter(std::make_shared<HelpFormatter>());
    app_.get_formatter()->label("SUBCOMMAND", "COMMAND");
    app_.get_formatter()->label("Positionals", "Arguments");
    app_.set_help_flag("-h,--help", "Print this help");
    app_.set_version_flag("--version", "farheap " FARHEAP_RELEASE, "Print the release");
    app_.require_subcommand(1);
    add_run();
    add_views();
    add_regions();
    add_top();
    add_topo();
    add_doctor();
    add_ping();
    add_bench();
    add_certs();
    add_completion();
    app_.footer(
        "`farheap COMMAND --help` lists a command's options.\n"
        "Exit codes: 0 success, 1 a failure or a fault found, 2 a wrong argument, 3 no daemon answers.");
  }

  int execute(int argc, char** argv) {
    // Whatever follows "--" is not ours, and no parser may touch it. For `regions` it only ends the options.
    char** const end = argv + argc;
    const bool takes_names = argc > 1 && argv[1] == std::string_view("regions");
    char** const dashes = takes_names ? end : std::find(argv, end, std::string_view("--"));
    if (dashes != end) after_dashes_.emplace(dashes + 1, end);
    if (argc == 1) {
      std::cerr << app_.help();
      return kMisused;
    }
    if (argv[1][0] != '-' && !actions_.contains(argv[1]))
      throw Failure(Code::invalid_argument, "there is no command ", quote(argv[1]), "; see `farheap --help`");
    try {
      app_.parse(static_cast<int>(dashes - argv), argv);
    } catch (const CLI::ParseError& error) {
      if (error.get_exit_code() == 0) return app_.exit(error);
      throw Failure(Code::invalid_argument, printable(error.what()), "; see `farheap ",
                    argv[1][0] != '-' ? cat(argv[1], ' ') : "", "--help`");
    }
    const std::string command = app_.get_subcommands().front()->get_name();
    if (after_dashes_ && command != "run" && command != "completion")
      throw Failure(Code::invalid_argument, command, " takes nothing after --; see `farheap ", command,
                    " --help`");
    return actions_.at(command)();
  }

 private:
  using Action = std::function<int()>;

  CLI::App& add_command(const char* group, const char* name, const char* description, Action action) {
    actions_[name] = std::move(action);
    return *app_.add_subcommand(name, description)->group(group);
  }
  /// One that takes --socket and --json.
  CLI::App& add_diagnostic(const char* group, const char* name, const char* description, Action action) {
    CLI::App& command = add_command(group, name, description, std::move(action));
    add_socket(command);
    add_json(command);
    return command;
  }
  void add_socket(CLI::App& command) {
    command
        .add_option("--socket", socket_, "The daemon's socket. Default: $FARHEAP_SOCKET, or one that runs")
        ->type_name("PATH");
  }
  void add_json(CLI::App& command) { command.add_flag("--json", json_, "Print JSON"); }
  CLI::Option* add_transport(CLI::App& command) {
    return command.add_option("--transport", run_.transport, "The transport of the private daemons")
        ->type_name("auto|ucx|libfabric");
  }

  Words sockets() const { return socket_.empty() ? find_daemons() : Words{socket_}; }
  std::string daemon() const { return choose_daemon(sockets()); }
  bool is_daemon_named() const { return !socket_.empty() || variable("FARHEAP_SOCKET"); }

  void add_run() {
    CLI::App& command = add_command(kStarting, "run", "Start the ranks of a job on this machine",
                                    [this] { return run_program(); });
    command.add_option("-n,--ranks", run_.ranks, "How many ranks. Required")
        ->type_name("N")
        ->required()
        ->check(CLI::Range(1, int{kMaxRanks}));
    command
        .add_option("--nodes", run_.nodes,
                    "Spread the ranks in blocks over this many private daemons on loopback. Default: use the "
                    "running daemon, or else one private one")
        ->type_name("K")
        ->check(CLI::Range(1, 64));
    add_transport(command);
    command.add_option("--name", run_.name, "The job's name. Default: the program's, made unique")
        ->type_name("NAME");
    command.add_flag("--explain", run_.explains, "Print `farheap explain` of the job when it has ended");
    command.prefix_command()->footer("Example: farheap run -n 4 --nodes 2 -- ./solver --steps 100");
  }

  int run_program() {
    run_.command = app_.get_subcommand("run")->remaining();
    if (after_dashes_ && !run_.command.empty()) run_.command.emplace_back("--");
    run_.command = run_.command + after_dashes_.value_or(Words());
    if (!run_.command.empty() && !run_.command.front().starts_with('-')) return run(run_);
    throw Failure(
        Code::invalid_argument,
        run_.command.empty() ? "no program is named" : cat("run has no option ", quote(run_.command.front())),
        "; write farheap run -n N [--nodes K] -- PROGRAM...");
  }

  void add_views() {
    add_diagnostic(kLooking, "status", "Show a daemon, its cluster and your jobs on it", [this] {
      return print((json_ ? status_as_json : status_as_text)(fetch_status(daemon())));
    });
    add_diagnostic(kLooking, "jobs", "List your jobs, and who waits for whom in a stalled one",
                   [this] { return print(show_jobs(daemon(), json_)); });
    const auto explain = [this] {
      return print((json_ ? explanation_as_json : explanation_as_text)(first_explanation(sockets(), job_)));
    };
    add_diagnostic(kLooking, "explain", "Show where a job's ranks are, their paths, and what they have moved",
                   explain)
        .add_option("JOB", job_, "The name of a job that runs, or has ended lately")
        ->type_name("JOB")
        ->required();
  }

  void add_regions() {
    const auto act = [this] {
      regions_.socket = socket_;
      return print(
          run_regions(*app_.get_subcommand("regions"), regions_, json_, [this] { return daemon(); }));
    };
    declare_regions(add_diagnostic(kLooking, "regions", "List, load, save and remove named regions", act),
                    regions_);
  }

  void add_top() {
    CLI::App& command = add_command(kLooking, "top", "Watch the traffic of jobs, NICs and peers", [this] {
      show_top(daemon(), parse_duration(interval_));
      return kSucceeded;
    });
    add_socket(command);
    const auto check = [](const std::string& value) {
      if (parse_duration(value) < std::chrono::milliseconds(50))
        throw Failure(Code::invalid_argument, quote(value), " is less than 50ms");
    };
    command.add_option("--interval", interval_, "The time between updates")
        ->type_name("TIME")
        ->capture_default_str()
        ->check(accepted_by(check));
    command.footer("The key q quits. Into a pipe or a file, it prints one update and ends.");
  }

  void add_topo() {
    CLI::App& command = add_diagnostic(
        kLooking, "topo", "Show GPUs, NICs and NUMA nodes, and which GPU uses which NIC", [this] {
          topo_.socket = sockets().front();
          topo_.needs_daemon = is_daemon_named();
          return print(show_topology(topo_, json_));
        });
    command.add_option("FILE", topo_.xml_file, "Show the machine that `lstopo FILE.xml` saved")
        ->type_name("FILE");
    command.add_option("--xml", topo_.xml_file, "The same")->type_name("FILE")->excludes("FILE");
    command
        .add_option("--interface", topo_.interface, "Try out the daemon's setting interface, like eth0,eth1")
        ->type_name("NICS");
    command.add_option("--gpu-nics", topo_.gpu_nics, "Try out its setting gpu_nics, like 0=mlx5_0,1=mlx5_1")
        ->type_name("PAIRS");
  }

  void add_doctor() {
    add_diagnostic(kTesting, "doctor", "Check this machine and its daemon, and say how to fix each fault",
                   [this] {
                     return doctor({daemon(), is_daemon_named(), tls_dir_}, json_);
                   })
        .add_option("--tls-dir", tls_dir_, "Check these certificates, in place of the daemon's")
        ->type_name("DIR");
  }

  void add_ping() {
    CLI::App& command =
        add_diagnostic(kTesting, "ping", "Move checked data between nodes, and show latency and bandwidth",
                       [this] { return run_ping(); });
    const auto check = [](const std::string& value) {
      if (parse_size(value) == 0 || parse_size(value) > kGiB)
        throw Failure(Code::invalid_argument, quote(value), " is not from 1 byte to 1 GiB");
    };
    CLI::Option* nodes =
        command.add_option("NODE", nodes_, "The nodes that take part. Default: all of the cluster")
            ->type_name("NODE");
    command.add_option("--size", size_, "The size of each transfer")
        ->type_name("SIZE")
        ->capture_default_str()
        ->check(accepted_by(check));
    command.add_option("--count", payload_.count, "How many go each way between each two nodes")
        ->type_name("N")
        ->capture_default_str()
        ->check(CLI::Range(1, 100'000));
    one_of(command.add_option("--memory", memory_, "The kind of memory"), {"host", "gpu"})
        ->capture_default_str();
    CLI::Option* is_private =
        command.add_option("--nodes", run_.nodes, "Try it on this many private daemons on loopback")
            ->type_name("K")
            ->check(CLI::Range(2, 64))
            ->excludes(nodes, "--socket");
    add_transport(command)->needs(is_private);
    command.footer(
        "Start the same command on each node that takes part, as one user:\n"
        "  farheap ping gpu-1 gpu-2                by hand, or through pdsh or kubectl exec\n"
        "  srun -N 8 --ntasks-per-node 1 farheap ping\n"
        "  farheap ping --nodes 3                  on this machine alone");
  }

  int run_ping() {
    const CLI::App& command = *app_.get_subcommand("ping");
    const Words flags = given(command, {"--size", "--count", "--memory"});
    payload_.bytes = parse_size(size_);
    payload_.memory = memory_ == "gpu" ? Memory::gpu : Memory::host;
    if (run_.nodes > 0)
      return run_privately(run_.nodes,
                           Words{sibling_program("farheap"), "ping"} + flags + given(command, {"--json"}));
    if (nodes_.empty() && is_launched()) return as_rank([&] { return ping(payload_, json_, false); });
    return run_on_nodes({"ping", flags, nodes_}, daemon(),
                        [&] { return as_rank([&] { return ping(payload_, json_, true); }); });
  }

  void add_bench() {
    CLI::App& command =
        add_command(kTesting, "bench", "Measure latency, bandwidth and rate by size, path and memory",
                    [this] { return run_bench(); });
    add_socket(command);
    command
        .add_option("NODE", nodes_,
                    "Two nodes, of which the first measures. One stands for this node and that")
        ->type_name("NODE");
    bench::add_options(command, bench_options_);
    command.footer(
        "With no node it uses two private daemons on loopback, or under a launcher that launcher's ranks.\n"
        "Between two nodes, start the same command on both:\n"
        "  farheap bench gpu-1 gpu-2 --plot speed.svg");
  }

  int run_bench() {
    const CLI::App& command = *app_.get_subcommand("bench");
    const Words flags = given(command, {"--tests", "--memory", "--path", "--sizes", "--time"});
    const Words program =
        Words{sibling_program("farheap-bench")} + flags + given(command, {"--json", "--plot"});
    const Action part = [&] { return as_rank([&]() -> int { exec_program({program}); }); };
    if (nodes_.size() > 2)
      throw Failure(Code::invalid_argument, "bench takes two nodes; `farheap ping` takes more");
    if (!nodes_.empty()) return run_on_nodes({"bench", flags, nodes_, true}, daemon(), part);
    if (is_launched()) return part();
    if (!socket_.empty())
      throw Failure(Code::invalid_argument, "bench uses --socket only between nodes; name two");
    // Ranks 0 and 1 share a node and rank 2 has its own, which gives rank 0 one peer on each path.
    run_.nodes = 2;
    return run_privately(3, program);
  }

  int run_privately(int ranks, const Words& program) {
    run_.ranks = ranks;
    run_.ranks_report = true;
    run_.command = program;
    return run(run_);
  }

  /// Reports a failure itself, since it may be the body of a child process.
  int as_rank(const Action& part) const {
    if (!socket_.empty()) setenv("FARHEAP_SOCKET", socket_.c_str(), 1);
    return report_failure_of(part);
  }

  void add_certs() {
    CLI::App& command =
        add_command(kSettingUp, "certs", "Make or renew the TLS certificates of a cluster's nodes",
                    [this] { return print(make_certificates(certs_, json_)); });
    command.add_option("DIR", certs_.directory, "Where the CA is, or is to be made")
        ->type_name("DIR")
        ->required();
    command.add_option("NODE", certs_.nodes, "Each NAME or NAME=HOST,HOST...; it gets DIR/NAME");
    command.add_option("--days", certs_.days, "How long the nodes' certificates hold")
        ->type_name("N")
        ->capture_default_str()
        ->check(CLI::Range(1, 36500));
    command.add_flag("--renew", certs_.renew,
                     "Give these nodes, or all, new certificates for the keys they have");
    add_json(command);
  }

  void add_completion() {
    CLI::App& command = add_command(
        kSettingUp, "completion", "Print the script that completes these commands in a shell", [this] {
          if (!after_dashes_) return print(completion_script(shell_));
          return complete(app_, *after_dashes_, look_up_names) ? kSucceeded : kFailed;
        });
    one_of(command.add_option("SHELL", shell_, "bash, zsh or fish"), {"bash", "zsh", "fish"})->required();
    command.footer(
        "Add one of these to the shell's start-up file:\n"
        "  source <(farheap completion bash)\n"
        "  source <(farheap completion zsh)      after compinit\n"
        "  farheap completion fish | source");
  }

  CLI::App app_{"Runs and inspects farheap jobs.", "farheap"};
  std::map<std::string, Action> actions_;
  std::optional<Words> after_dashes_;

  // Where the options go.
  std::string socket_;
  bool json_ = false;
  RunOptions run_;
  std::string job_;
  std::string interval_ = "1s";
  RegionOptions regions_;
  TopoOptions topo_;
  std::string tls_dir_;
  Words nodes_;
  Payload payload_;
  std::string size_ = "4MiB";
  std::string memory_ = "host";
  bench::BenchOptions bench_options_;
  CertsOptions certs_;
  std::string shell_;
};

}  // namespace
}  // namespace farheap::cli

int main(int argc, char** argv) {
  return farheap::cli::report_failure_of([&] { return farheap::cli::CommandLine().execute(argc, argv); });
}
