// farheap-bench: rank 0 measures its first peer on each path. `farheap bench` starts it, and so can any
// launcher.
#include <fstream>
#include <iostream>

#include "common/environment.hpp"
#include "common/launcher_env.hpp"
#include "tools/bench/bench.hpp"
#include "tools/bench/options.hpp"
#include "tools/bench/plot.hpp"
#include "tools/terminal/exit_codes.hpp"

namespace farheap::bench {
namespace {

/// What the progress bar counts.
struct Step {
  std::string label;
  bool is_by_size;
  std::function<void()> measure;
};

/// Rank 0's first peer on `path`, or 0 if it has none.
int find_peer(const Job& job, Path path) {
  for (int rank = 1; rank < job.size(); ++rank) {
    if ((job.node_of(rank) == job.node_of(0)) == (path == Path::direct)) return rank;
  }
  return 0;
}

void add_steps(std::vector<Step>& steps, const Setup& setup, const BenchOptions& options,
               [[maybe_unused]] bool has_gpu) {
  Sizes sizes;
  for (const std::string& size : options.sizes) sizes.push_back(parse_size(size));
  const bool is_proxied = setup.peer == find_peer(setup.job, Path::proxied);
  const auto add = [&](const std::string& test, std::function<void()> measure, std::uint64_t bytes = 0) {
    if (!options.tests.contains(test)) return;
    steps.push_back(
        {cat(test, bytes > 0 ? ", " + format_size(bytes) : "", ", ",
             setup.memory == Memory::gpu ? "GPU" : "host", " memory, ", is_proxied ? "proxied" : "direct"),
         bytes > 0, std::move(measure)});
  };
  const auto add_by_size = [&](const std::string& test, void (*measure)(const Setup&, const Sizes&)) {
    for (const std::uint64_t bytes : sizes) {
      const auto measure_one = [=] { measure(setup, {bytes}); };
      add(test, measure_one, bytes);
    }
  };

  add_by_size("host", measure_host_transfers);
  add_by_size("round-trip", measure_round_trips);
  if (is_proxied) add("flood", [=] { measure_beside_floods(setup, sizes); });
#ifdef FARHEAP_KERNELS
  if (has_gpu) add_by_size("kernel", measure_kernel_transfers);
  if (setup.memory != Memory::gpu) return;
  add("round-trip", [=] { measure_kernel_round_trip(setup); });
  if (!is_proxied) add("block-put", [=] { measure_block_puts(setup); });
#endif
}

/// Returns the name of this rank's GPU if every rank has a GPU, and otherwise an empty string.
std::string agree_on_gpu(const Job& job) {
  std::string gpu;
#ifdef FARHEAP_KERNELS
  gpu = choose_gpu(job);
#endif
  const auto has_gpu = job.allocate<int>(1, Memory::host);
  has_gpu[0] = gpu.empty() ? 0 : 1;
  job.world().run(all_reduce(has_gpu.data(), has_gpu.data(), 1, Reduce::min));
  return has_gpu[0] != 0 ? gpu : "";
}

std::string describe_ends(const Job& job, const std::string& gpu) {
  const int far = find_peer(job, Path::proxied);
#ifdef FARHEAP_KERNELS
  const char* why_not = "No GPU on one end or both";
#else
  const char* why_not = "Built without the CUDA Toolkit";
#endif
  return printable(cat("From node ", job.node_of(0), far != 0 ? " to node " + job.node_of(far) : " to itself",
                       ". ", gpu.empty() ? cat(why_not, ": host memory only.") : "GPU: " + gpu));
}

std::vector<Step> plan(Job& job, Report& report, const BenchOptions& options, bool has_gpu) {
  const double seconds = std::chrono::duration<double>(parse_duration(options.time)).count();
  std::vector<Step> steps;
  for (const Memory memory : {Memory::host, Memory::gpu}) {
    if (!options.memories.contains(memory == Memory::gpu ? "gpu" : "host") ||
        (memory == Memory::gpu && !has_gpu))
      continue;
    for (const Path path : {Path::direct, Path::proxied}) {
      const int peer = find_peer(job, path);
      if (peer != 0 && options.paths.contains(path == Path::direct ? "direct" : "proxied"))
        add_steps(steps, {job, report, memory, peer, seconds}, options, has_gpu);
    }
  }
  return steps;
}

void save_plot(const std::string& path, const std::vector<Row>& rows, const std::string& caption) {
  const std::string picture = plot(rows, caption);
  std::ofstream file(path);
  if (!(file << picture << std::flush)) throw_errno("write " + quote(path));
}

int run(const BenchOptions& options) {
  Job job = join();
  if (job.size() < 2)
    throw Failure(Code::invalid_argument, "it takes two ranks or more; run `farheap bench`");
  const bool is_root = job.rank() == 0;
  const std::string gpu = agree_on_gpu(job);
  const std::string ends = describe_ends(job, gpu);
  Report report(options.json);
  const std::vector<Step> steps = plan(job, report, options, !gpu.empty());
  if (steps.empty() && is_root) {
    job.leave();
    throw Failure(Code::invalid_argument,
                  "--tests, --memory and --path leave nothing that these ranks can measure. ", ends);
  }

  // Where the command was started by hand, somebody may be watching this node too.
  if (!is_root && job.size() == 2 && !variable(client::kRunVariable) && cli::is_terminal(STDERR_FILENO))
    std::cerr << cat("Node ", printable(job.node_of(0)), " is measuring, and prints the results.\n");
  if (is_root) report.start(ends, steps.size());
  for (const Step& step : steps) {
    if (is_root) report.begin(step.label, step.is_by_size);
    step.measure();
  }
  job.leave();
  if (is_root) report.finish();
  if (is_root && !options.plot.empty()) save_plot(options.plot, report.rows(), ends);
  return cli::kSucceeded;
}

int parse_and_run(int argc, char** argv, bool prints_errors) {
  BenchOptions options;
  CLI::App app("Measures latency, bandwidth and rate by size, path and kind of memory.", "farheap-bench");
  app.formatter(std::make_shared<cli::HelpFormatter>());
  add_options(app, options);
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return !prints_errors || app.exit(error) == 0 ? cli::kSucceeded : cli::kMisused;
  }
  return run(options);
}

}  // namespace
}  // namespace farheap::bench

int main(int argc, char** argv) {
  using namespace farheap;
  try {
    return bench::parse_and_run(argc, argv, variable("FARHEAP_RANK").value_or("0") == "0");
  } catch (const std::exception& error) {
    std::cerr << cat("farheap bench: ", error.what(), '\n');
    const auto* failure = dynamic_cast<const Failure*>(&error);
    return failure != nullptr && failure->code() == Code::invalid_argument ? cli::kMisused : cli::kFailed;
  }
}
