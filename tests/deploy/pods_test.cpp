// Ranks in pods of one node, which share nothing but the directory of their daemon's socket.
#include "common/environment.hpp"
#include "tests/deploy/pod.hpp"
#include "tests/harness/bytes.hpp"
#include "tests/harness/traffic.hpp"

namespace farheap::testing {
namespace {

constexpr std::size_t kPodBytes = 3 * kMiB;

/// What tells the caller's namespaces from any others.
using Namespaces = std::array<std::uint64_t, 4>;

Namespaces own_namespaces() {
  return {namespace_of("pid"), namespace_of("ipc"), namespace_of("mnt"), namespace_of("net")};
}

void expect_none_shared(const Namespaces& ours, const Namespaces& theirs) {
  for (std::size_t kind = 0; kind < ours.size(); ++kind) EXPECT_NE(ours.at(kind), theirs.at(kind)) << kind;
}

/// Joins as a pod of an indexed job does.
Job join_indexed_job(int index, int completions) {
  for (const char* name : {"FARHEAP_SOCKET", "FARHEAP_RANK", "FARHEAP_JOB", "XDG_RUNTIME_DIR"})
    unsetenv(name);
  setenv("JOB_COMPLETION_INDEX", cat(index).c_str(), 1);
  setenv("FARHEAP_RANKS", cat(completions).c_str(), 1);
  setenv("POD_NAMESPACE", "team", 1);
  return join();
}

/// Writes to the next rank once through a pointer and once by a put.
void write_to_next_pod(Job& job, Memory memory) {
  const int next = (job.rank() + 1) % job.size();
  const int last = (job.rank() + job.size() - 1) % job.size();
  const auto inbox = job.allocate<Byte>(2 * kPodBytes, memory);
  const auto namespaces = job.allocate<Namespaces>(1, Memory::host);
  const Namespaces ours = own_namespaces();
  EXPECT_EQ(job.path_to(next), Path::direct);
  Byte* const theirs = job.peer_pointer(inbox.data(), next);
  ASSERT_NE(theirs, nullptr);

  write_plainly(theirs, noise(kPodBytes, job.rank()));
  job.put(inbox.data() + kPodBytes, noise(kPodBytes, 100 + job.rank()).data(), kPodBytes, next);
  job.put(namespaces.data(), &ours, 1, next);
  job.barrier();
  expect_bytes(inbox.data(), noise(kPodBytes, last), "the stores");
  expect_bytes(inbox.data() + kPodBytes, noise(kPodBytes, 100 + last), "the put");
  expect_none_shared(ours, namespaces[0]);
}

void expect_direct_path_between_pods(Memory memory) {
  constexpr int kPods = 3;
  const Scratch directory;
  const Scratch elsewhere;
  const Cluster cluster(1, {}, "farheapd", [&](int, cli::Launch& launch) {
    launch.variables["FARHEAP_SOCKET"] = directory.path("farheap.sock");
  });
  const Namespaces daemons = own_namespaces();
  std::deque<cli::Process> pods;
  for (int index = 0; index < kPods; ++index) {
    pods.emplace_back(in_pod(cat("solver-", index), directory.path(""), [&] {
      expect_none_shared(own_namespaces(), daemons);
      EXPECT_FALSE(std::filesystem::exists(elsewhere.path("")));
      EXPECT_NE(unlink("/run/farheap/farheap.sock"), 0);
      Job job = join_indexed_job(index, kPods);
      write_to_next_pod(job, memory);
      job.leave();
    }));
  }
  expect_success(pods);

  const Json job = ask({"explain", "kubernetes-team.solver", "--socket", cluster.socket(0)});
  ASSERT_EQ(job["ranks"].size(), kPods);
  for (const Json& rank : job["ranks"]) {
    ASSERT_EQ(rank["peers"].size(), kPods - 1);
    for (const Json& peer : rank["peers"]) {
      EXPECT_EQ(peer["path"], "direct");
      EXPECT_EQ(peer["why_gpu_is_proxied"], nullptr);
      EXPECT_EQ(peer["put_bytes"], 0) << "the daemon has carried them";
    }
  }
}

TEST(Pods, ThatShareOnlyTheSocketsDirectoryMapEachOthersHostMemory) {
  SKIP_WITHOUT_PODS();
  expect_direct_path_between_pods(Memory::host);
}

GPU_TEST(Pods, ThatShareOnlyTheSocketsDirectoryMapEachOthersGpuMemory) {
  ASSERT_TRUE(can_make_pods() || !variable("FARHEAP_TESTS_NEED_GPU")) << "namespaces take root";
  SKIP_WITHOUT_PODS();
  expect_direct_path_between_pods(Memory::gpu);
}

}  // namespace
}  // namespace farheap::testing
