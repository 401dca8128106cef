#include "tools/cli/doctor/live_checks.hpp"

#include <sys/mman.h>

#include <fstream>
#include <iostream>
#include <list>

#include "common/cuda/driver.hpp"
#include "common/environment.hpp"
#include "common/random.hpp"
#include "tools/cli/commands/pair_transfers.hpp"
#include "tools/cli/doctor/daemon_checks.hpp"
#include "tools/launch/private_cluster.hpp"
#include "tools/terminal/figures.hpp"

namespace farheap::cli {
namespace {

/// Opening a GPU for the first time can take many seconds.
constexpr Duration kTransferTimeout = std::chrono::seconds(90);

/// A file in memory that collects the output of child processes.
class CapturedOutput {
 public:
  int descriptor() const { return file_.get(); }

  /// Returns the last line, without the prefix that the daemon puts on its errors.
  std::string last_line() const {
    constexpr std::string_view kDaemonPrefix = "farheapd: ";
    std::ifstream lines(cat("/proc/self/fd/", file_.get()));
    std::string last;
    for (std::string line; std::getline(lines, line);) last = line;
    return last.starts_with(kDaemonPrefix) ? last.substr(kDaemonPrefix.size()) : last;
  }

  /// Throws a failure whose message is the last line, or `otherwise` if there was no output.
  [[noreturn]] void fail(const std::string& otherwise) const {
    const std::string words = last_line();
    throw Failure(Code::unavailable, words.empty() ? otherwise : words);
  }

 private:
  Descriptor file_ = Descriptor::checked(memfd_create("transcript", MFD_CLOEXEC), "make a file in memory");
};

/// If a daemon does not start, this throws with that daemon's error message.
std::unique_ptr<PrivateCluster> start_daemons(int nodes, std::vector<std::string> flags) {
  const CapturedOutput output;
  flags.insert(flags.begin(), sibling_program("farheapd"));
  try {
    return std::make_unique<PrivateCluster>(nodes, flags, [&](int /*node*/, Launch& launch) {
      launch.descriptors[STDOUT_FILENO] = launch.descriptors[STDERR_FILENO] = output.descriptor();
    });
  } catch (const Failure& failure) {
    output.fail(failure.what());
  }
}

/// Runs in a rank's process. The last line that it prints has the speed or the error.
int run_test_rank(const Options& options, Memory memory) try {
  Job job = join(options);
  const PairResults by_pair = measure_pairs(job, {.bytes = kMiB, .count = 3, .memory = memory}, false);
  job.leave();
  if (const std::uint64_t wrong = by_pair[0][1].wrong_bytes + by_pair[1][0].wrong_bytes; wrong > 0)
    throw Failure(Code::internal, counted(wrong, "byte"),
                  " arrived wrong; run no job here until you know why");
  std::cerr << cat(format_bandwidth(by_pair[0][1].bytes_per_second), ", ",
                   format_latency(by_pair[0][1].latency_seconds), '\n');
  return 0;
} catch (const std::exception& error) {
  std::cerr << cat(printable(error.what()), '\n');
  return 1;
}

struct TestRank {
  TestRank(const Options& options, Memory memory)
      : process([&] {
          return dup2(output.descriptor(), STDERR_FILENO) < 0 ? 1 : run_test_rank(options, memory);
        }) {}

