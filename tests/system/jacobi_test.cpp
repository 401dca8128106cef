// The Jacobi example, launched as a user would, against a plain solver that knows nothing of farheap.
#include <fcntl.h>

#include <bit>
#include <iomanip>
#include <sstream>

#include "tests/harness/cluster.hpp"
#include "tests/harness/programs.hpp"
#include "tests/system/plain_jacobi.hpp"

namespace farheap::testing {
namespace {

std::uint64_t mix(std::uint64_t x) {
  for (int round = 0; round < 2; ++round) x = (x ^ x >> 32U) * 0xd6e8feb86659fd93;
  return x ^ x >> 32U;
}

void solve_plainly_on_host(std::vector<float>& grid, int size, int steps) {
  std::vector<float> next = grid;
  const std::size_t width = size + 2;
  for (int step = 0; step < steps; ++step, grid.swap(next)) {
    for (std::size_t row = 1; row < width - 1; ++row) {
      for (std::size_t i = row * width + 1; i < (row + 1) * width - 1; ++i) {
        next[i] = 0.25F * ((grid[i - 1] + grid[i + 1]) + (grid[i - width] + grid[i + width]));
      }
    }
  }
}

std::string plain_checksum(int size, int steps, PlainSolver solve) {
  const std::size_t side = size;
  std::vector<float> grid((side + 2) * (side + 2));
  const auto cell = [&](std::size_t place) -> float& {
    return grid[(place / side + 1) * (side + 2) + place % side + 1];
  };
  for (std::size_t place = 0; place < side * side; ++place)
    cell(place) = static_cast<float>(mix(place + 1) % 1000);
  solve(grid, size, steps);
  std::uint64_t sum = 0;
  for (std::size_t place = 0; place < side * side; ++place)
    sum += mix(mix(place + 1) + std::bit_cast<std::uint32_t>(cell(place)));
  std::ostringstream line;
  line << "checksum " << std::hex << std::setw(16) << std::setfill('0') << sum << '\n';
  return line.str();
}

Outcome jacobi(int ranks, int nodes, int size, int steps, const std::string& memory) {
  return run_program({"farheap", "run", "-n", cat(ranks), "--nodes", cat(nodes), "--",
                      cli::sibling_program("farheap-jacobi"), "--size", cat(size), "--iters", cat(steps),
                      "--memory", memory});
}

void expect_plain_results(const std::string& memory, PlainSolver solve) {
  struct Case {
    int ranks, nodes, size, steps;
  };
  for (const Case shape : {Case{1, 1, 301, 40}, Case{4, 1, 301, 40}, Case{4, 2, 301, 40}, Case{3, 3, 3, 7},
                           Case{2, 2, 1100, 5}}) {
    SCOPED_TRACE(cat(shape.ranks, " ranks on ", shape.nodes, " nodes, size ", shape.size));
    const Outcome outcome = jacobi(shape.ranks, shape.nodes, shape.size, shape.steps, memory);
    ASSERT_EQ(outcome.code, 0) << outcome.err;
    const std::string last_line = outcome.out.substr(outcome.out.rfind("checksum"));
    cli::Process plain(
        checked([&] { EXPECT_EQ(last_line, plain_checksum(shape.size, shape.steps, solve)); }));
    expect_success(plain);
  }
}

TEST(Jacobi, OnHostMemoryMatchesAPlainSolverBitForBit) {
  expect_plain_results("host", solve_plainly_on_host);
}

KERNEL_TEST(Jacobi, OnGpuMemoryMatchesAPlainSingleGpuSolverBitForBit) {
#ifdef FARHEAP_KERNELS
  expect_plain_results("gpu", solve_plainly_on_gpu);
#else
  GTEST_SKIP() << "built without the CUDA Toolkit";
#endif
}

/// Returns false if the solver was too quick for both restarts to come while it ran.
bool solve_through_restarts(const std::string& memory, int steps) {
  constexpr int kSize = 128;
  Cluster cluster(2, {"--restart-grace=60s"});
  const Scratch scratch;
  const Descriptor output(open(scratch.write("output", "").c_str(), O_WRONLY | O_CLOEXEC));
  std::deque<cli::Process> ranks;
  for (int rank = 0; rank < 2; ++rank) {
    ranks.emplace_back(cli::Launch{{cli::sibling_program("farheap-jacobi"), "--size", cat(kSize), "--iters",
                                    cat(steps), "--memory", memory},
                                   {{"FARHEAP_SOCKET", cluster.socket(rank)},
                                    {"FARHEAP_JOB", "heat"},
                                    {"FARHEAP_RANK", cat(rank)},
                                    {"FARHEAP_RANKS", "2"}},
                                   {{STDOUT_FILENO, output.get()}}});
  }
  const auto has_printed = [&](const std::string& words) {
    return read_file(scratch.path("output")).find(words) != std::string::npos;
  };
  bool was_running = true;
  for (const int node : {0, 1}) {
    EXPECT_TRUE(eventually([&] { return has_printed(cat("iteration ", (node + 1) * steps / 10, " of")); }));
    cluster.end_daemon(node);
    was_running &= !has_printed("checksum");
    cluster.revive(node);
  }
  expect_success(ranks);
  cli::Process plain(
      checked([&] { EXPECT_TRUE(has_printed(plain_checksum(kSize, steps, solve_plainly_on_host))); }));
  expect_success(plain);
  return was_running;
}

void expect_plain_result_through_restarts(const std::string& memory) {
  EXPECT_TRUE(solve_through_restarts(memory, 4000) || solve_through_restarts(memory, 40'000))
      << "it had finished before the restart";
}

TEST(Jacobi, OnHostMemoryOutlastsARestartOfEachDaemon) { expect_plain_result_through_restarts("host"); }

KERNEL_TEST(Jacobi, OnGpuMemoryOutlastsARestartOfEachDaemon) { expect_plain_result_through_restarts("gpu"); }

TEST(Jacobi, ReportsItsMemoryItsPathsAndItsProgress) {
  const Outcome outcome = jacobi(4, 2, 64, 20, "auto");
  EXPECT_EQ(outcome.err, "");
  expect_words(outcome.out, {" memory", "rank 1 on node-0, direct path to rank 0, proxied path to rank 2\n",
                             "iteration 2 of 20", "iteration 20 of 20"});
}

TEST(Jacobi, RefusesWhatItCannotSolve) {
  expect_words(jacobi(4, 1, 3, 1, "host").err, {"--size must be at least the number of ranks"});
  expect_words(jacobi(1, 1, 8, -1, "host").err, {"--iters takes a whole number"});
  expect_words(run_program({"farheap-jacobi"}, {{"FARHEAP_RANK", ""}}).err,
               {"FARHEAP_RANK is not set", "farheap run"});
}

}  // namespace
}  // namespace farheap::testing
