// The node that the stand-in for libcuda.so.1 presents. FARHEAP_STAND_IN names a folder, whose node.json
// describes it. The processes of the node also keep there what a real driver would keep in the kernel.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "common/cuda/driver.hpp"

namespace farheap::stand_in {

/// The variable that names the folder.
inline constexpr const char* kFolderVariable = "FARHEAP_STAND_IN";
/// The variable that confines a process to some GPUs, like a container. It lists their numbers, as in "2,3".
inline constexpr const char* kContainerVariable = "FARHEAP_STAND_IN_CONTAINER";

/// How one GPU reaches another's memory. These are the letters of the description.
enum class Link : char {
  own = '-',
  nvlink = 'N',
  pcie = 'P',          ///< It has no native atomics.
  drops_writes = 'D',  ///< The driver reports it as `pcie`.
  none = '.',
};

/// The members have the names of the keys in node.json. A GPU's number is its place in `links`, whatever
/// ordinal it has in a process.
struct Node {
  std::vector<std::string> links;  ///< a row of letters for each GPU, with one for each target
  int peer_limit = 64;             ///< how many peers a GPU may have at once, in all processes together
  int driver_version = 13000;
  std::uint64_t memory = std::uint64_t{80} << 30U;  ///< the largest allocation
  std::uint64_t granularity = std::uint64_t{2} << 20U;
  bool loads_kernels = true;  ///< If not, their PTX is too new for the driver.
  bool has_64_bit_operations = true;
  bool is_mig = false;
  bool faults_spread = true;   ///< A fault breaks all contexts of its process, as cuda.h says.
  std::vector<int> sick_gpus;  ///< Every question about them fails.
  std::filesystem::path folder;

  /// Reads the description, and throws if there is none.
  static Node read();

  int gpus() const { return static_cast<int>(links.size()); }
  Link link(int from, int to) const { return static_cast<Link>(links.at(from).at(to)); }
};

/// Returns the UUID of a GPU, or with `of_parent`, that of the GPU of which a MIG instance is a part.
inline cuda::Uuid uuid_of(int gpu, bool of_parent = false) {
  cuda::Uuid uuid{};
  uuid.front() = of_parent ? 1 : 0;
  uuid.back() = static_cast<char>(gpu);
  return uuid;
}

/// Returns the file that makes a process's next use of a GPU fault. The fault removes it.
inline std::filesystem::path fault_file(const std::filesystem::path& folder, int process, int gpu) {
  return folder / ("fault-" + std::to_string(process) + '-' + std::to_string(gpu));
}

}  // namespace farheap::stand_in
