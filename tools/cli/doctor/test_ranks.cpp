#include "tools/cli/doctor/test_ranks.hpp"

#include <sys/mman.h>

#include <fstream>
#include <iostream>
#include <iterator>
#include <list>
#include <sstream>

#include "common/cuda/gpu.hpp"
#include "common/random.hpp"

namespace farheap::cli {
namespace {

/// Opening a GPU for the first time can take many seconds.
constexpr Duration kTimeForEachRank = std::chrono::seconds(45);

/// A child process whose last line is what `body` returns, or its error.
struct Reporter {
  explicit Reporter(const std::function<std::string()>& body)
      : process([&] {
          if (dup2(output.descriptor(), STDERR_FILENO) < 0) return 1;
          try {
            std::cerr << body() + '\n';
            return 0;
          } catch (const std::exception& error) {
            std::cerr << cat(printable(error.what()), '\n');
            return 1;
          }
        }) {}

  CapturedOutput output;
  Process process;
};

std::string run_test_rank(const Options& options, std::optional<int> ordinal,
                          const std::function<std::string(const Job&)>& body) {
  std::optional<cuda::Gpu> gpu;
  std::optional<cuda::Current> current;
  if (ordinal) {
    cuda::check(cuda::driver().init(0), "initialise CUDA");
    current.emplace(gpu.emplace(*ordinal));
  }
  Job job = join(options);
  std::string line = body(job);
  job.leave();
  return line;
}

}  // namespace

CapturedOutput::CapturedOutput()
    : file_(Descriptor::checked(memfd_create("transcript", MFD_CLOEXEC), "make a file in memory")) {}

std::string CapturedOutput::last_line() const {
  constexpr std::string_view kDaemonPrefix = "farheapd: ";
  std::ifstream lines(cat("/proc/self/fd/", file_.get()));
  std::string last;
  for (std::string line; std::getline(lines, line);) last = line;
  return last.starts_with(kDaemonPrefix) ? last.substr(kDaemonPrefix.size()) : last;
}

void CapturedOutput::fail(const std::string& otherwise) const {
  const std::string words = last_line();
  throw Failure(Code::unavailable, words.empty() ? otherwise : words);
}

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

/// A child asks, because a process that has started CUDA cannot fork ranks that use it.
std::vector<std::string> list_usable_gpus() {
  if (cuda::find_driver() == nullptr) return {};
  Reporter child([] {
    std::string line;
    for (const std::string& address : cuda::Gpu::all_bus_ids())
      line += (address.empty() ? "?" : address) + ' ';
    return line;
  });
  const std::optional<Exit> exit = child.process.wait(kTimeForEachRank);
  std::istringstream addresses(exit && exit->code == 0 ? child.output.last_line() : "");
  return {std::istream_iterator<std::string>(addresses), {}};
}

std::string run_test_ranks(const std::string& job_name, const std::vector<RankPlace>& places,
                           const std::function<std::string(const Job&)>& body) {
  const auto size = static_cast<int>(places.size());
  std::list<Reporter> ranks;
  for (int rank = 0; rank < size; ++rank) {
    const Options options{.socket = places[rank].socket, .name = job_name, .rank = rank, .size = size};
    ranks.emplace_back([&] { return run_test_rank(options, places[rank].gpu, body); });
  }
  const Duration limit = size * kTimeForEachRank;
  for (const Clock::time_point start = Clock::now(); Clock::now() - start < limit;) {
    int finished = 0;
    for (Reporter& rank : ranks) {
      const std::optional<Exit> exit = rank.process.wait(std::chrono::milliseconds(5));
      if (exit && exit->code != 0) rank.output.fail("a rank " + exit->describe());
      if (exit) ++finished;
    }
    if (finished == size) return ranks.front().output.last_line();
  }
  throw Failure(Code::timed_out, size, " ranks did not finish within ", format_duration(limit));
}

std::string make_job_name() { return "doctor-" + hex(random_id()).substr(2, 8); }

}  // namespace farheap::cli
