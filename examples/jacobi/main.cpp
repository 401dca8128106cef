// Heat spreading through a square plate, by Jacobi's method, over any number of ranks.
//
//   farheap run -n 4 --nodes 2 -- farheap-jacobi --size 1024 --iters 500
#include <algorithm>
#include <charconv>
#include <chrono>
#include <cinttypes>
#include <cstdio>
#include <cstring>
#include <numeric>
#include <string>
#include <string_view>
#include <vector>

#include "strip.hpp"

namespace {

constexpr const char* kUsage = "usage: farheap-jacobi [--size N] [--iters K] [--memory auto|host|gpu]";

struct Arguments {
  int size = 1024;
  int iters = 500;
  std::string memory = "auto";
};

int parse_number(std::string_view flag, std::string_view text, int least, int most) {
  int number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || end != text.data() + text.size() || number < least || number > most) {
    throw std::invalid_argument(std::string(flag) + " takes a whole number from " + std::to_string(least) +
                                " to " + std::to_string(most));
  }
  return number;
}

Arguments parse(const std::vector<std::string_view>& words) {
  Arguments arguments;
  for (std::size_t i = 0; i < words.size(); ++i) {
    const std::string_view word = words[i];
    const std::string_view flag = word.substr(0, word.find('='));
    std::string_view value = word.substr(std::min(flag.size() + 1, word.size()));
    if (flag == word && i + 1 < words.size()) value = words[++i];
    if (flag == "--size") {
      arguments.size = parse_number(flag, value, 1, 1 << 20);
    } else if (flag == "--iters") {
      arguments.iters = parse_number(flag, value, 0, 1 << 30);
    } else if (flag == "--memory" && (value == "auto" || value == "host" || value == "gpu")) {
      arguments.memory = value;
    } else {
      throw std::invalid_argument(kUsage);
    }
  }
  return arguments;
}

std::uint64_t mix(std::uint64_t x) {
  x = (x ^ x >> 32U) * 0xd6e8feb86659fd93;
  x = (x ^ x >> 32U) * 0xd6e8feb86659fd93;
  return x ^ x >> 32U;
}

/// Uneven everywhere, so that a halo that is lost or late changes the result at once.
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

/// A sum over cells of a hash of place and bits, so that it does not depend on how rows are shared out.
/// Only rank 0's result is the whole.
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

using Solve = decltype(&solve_on_host);

/// Returns the solver, and a word on why.
std::pair<Solve, std::string> choose_solver([[maybe_unused]] const farheap::Job& job,
                                            const std::string& memory) {
  if (memory == "host") return {solve_on_host, "host memory"};
#ifdef JACOBI_HAS_KERNELS
  if (choose_gpu(job)) return {solve_on_gpu, "GPU memory"};
  const std::string lack = "there is no GPU";
#else
  const std::string lack = "it was built without the CUDA Toolkit";
#endif
  if (memory == "gpu") throw std::runtime_error("cannot use --memory gpu, because " + lack);
  return {solve_on_host, "host memory, because " + lack};
}

void run(const Arguments& arguments) {
  farheap::Job job = farheap::join();
  if (arguments.size < job.size()) throw std::invalid_argument("--size must be at least the number of ranks");
  const auto [solve, why] = choose_solver(job, arguments.memory);
  const farheap::Memory memory = solve == solve_on_host ? farheap::Memory::host : farheap::Memory::gpu;
  const bool speaks = job.rank() == 0;
  if (speaks)
    std::printf("jacobi: %d x %d cells, %d ranks, %s\n", arguments.size, arguments.size, job.size(),
                why.c_str());
  report_paths(job);

  const Strip strip{arguments.size, job.size(), job.rank()};
  const auto grids = job.allocate<float>(2 * strip.cells(), memory);
  const auto halos = job.counter(memory, 2);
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

int main(int argc, char** argv) {
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  try {
    const std::vector<std::string_view> words(argv + 1, argv + argc);
    if (std::find(words.begin(), words.end(), "--help") != words.end()) {
      std::puts(kUsage);
    } else {
      run(parse(words));
    }
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "farheap-jacobi: %s\n", error.what());
    return 1;
  }
}
