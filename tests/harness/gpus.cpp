#include "tests/harness/gpus.hpp"

#include <cstdlib>
#include <sstream>
#include <string>
#include <vector>

#include "common/cuda/gpu.hpp"
#include "common/environment.hpp"
#include "tests/harness/cluster.hpp"

namespace farheap::testing {
namespace {

constexpr const char* kVisibleGpus = "CUDA_VISIBLE_DEVICES";

/// A child asks, because a process that has started CUDA cannot fork ranks that use it.
int count_gpus_in_child() {
  if (cuda::find_driver() == nullptr) return 0;
  cli::Process child([] {
    try {
      return cuda::Gpu::count();
    } catch (const Failure&) {
      return 0;
    }
  });
  const auto exit = child.wait(kTestTimeout);
  return exit && exit->signal == 0 ? exit->code : 0;
}

}  // namespace

int gpu_count() {
  static const int count = count_gpus_in_child();
  return count;
}

void put_gpu_of_rank_first(int rank) {
  const int count = gpu_count();
  if (count < 2) return;
  std::vector<std::string> gpus;
  std::istringstream entries(variable(kVisibleGpus).value_or(""));
  for (std::string entry; std::getline(entries, entry, ',');) gpus.push_back(entry);
  while (std::ssize(gpus) < count) gpus.push_back(cat(gpus.size()));
  std::string rotated;
  for (int i = 0; i < count; ++i) rotated += cat(i > 0 ? "," : "", gpus[(rank + i) % count]);
  setenv(kVisibleGpus, rotated.c_str(), 1);
}

}  // namespace farheap::testing
