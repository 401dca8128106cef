// `farheap regions`: lists and describes what has a name, and fills, saves and removes named regions.
#pragma once

#include <string>

#include "common/units.hpp"

namespace farheap::cli {

struct RegionOptions {
  std::string socket;
  std::string name;
  std::string owner;  ///< empty for the caller
  std::string file;
  bool on_gpu = false;
  std::string group;
  Duration time_to_live{};
};

std::string list_regions(const std::string& socket, bool as_json);
std::string describe_region(const RegionOptions& options, bool as_json);

/// Starts the user's own daemon again if it has crashed and its keeper holds regions.
void restart_crashed_daemon();

// These return a line that says what they did.
std::string remove_region(const RegionOptions& options);
std::string load_region(const RegionOptions& options);
std::string save_region(const RegionOptions& options);

}  // namespace farheap::cli
