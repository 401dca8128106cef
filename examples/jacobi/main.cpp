// Heat spreading through a square plate, by Jacobi's method, over any number of ranks.
//
//   farheap run -n 4 --nodes 2 -- farheap-jacobi --size 1024 --iters 500
#include <algorithm>
#include <chrono>
#include <cinttypes>
#include <cstdio>
#include <cstring>
#include <numeric>
#include <string>
#include <string_view>
#include <vector>

#include "command_line.hpp"
#include "memory_choice.hpp"
#include "mix.hpp"
#include "strip.hpp"

namespace {

constexpr const char* kUsage = "usage: farheap-jacobi [--size N] [--iters K] [--memory auto|host|gpu]";

struct Arguments {
  int size = 1024;
  int iters = 500;
  std::string_view memory = "auto";
};

Arguments parse(const std::vector<Flag>& flags) {
  Arguments arguments;
  for (const Flag& flag : flags) {
    if (flag.name == "--size") {
      arguments.size = flag.number(1, 1 << 20);
    } else if (flag.name == "--iters") {
      arguments.iters = flag.number(0, 1 << 30);
    } else if (flag.chooses_memory()) {
      arguments.memory = flag.value;
    } else {
      throw std::invalid_argument(kUsage);
    }
  }
  return arguments;
}

/// The starting temperatures differ from cell to cell, so a lost or late halo row changes the result at once.
void set_initial_heat(const farheap::Job& job, const Solver& solver) {
  const Strip& strip = solver.strip;
  std::vector<float> cells(strip.at(strip.rows() + 2));
  for (int row = 0; row < strip.rows() + 2; ++row) {
    const int global_row = strip.first_row_of(strip.rank) + row - 1;
    if (global_row < 0 || global_row == strip.size) continue;
    for (int column = 0; column < strip.size; ++column) {
      cells[strip.at(row) + column] = static_cast<float>(mix(strip.at(global_row) + column + 1) % 1000);
    }
  }
  job.put(solver.grid(0), cells.data(), cells.size(), job.rank());
  job.barrier();
}

/// Sums a hash of each cell's position and bits, so the result does not depend on how the rows are divided
/// among the ranks. Only rank 0 gets the total.
std::uint64_t checksum(farheap::Job& job, const Strip& strip, const float* grid) {
  std::vector<float> cells(strip.at(strip.rows()));
  job.get(cells.data(), grid + strip.at(1), cells.size(), job.rank());
  std::uint64_t part = 0;
  std::uint64_t place = strip.at(strip.first_row_of(strip.rank));
  for (const float cell : cells) {
    std::uint32_t bits = 0;
    std::memcpy(&bits, &cell, sizeof bits);
    part += mix(mix(++place) + bits);
  }
  const auto parts = job.allocate<std::uint64_t>(job.size(), farheap::Memory::host);
  job.put(&parts[job.rank()], &part, 1, 0);
  job.barrier();
  return std::accumulate(parts.begin(), parts.end(), std::uint64_t{0});
}

void report_paths(const farheap::Job& job) {
  std::string line = "rank " + std::to_string(job.rank()) + " on " + job.node_of(job.rank());
  for (const int neighbour : {job.rank() - 1, job.rank() + 1}) {
    if (neighbour < 0 || neighbour == job.size()) continue;
    line += job.path_to(neighbour) == farheap::Path::direct ? ", direct" : ", proxied";
    line += " path to rank " + std::to_string(neighbour);
  }
  for (int turn = 0; turn < job.size(); ++turn) {
    if (turn == job.rank()) std::puts(line.c_str());
    job.barrier();
  }
}

void run(const std::vector<Flag>& flags) {
  const Arguments arguments = parse(flags);
  farheap::Job job = farheap::join();
  if (arguments.size < job.size()) throw std::invalid_argument("--size must be at least the number of ranks");
  const MemoryChoice choice = choose_memory(job, arguments.memory);
  const auto solve = choice.on_gpu() ? EXAMPLE_IF_BUILT(solve_on_gpu) : solve_on_host;
  const bool speaks = job.rank() == 0;
  if (speaks)
    std::printf("jacobi: %d x %d cells, %d ranks, %s\n", arguments.size, arguments.size, job.size(),
                choice.description.c_str());
  report_paths(job);

  const Strip strip{arguments.size, job.size(), job.rank()};
  const auto grids = job.allocate<float>(2 * strip.cells(), choice.memory);
  const auto halos = job.counter(choice.memory, 2);
  const Solver solver{strip, grids.data(), halos};
  set_initial_heat(job, solver);

  const auto start = std::chrono::steady_clock::now();
  const auto steps = static_cast<std::uint64_t>(arguments.iters);
  const std::uint64_t stride = std::clamp<std::uint64_t>((steps + 9) / 10, 1, 10000);
  for (std::uint64_t done = 0; done < steps;) {
    const std::uint64_t end = std::min(done + stride, steps);
    solve(job, solver, std::exchange(done, end), end);
    const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
    if (speaks) std::printf("iteration %" PRIu64 " of %" PRIu64 ", %.2f s\n", done, steps, elapsed.count());
  }

  const std::uint64_t sum = checksum(job, strip, solver.grid(steps));
  job.leave();
  if (speaks) std::printf("checksum %016" PRIx64 "\n", sum);
}

}  // namespace

int main(int argc, char** argv) { return run_example({"farheap-jacobi", kUsage, run}, argc, argv); }
