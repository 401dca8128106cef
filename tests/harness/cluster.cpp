#include "tests/harness/cluster.hpp"

#include <algorithm>
#include <csignal>
#include <thread>

#include "tests/harness/gpus.hpp"
#include "tests/harness/programs.hpp"

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/lsan_interface.h>
#endif

namespace farheap::testing {
namespace {

std::vector<std::string> command_for(const std::string& daemon, std::vector<std::string> flags) {
  flags.insert(flags.begin(), cli::sibling_program(daemon));
  return flags;
}

}  // namespace

Cluster::Cluster(int nodes, const std::vector<std::string>& flags, const std::string& daemon,
                 const Adapt& adapt)
    : Cluster(std::deque<ReservedPort>(nodes > 1 ? nodes : 0), nodes, command_for(daemon, flags), adapt) {}

Cluster::Cluster(std::deque<ReservedPort>&& ports, int nodes, const std::vector<std::string>& command,
                 const Adapt& adapt)
    : PrivateCluster(nodes, command,
                     [&](int node, cli::Launch& launch) {
                       if (nodes > 1) launch.variables["FARHEAP_LISTEN"] = ports.at(node).address();
                       if (adapt) adapt(node, launch);
                     }),
      ports_(std::move(ports)) {}

Cluster::~Cluster() {
  const std::vector<std::string> failures = stop();
  EXPECT_EQ(failures.size(), killed_.size()) << ::testing::PrintToString(failures);
}

void Cluster::kill_daemon(int node) {
  daemon(node).signal(SIGKILL);
  killed_.insert(node);
}

void Cluster::end_daemon(int node, int signal) {
  if (signal == SIGKILL) {
    kill_daemon(node);
    EXPECT_TRUE(daemon(node).wait(kTestTimeout));
  } else {
    daemon(node).signal(signal);
    expect_success(daemon(node));
  }
}

void Cluster::revive(int node, const Adapt& adapt) {
  killed_.erase(node);
  PrivateCluster::revive(node, adapt);
}

void Cluster::restart_daemon(int node, int signal) {
  end_daemon(node, signal);
  revive(node);
}

Options Cluster::options(int rank, int ranks) const {
  return {.socket = socket(node_of(rank, ranks)), .name = "test", .rank = rank, .size = ranks};
}

std::deque<cli::Process> Cluster::start(int ranks, const std::function<void(const Options&)>& body) const {
  std::deque<cli::Process> processes;
  for (int rank = 0; rank < ranks; ++rank) {
    processes.emplace_back(checked([&] {
      SCOPED_TRACE(cat("rank ", rank));
      put_gpu_of_rank_first(rank);
      body(options(rank, ranks));
    }));
  }
  return processes;
}

void Cluster::run(int ranks, const std::function<void(Job&)>& body) const {
  std::deque<cli::Process> processes;
  for (int rank = 0; rank < ranks; ++rank) {
    processes.emplace_back(checked([&] {
      put_gpu_of_rank_first(rank);
      run_rank(options(rank, ranks), body);
    }));
  }
  expect_success(processes);
}

void run_rank(const Options& options, const std::function<void(Job&)>& body) {
  SCOPED_TRACE(cat("rank ", options.rank));
  Job job = join(options);
  body(job);
  if (::testing::Test::HasFailure()) job.abandon("an assertion failed");
  job.leave();
}

std::function<int()> checked(std::function<void()> body) {
  return [body = std::move(body)] {
    try {
      body();
    } catch (const std::exception& error) {
      ADD_FAILURE() << "unexpected exception: " << error.what();
    }
#ifdef __SANITIZE_ADDRESS__
    if (__lsan_do_recoverable_leak_check() != 0) return 1;
#endif
    return ::testing::Test::HasFailure() ? 1 : 0;
  };
}

void expect_success(cli::Process& process) {
  const auto exit = process.wait(::testing::Test::HasFailure() ? 5s : kTestTimeout);
  if (!exit || exit->code != 0) ADD_FAILURE() << "a process " << (exit ? exit->describe() : "hangs");
}

void expect_success(std::deque<cli::Process>& processes) {
  for (cli::Process& process : processes) expect_success(process);
}

bool eventually(const std::function<bool()>& condition, Duration period) {
  for (const auto start = Clock::now(); Clock::now() - start < kTestTimeout;
       std::this_thread::sleep_for(period)) {
    if (condition()) return true;
  }
  return false;
}

void freeze(pid_t process) {
  kill(process, SIGSTOP);
  EXPECT_TRUE(eventually([&] {
    const std::filesystem::directory_iterator threads(cat("/proc/", process, "/task"));
    return std::all_of(begin(threads), end(threads), [](const std::filesystem::path& thread) {
      return read_file(thread / "status").find("T (stopped)") != std::string::npos;
    });
  }));
}

void expect_words(const std::string& text, const std::vector<std::string>& words) {
  for (const std::string& word : words) {
    if (text.find(word) == std::string::npos) ADD_FAILURE() << "\"" << word << "\" is not in: " << text;
  }
}

void expect_error(farheap_status status, const std::vector<std::string>& words,
                  const std::function<void()>& action) {
  try {
    action();
    ADD_FAILURE() << "there was no error, and " << ::testing::PrintToString(words) << " was expected";
  } catch (const Error& error) {
    EXPECT_EQ(error.status(), status) << error.what();
    expect_words(error.what(), words);
  }
}

}  // namespace farheap::testing
