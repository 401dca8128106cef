#include "common/cuda/openable.hpp"

#include <unistd.h>

#include <filesystem>
#include <fstream>

#include "common/text.hpp"

namespace farheap::cuda {

/// `access` obeys a cgroup's rules for devices too, and unlike `open` it does not wake a sleeping GPU.
std::vector<std::string> openable_gpus(const std::string& root) {
  constexpr std::string_view kKey = "Device Minor:";
  std::vector<std::string> addresses;
  std::error_code none;
  for (const auto& gpu : std::filesystem::directory_iterator(root + "proc/driver/nvidia/gpus", none)) {
    std::ifstream information(gpu.path() / "information");
    for (std::string line; std::getline(information, line);) {
      if (!line.starts_with(kKey)) continue;
      const std::string device = cat(root, "dev/nvidia", line.substr(line.find_last_of(" \t:") + 1));
      if (access(device.c_str(), R_OK | W_OK) == 0) addresses.push_back(gpu.path().filename());
    }
  }
  return addresses;
}

}  // namespace farheap::cuda
