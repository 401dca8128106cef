// `farheap regions`: lists and describes regions, exports and endpoints, and loads, saves and removes
// regions.
#pragma once

#include <string>

#include "common/units.hpp"

namespace farheap::cli {

/// The arguments of the subcommands. Each uses only some of them.
struct RegionOptions {
  std::string socket;
  std::string name;
  std::string owner;  ///< It is empty for the caller's own regions.
  std::string file;
  bool on_gpu = false;
  std::string group;
  Duration time_to_live{};
};

/// Returns a list of everything in the cluster that the caller may open.
std::string list_regions(const std::string& socket, bool as_json);
/// Returns the details of one region, export or endpoint. Throws `invalid_argument` if there is none.
std::string describe_region(const RegionOptions& options, bool as_json);

/// Restarts the user's auto-started daemon if it has crashed and its keeper still holds regions.
void restart_crashed_daemon();

/// Removes a named region, and returns a line that says so.
std::string remove_region(const RegionOptions& options);
/// Creates and publishes a region with the contents of a file, and returns a line that says so.
std::string load_region(const RegionOptions& options);
/// Writes a region to a file, and returns a line that says so.
std::string save_region(const RegionOptions& options);

}  // namespace farheap::cli
