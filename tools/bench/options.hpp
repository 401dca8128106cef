// The benchmark's options. `farheap bench` checks them and passes them on to farheap-bench.
#pragma once

#include <unistd.h>

#include <filesystem>
#include <set>

#include "common/units.hpp"
#include "tools/terminal/help.hpp"

namespace farheap::bench {

/// The values of the options, with their defaults.
struct BenchOptions {
  std::set<std::string> tests{"host", "kernel", "round-trip", "block-put", "flood"};
  std::set<std::string> memories{"host", "gpu"};
  std::set<std::string> paths{"direct", "proxied"};
  std::vector<std::string> sizes{"8", "4K", "64K", "1M"};
  std::string time = "200ms";
  std::string plot;
  bool json = false;
};

/// Declares the options on `app`, which stores their values in `options`.
inline void add_options(CLI::App& app, BenchOptions& options) {
  const auto add_subset = [&](const char* flag, std::set<std::string>& subset, const char* help) {
    cli::one_of(app.add_option(flag, subset, help), {subset.begin(), subset.end()})
        ->delimiter(',')
        ->allow_extra_args(false);
  };
  const auto check_size = [](const std::string& size) {
    if (parse_size(size) == 0) throw Failure(Code::invalid_argument, "a size must be 1 byte or more");
  };
  const auto check_file = [](const std::string& file) {
    if (!file.ends_with(".svg")) throw Failure(Code::invalid_argument, quote(file), " does not end in .svg");
    if (access(std::filesystem::absolute(file).parent_path().c_str(), W_OK) != 0)
      throw_errno("write " + quote(file));
  };
  add_subset("--tests", options.tests, "The measurements to run, separated by commas. Default: all");
  add_subset("--memory", options.memories, "The kinds of memory on the other rank. Default: both");
  add_subset("--path", options.paths,
             "direct is mapped memory within a node, and proxied goes through the daemons. Default: both");
  app.add_option("--sizes", options.sizes, "The sizes of the transfers, separated by commas")
      ->type_name("SIZES")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->default_str(CLI::detail::join(options.sizes))
      ->check(cli::accepted_by(check_size));
  app.add_option("--time", options.time, "How long to spend on each measurement")
      ->type_name("TIME")
      ->capture_default_str()
      ->check(cli::accepted_by(parse_duration));
  app.add_option("--plot", options.plot, "Also draw latency and bandwidth by size, as an SVG file")
      ->type_name("FILE")
      ->check(cli::accepted_by(check_file));
  app.add_flag("--json", options.json, "Print JSON");
}

}  // namespace farheap::bench
