// The checking mode in kernels.
#include "farheap/device.cuh"
#include "tests/harness/cluster.hpp"
#include "tests/harness/kernels.cuh"

namespace farheap::testing {
namespace {

enum class Access { put, get, put_value, add };

__global__ void reach(Device fabric, Access access, int* remote, int* local, int rank, int* is_well) {
  bool succeeded = false;
  if (access == Access::put) succeeded = fabric.put(block, remote, local, 2, rank);
  if (access == Access::get) succeeded = fabric.get(block, local, remote, 2, rank);
  if (access == Access::put_value) succeeded = fabric.put_value(remote, 1, rank);
  if (access == Access::add) succeeded = fabric.apply(atomic::add(remote, 1), rank);
  if (!succeeded || !fabric.quiet(thread)) *is_well = 0;
}

struct BadAccess {
  Access access;
  std::size_t index;  // into an allocation of 10
  bool is_released;
  std::string words;
};

void expect_named(const Cluster& cluster, const BadAccess& bad) {
  SCOPED_TRACE(bad.words);
  auto ranks = cluster.start(2, [&](const Options& options) {
    setenv("FARHEAP_CHECK", "1", 1);
    Job job = join(options);
    if (job.rank() == 1) {
      return expect_error(FARHEAP_JOB_FAILED, {"a kernel of rank 0", "not within one live allocation"}, [&] {
        const auto words = job.allocate<int>(10, Memory::gpu);
        job.barrier();
      });
    }
    auto words = job.allocate<int>(10, Memory::gpu);
    const auto local = upload(std::vector<int>(2));
    const auto is_well = upload(std::vector{1});
    int* const data = words.data();
    const auto try_at = [&](std::size_t index) {
      reach<<<2, 64>>>(job.device(), bad.access, data + index, local.get(), 1, is_well.get());
      finish_kernels();
      return download(is_well.get(), 1)[0] == 1;
    };
    EXPECT_TRUE(try_at(8));
    if (bad.is_released) words = {};
    EXPECT_FALSE(try_at(bad.index));
    expect_error(FARHEAP_JOB_FAILED,
                 {"the access to rank 1", hex(reinterpret_cast<std::uintptr_t>(data + bad.index)), bad.words},
                 [&] { job.check(); });
  });
  expect_success(ranks);
}

KERNEL_TEST(CheckingKernels, ABadAccessIsNamedOnBothPathsAndTheContextSurvives) {
  for (const int nodes : {1, 2}) {
    const Cluster cluster(nodes);
    expect_named(cluster, {Access::put, 9, false, "runs 4 bytes past the end of the allocation of 40 bytes"});
    expect_named(cluster, {Access::get, std::size_t{1} << 30U, false, "is in no allocation"});
    expect_named(cluster, {Access::put_value, 10, false, "starts 0 bytes after the end"});
    expect_named(cluster, {Access::add, 0, true, "has been released"});
  }
}

__global__ void put_when_told(Device fabric, DeviceCounter told, int* word) {
  if (fabric.wait(thread, told, 1)) fabric.put_value(word, 1, 0);
}

KERNEL_TEST(CheckingKernels, AKernelMayUseWhatIsReleasedAfterItsLaunch) {
  const Cluster cluster(1);
  auto ranks = cluster.start(1, [](const Options& options) {
    setenv("FARHEAP_CHECK", "1", 1);
    Job job = join(options);
    const Counter told = job.counter(Memory::host);
    auto word = job.allocate<int>(1, Memory::gpu);
    put_when_told<<<1, 1>>>(job.device(), told, word.data());
    word = {};
    job.signal(told, 0);
    finish_kernels();
    job.check();
  });
  expect_success(ranks);
}

}  // namespace
}  // namespace farheap::testing