  CapturedOutput output;
  Process process;
};

/// Runs one rank on each daemon, and returns their bandwidth and latency as text.
std::string transfer_between(const std::array<std::string, 2>& sockets, Memory memory) {
  const std::string name = "doctor-" + hex(random_id()).substr(2, 8);
  std::list<TestRank> ranks;
  for (const int rank : {0, 1})
    ranks.emplace_back(Options{.socket = sockets.at(rank), .name = name, .rank = rank, .size = 2}, memory);

  for (const Clock::time_point start = Clock::now(); Clock::now() - start < kTransferTimeout;) {
    std::size_t finished = 0;
    for (TestRank& rank : ranks) {
      const std::optional<Exit> exit = rank.process.wait(std::chrono::milliseconds(5));
      if (exit && exit->code != 0) rank.output.fail("a rank " + exit->describe());
      if (exit) ++finished;
    }
    if (finished == ranks.size()) return ranks.front().output.last_line();
  }
  throw Failure(Code::timed_out, "two ranks did not finish within ", format_duration(kTransferTimeout));
}

Findings try_memories(const std::string& socket, const std::string& whose) {
  const bool has_gpu = cuda::find_driver() != nullptr && access("/dev/nvidiactl", F_OK) == 0 &&
                       (std::getenv("CUDA_VISIBLE_DEVICES") == nullptr || variable("CUDA_VISIBLE_DEVICES"));
  Findings findings;
  for (const Memory memory : {Memory::host, Memory::gpu}) {
    if (memory == Memory::gpu && !has_gpu) break;
    const std::string kind = memory == Memory::gpu ? "GPU memory" : "host memory";
    try {
      findings.push_back({"transfer", Verdict::ok,
                          cat("two ranks of ", whose, " moved ", kind,
                              " intact: ", transfer_between({socket, socket}, memory))});
    } catch (const Failure& failure) {
      findings.push_back(
          finding_from("transfer", Verdict::failed, cat("with ", kind, ", ", failure.what()),
                       "fix the faults listed above. If there are none, see the daemon's log"));
    }
  }
  return findings;
}

Finding try_settings(const std::string& file) {
  const CapturedOutput output;
  Process check(Launch{.command = {sibling_program("farheapd"), "--check"},
                       .descriptors = {{STDERR_FILENO, output.descriptor()}}});
  if (check.wait_for_end().code == 0) return {"settings", Verdict::ok, "farheapd accepts " + quote(file)};
  return finding_from("settings", Verdict::failed, output.last_line(), "correct it; see `farheapd --help`");
}

Finding try_transport(const std::string& library) try {
  const auto cluster = start_daemons(2, {"--transport=" + library});
  const std::string name = fetch_status(cluster->socket(0)).daemon.transport();
  return {"providers", Verdict::ok,
          cat(name, " moved data intact between two daemons on loopback: ",
              transfer_between({cluster->socket(0), cluster->socket(1)}, Memory::host))};
} catch (const Failure& failure) {
  return finding_from("providers", Verdict::warning, cat("with ", library, ", ", failure.what()),
                      cat("install it, or name a build of it in the setting ", library, "_library"));
}

/// Whether a daemon with these flags can start.
bool can_start_daemon(const std::vector<std::string>& flags) try {
  start_daemons(1, flags);
  return true;
} catch (const Failure&) {
  return false;
}

}  // namespace

Findings try_daemon(const std::string& socket) { return try_memories(socket, "the daemon"); }

Findings try_private_daemon() {
  Findings findings;
  if (const auto file = variable("FARHEAP_CONFIG")) findings.push_back(try_settings(*file));
  try {
    std::ranges::move(try_memories(start_daemons(1, {})->socket(0), "a private daemon"),
                      std::back_inserter(findings));
  } catch (const Failure& failure) {
    findings.push_back(
        finding_from("transfer", Verdict::failed, cat("no daemon can start: ", failure.what()),
                     "correct that, or install farheapd in the same directory as this command"));
  }
  return findings;
}

Findings try_transports() { return {try_transport("libfabric"), try_transport("ucx")}; }

/// A daemon that listens also needs a network library. So the certificates are at fault only if the same
/// daemon starts without them.
Findings try_certificates(const std::string& directory) {
  for (const char* library : {"libfabric", "ucx"}) {
    const std::string listen = "--listen=127.0.0.1:0";
    const std::string transport = cat("--transport=", library);
    try {
      const auto cluster = start_daemons(1, {listen, transport, "--tls-dir=" + directory});
      return check_certificate({.status = fetch_status(cluster->socket(0))});
    } catch (const Failure& failure) {
      if (!can_start_daemon({listen, transport})) continue;
      return {
          finding_from("certificates", Verdict::failed, failure.what(),
                       "name a directory with ca.crt, tls.crt and tls.key, as `farheap certs` makes them")};
    }
  }
  return {{"certificates", Verdict::skipped, "no daemon that listens can start here to try them"}};
}

}  // namespace farheap::cli
