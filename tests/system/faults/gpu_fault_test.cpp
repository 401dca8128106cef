// A real sticky error in a daemon. The tests on the stand-in cover the cases that need several GPUs.
#include "tests/harness/chaos/gpu_fault.hpp"

#include <fcntl.h>

#include <algorithm>

#include "tests/harness/bytes.hpp"
#include "tests/harness/cluster.hpp"
#include "tests/harness/programs.hpp"

namespace farheap::testing {
namespace {

/// The daemon's exec must end its contexts, or the driver would keep their memory and these descriptors.
std::ptrdiff_t count_gpu_descriptors(pid_t process) {
  return std::ranges::count_if(std::filesystem::directory_iterator(cat("/proc/", process, "/fd")),
                               [](const std::filesystem::directory_entry& entry) {
                                 std::error_code closed;
                                 return read_symlink(entry.path(), closed) == "/dev/nvidia-uvm";
                               });
}

/// It runs alone, so that its fault cannot disturb another test on the same GPU.
class GpuFault : public ::testing::Test {};

QUIET_GPU_TEST_F(GpuFault, AJobGoesOnBeforeAndAfterTheDaemonHasRestartedItself) {
  if (!kHasKernels) GTEST_SKIP() << "this build has no kernels";
  const Scratch folder;
  const Descriptor log(open(folder.path("log").c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600));
  const auto has_logged = [&](const char* words) {
    return read_file(folder.path("log")).find(words) != std::string::npos;
  };
  Cluster cluster(2, {"--restart-grace=120s", "--log=info"}, "farheapd-chaos", [&](int, cli::Launch& launch) {
    launch.descriptors[STDERR_FILENO] = log.get();
    launch.variables["CUDA_VISIBLE_DEVICES"] = "0";
    launch.variables["FARHEAP_RELAUNCHES"] = "4";  // so that it restarts 15 s after its start at the earliest
  });
  const pid_t daemon = cluster.daemon(0).id();

  std::deque<cli::Process> ranks = cluster.start(2, [&](const Options& options) {
    setenv("CUDA_VISIBLE_DEVICES", "0", 1);
    run_rank(options, [&](Job& job) {
      constexpr std::size_t kBytes = 700'001;
      const int other = 1 - job.rank();
      const auto outbox = job.allocate<Byte>(kBytes, Memory::gpu);
      const auto inbox = job.allocate<Byte>(kBytes, Memory::gpu);
      const Counter arrived = job.counter(Memory::gpu);
      const std::ptrdiff_t descriptors = count_gpu_descriptors(daemon);
      job.barrier();
      if (job.rank() == 0) kill(daemon, kFaultSignal);

      std::uint64_t round = 0;
      for (const char* event : {"has faulted", "goes on"}) {
        ASSERT_TRUE(eventually([&] { return has_logged(event); })) << read_file(folder.path("log"));
        ++round;
        write_plainly(outbox.data(), noise(kBytes, 2 * round + job.rank()));
        job.put_signal(inbox.data(), outbox.data(), kBytes, arrived, other);
        ASSERT_TRUE(job.wait(arrived, round, kTestTimeout));
        expect_bytes(inbox.data(), noise(kBytes, 2 * round + other), event);
        job.barrier();
      }
      const auto grown = job.allocate<Byte>(100 * kMiB, Memory::gpu);
      EXPECT_GT(descriptors, 0);
      EXPECT_EQ(count_gpu_descriptors(daemon), descriptors);
    });
  });
  expect_success(ranks);
}

}  // namespace
}  // namespace farheap::testing
