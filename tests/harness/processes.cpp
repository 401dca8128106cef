#include "tests/harness/processes.hpp"

#include "tests/harness/cluster.hpp"
#include "tests/harness/programs.hpp"

namespace farheap::testing {

void limit_descriptors(pid_t process, rlim_t most, LimitKind kind) {
  rlimit limit{};
  ASSERT_EQ(prlimit(process, RLIMIT_NOFILE, nullptr, &limit), 0);
  limit.rlim_cur = most;
  if (kind == LimitKind::soft_and_hard) limit.rlim_max = most;
  ASSERT_EQ(prlimit(process, RLIMIT_NOFILE, &limit, nullptr), 0);
}

void await_blocked(pid_t thread) {
  EXPECT_TRUE(eventually([&] {
    return read_file(cat("/proc/", thread, "/status")).find("S (sleeping)") != std::string::npos;
  })) << "thread "
      << thread << " does not block";
}

}  // namespace farheap::testing
