// What a rank tells its daemon and its user of its surroundings, and how little of them ranks must share.
#include <sched.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>

#include <csignal>

#include "common/cuda/gpu.hpp"
#include "proto/attach.pb.h"
#include "tests/harness/cluster.hpp"
#include "tests/harness/programs.hpp"

namespace farheap::testing {
namespace {

wire::Request next_request(const Descriptor& client) {
  std::array<char, 4096> packet{};
  const ssize_t bytes = recv(client.get(), packet.data(), packet.size(), 0);
  wire::Request request;
  EXPECT_TRUE(bytes > 0 && request.ParseFromArray(packet.data(), static_cast<int>(bytes)));
  return request;
}

TEST(AffinityHints, AJoinHasTheRanksNicsAndCpus) {
  const Scratch scratch;
  const Descriptor listener(socket(AF_UNIX, SOCK_SEQPACKET, 0));
  sockaddr_un address{.sun_family = AF_UNIX};
  scratch.path("socket").copy(address.sun_path, sizeof address.sun_path - 1);
  ASSERT_EQ(bind(listener.get(), reinterpret_cast<sockaddr*>(&address), sizeof address), 0);
  ASSERT_EQ(listen(listener.get(), 1), 0);

  const int cpu = sched_getcpu();
  cli::Process rank(checked([&] {
    cpu_set_t cpus{};
    CPU_SET(cpu, &cpus);
    EXPECT_EQ(sched_setaffinity(0, sizeof cpus, &cpus), 0);
    setenv("FARHEAP_NIC", "mlx5_0,eth1", 1);
    EXPECT_THROW(join({.socket = address.sun_path, .size = 1}), Error);
  }));
  Descriptor client(accept(listener.get(), nullptr, nullptr));
  next_request(client);
  wire::Reply reply;
  reply.mutable_welcome()->set_heartbeat_limit_ns(Duration(kTestTimeout).count());
  const std::string welcome = reply.SerializeAsString();
  ASSERT_GT(send(client.get(), welcome.data(), welcome.size(), 0), 0);

  const wire::AffinityHints told = next_request(client).join().affinity_hints();
  EXPECT_EQ(told.nics(), "mlx5_0,eth1");
  EXPECT_EQ(told.cpus(), std::string(cpu / 8, '\0') + static_cast<char>(1 << cpu % 8));
  EXPECT_EQ(told.gpu(), "");
  client = {};
  expect_success(rank);
}

std::string log_of_jacobi(const std::map<std::string, std::string>& variables) {
  std::vector<std::string> command{"farheap", "run",    "-n",   "3",  "--nodes",
                                   "1",       "--name", "heat", "--", "env"};
  for (const auto& [name, value] : variables) command.push_back(cat(name, '=', value));
  command.insert(command.end(),
                 {cli::sibling_program("farheap-jacobi"), "--memory", "host", "--size", "8", "--iters", "1"});
  const Outcome outcome = run_program(command);
  EXPECT_EQ(outcome.code, 0) << outcome.err;
  return outcome.err;
}

TEST(Log, EachRankSaysWhereItIs) {
  expect_words(log_of_jacobi({{"FARHEAP_LOG", "info"}}),
               {"rank 0 joined 'heat'",
                "rank 2 joined 'heat' on node node-0; it has 3 ranks on 1 nodes, numbered by FARHEAP_RANK"});
}

TEST(Log, AChoiceOfNicsForUcxIsNotedOnceUnlessItIsKnownToBeForAnother) {
  EXPECT_EQ(log_of_jacobi({{"UCX_NET_DEVICES", "lo"}}),
            "farheap: rank 0 has UCX_NET_DEVICES set, which has no effect on farheap; choose its NICs with "
            "FARHEAP_NIC\n");
  EXPECT_EQ(log_of_jacobi({{"UCX_NET_DEVICES", "lo"}, {"FARHEAP_LOG", "error"}}), "");
  EXPECT_EQ(log_of_jacobi({{"UCX_NET_DEVICES", "lo"}, {"FARHEAP_NIC", "lo"}}), "");
}

/// Each of two ranks writes into the other's memory by its own mapping of it.
void expect_direct_path(const Options& options, Memory memory) {
  Job job = join(options);
  const int other = 1 - job.rank();
  const auto word = job.allocate<int>(1, memory);
  EXPECT_EQ(job.path_to(other), Path::direct);
  EXPECT_NE(job.peer_pointer(word.data(), other), nullptr);
  const int mine = 100 + job.rank();
  job.put(word.data(), &mine, 1, other);
  job.barrier();
  int received = 0;
  job.get(&received, word.data(), 1, job.rank());
  EXPECT_EQ(received, 100 + other);
}

constexpr int kNoNamespaces = 77;

/// Runs `body` as process 1, as in a container. The leak checker of `checked` cannot work there.
int in_own_namespaces(const std::function<void()>& body) {
  if (unshare(CLONE_NEWPID | CLONE_NEWIPC | CLONE_NEWNS | (geteuid() == 0 ? 0 : CLONE_NEWUSER)) != 0)
    return kNoNamespaces;
  if (const pid_t first = fork(); first != 0) {
    int status = 0;
    return waitpid(first, &status, 0) == first && WIFEXITED(status) ? WEXITSTATUS(status) : 1;
  }
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr) != 0 ||
      mount("proc", "/proc", "proc", 0, nullptr) != 0)
    return kNoNamespaces;
  EXPECT_EQ(getpid(), 1);
  EXPECT_NO_THROW(body());
  return ::testing::Test::HasFailure() ? 1 : 0;
}

void expect_direct_path_between_namespaces(Memory memory) {
  const Cluster cluster(1);
  std::deque<cli::Process> ranks;
  for (int rank = 0; rank < 2; ++rank)
    ranks.emplace_back(
        [&] { return in_own_namespaces([&] { expect_direct_path(cluster.options(rank, 2), memory); }); });
  if (ranks[0].wait(kTestTimeout).value_or(cli::Exit{}).code == kNoNamespaces)
    GTEST_SKIP() << "namespaces cannot be made here";
  expect_success(ranks);
}

TEST(Namespaces, RanksThatShareNoPidsOrIpcMapEachOthersHostMemory) {
  expect_direct_path_between_namespaces(Memory::host);
}

GPU_TEST(Namespaces, RanksThatShareNoPidsOrIpcMapEachOthersGpuMemory) {
  expect_direct_path_between_namespaces(Memory::gpu);
}

/// The ranks take the first GPU and the last, which on a machine with one are the same.
GPU_TEST(Ordinals, RanksThatEachSeeTheirGpuAsTheFirstMapEachOthers) {
  const Scratch scratch;
  cli::Process probe(checked([&] {
    int count = 0;
    cuda::Gpu::current();
    cuda::check(cuda::driver().device_count(&count), "count GPUs");
    for (int rank = 0; rank < 2; ++rank) scratch.write(cat(rank), cuda::Gpu(rank * (count - 1)).uuid());
  }));
  expect_success(probe);

  const Cluster cluster(1);
  auto ranks = cluster.start(2, [&](const Options& options) {
    const std::string uuid = read_file(scratch.path(cat(options.rank)));
    setenv("CUDA_VISIBLE_DEVICES", uuid.c_str(), 1);
    EXPECT_EQ(cuda::Gpu::find(uuid), 0);
    expect_direct_path(options, Memory::gpu);
  });
  expect_success(ranks);
}

}  // namespace
}  // namespace farheap::testing
