// What happens when a quota or the system runs out: the caller learns the limit and the fix, and jobs go on.
#include <linux/capability.h>
#include <netinet/in.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include <fstream>

#include "daemon/quota/quotas.hpp"
#include "proto/daemon_connection.hpp"
#include "tests/harness/processes.hpp"
#include "tests/harness/programs.hpp"
#include "tests/harness/sanitizers.hpp"
#include "tests/harness/workload.hpp"
#include "tools/launch/daemon_status.hpp"

namespace farheap::testing {
namespace {

std::string refusal_of(const std::function<void()>& action) {
  try {
    action();
    return "";
  } catch (const std::exception& failure) {
    return failure.what();
  }
}

TEST(Quotas, CountEachUserAndAllAndChargeNothingForARefusal) {
  const daemon::Quotas quotas({.gpu_memory = kGiB, .pinned_memory = 10 * kMiB, .regions = 2},
                              {.pinned_memory = 16 * kMiB});
  daemon::QuotaReservation first = quotas.reserve(1, {.gpu_memory = kGiB, .pinned_memory = 10 * kMiB});
  expect_words(refusal_of([&] { quotas.reserve(1, {.gpu_memory = 1, .regions = 2}); }),
               {"uid 1 has 1 GiB of GPU memory", "needs 1 B more", "limit is 1 GiB", "user_gpu_memory"});
  expect_words(refusal_of([&] { quotas.reserve(1, {.pinned_memory = UINT64_MAX}); }), {"user_pinned_memory"});
  expect_words(refusal_of([&] { quotas.reserve(2, {.pinned_memory = 7 * kMiB}); }),
               {"all users have 10 MiB", "limit is 16 MiB", "total_pinned_memory"});
  EXPECT_EQ(refusal_of([&] { quotas.reserve(1, {.regions = 2, .connections = 1000}); }), "");
  first.reset();
  EXPECT_EQ(refusal_of([&] { quotas.reserve(2, {.gpu_memory = kGiB, .pinned_memory = 7 * kMiB}); }), "");
}

TEST(Quotas, TheCgroupsLimitIsTheLowestOnTheWayUpInEitherVersion) {
  const auto limit_with = [](const std::map<std::string, std::string>& files) {
    const Scratch root;
    for (const auto& [name, contents] : files) {
      std::filesystem::create_directories(std::filesystem::path(root.path(name)).parent_path());
      root.write(name, contents);
    }
    return daemon::cgroup_memory_limit(root.path(""));
  };
  EXPECT_EQ(limit_with({}), std::nullopt);
  EXPECT_EQ(limit_with({{"proc/self/cgroup", "0::/a/b/c\n"},
                        {"sys/fs/cgroup/a/b/c/memory.max", "max\n"},
                        {"sys/fs/cgroup/a/b/memory.max", "9000\n"},
                        {"sys/fs/cgroup/a/memory.max", "4096\n"}}),
            4096);
  EXPECT_EQ(limit_with({{"proc/self/cgroup", "3:cpu:/x\n2:memory:/not/mounted\n"},
                        {"sys/fs/cgroup/memory/memory.limit_in_bytes", "8192\n"}}),
            8192);
  EXPECT_EQ(limit_with({{"proc/self/cgroup", "2:memory:/\n"},
                        {"sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712\n"}}),
            std::nullopt);
}

void expect_memory_quota(Memory memory, const std::string& flag, const std::string& key) {
  const Cluster cluster(2, {flag + "=64MiB"});
  for (int job_number = 0; job_number < 2; ++job_number) {  // the second has all that the first had
    cluster.run(2, [&](Job& job) {
      const auto kept = job.allocate<Byte>(30 * kMiB, memory);
      expect_error(FARHEAP_EXHAUSTED, {"limit is 64 MiB", key},
                   [&] { job.allocate<Byte>(40 * kMiB, memory); });
      job.put(kept.data(), noise(100, 1).data(), 100, 1 - job.rank());
      job.barrier();
      expect_bytes(kept.data(), noise(100, 1), "a put after the refusal");
    });
    EXPECT_TRUE(eventually([&] {
      return cli::fetch_status(cluster.socket(0)).jobs.empty() &&
             cli::fetch_status(cluster.socket(1)).jobs.empty();
    }));
  }
}

TEST(Quotas, OfHostMemoryRefuseAnAllocationOnEveryRank) {
  expect_memory_quota(Memory::host, "--user-pinned-memory", "user_pinned_memory");
  expect_memory_quota(Memory::host, "--total-pinned-memory", "total_pinned_memory");
}

GPU_TEST(Quotas, OfGpuMemoryRefuseAnAllocationOnEveryRank) {
  expect_memory_quota(Memory::gpu, "--user-gpu-memory", "user_gpu_memory");
}

TEST(Quotas, OfRegionsAndConnectionsComeBackWithWhatTheyCount) {
  const Cluster cluster(1, {"--user-regions=6", "--user-connections=2"});
  cluster.run(1, [&](Job& job) {
    const auto own = allocate_shareably(100, Memory::host);
    std::vector<Registration> views;
    expect_error(FARHEAP_EXHAUSTED, {"has 6 regions", "user_regions"}, [&] {
      while (views.size() < 10) views.push_back(job.register_memory(own.get(), 100));
    });
    views.pop_back();
    EXPECT_TRUE(eventually([&] {
      Remote remote{};
      return farheap_register(job.handle(), own.get(), 100, &remote) == FARHEAP_OK;
    }));

    views.clear();
    std::optional<Job> second;
    EXPECT_TRUE(
        eventually([&] { return refusal_of([&] { second = join(cluster.options(0, 1)); }).empty(); }));
    expect_error(FARHEAP_EXHAUSTED, {"has 2 connections", "user_connections"},
                 [&] { join(cluster.options(0, 1)); });
    second.reset();
    EXPECT_TRUE(
        eventually([&] { return refusal_of([&] { cli::fetch_status(cluster.socket(0)); }).empty(); }));
  });
}

TEST(SystemLimits, ADaemonWithNoDescriptorLeftSaysSoAndItsJobsGoOn) {
  SKIP_UNDER_UBSAN();
  Cluster cluster(1);
  const pid_t daemon = cluster.daemon(0).id();
  cluster.run(1, [&](Job& job) {
    const auto kept = job.allocate<int>(1, Memory::host);
    limit_descriptors(daemon, 64);
    const std::vector<std::string> words{"limit is 64 descriptors", "ulimit -n"};
    std::deque<Descriptor> sockets;
    expect_words(refusal_of([&] {
                   while (sockets.size() < 64)
                     DaemonConnection(sockets.emplace_back(create_packet_socket()), cluster.socket(0));
                 }),
                 words);
    expect_error(FARHEAP_EXHAUSTED, words, [&] { job.allocate<Byte>(64 * kMiB, Memory::host); });
    const auto own = allocate_shareably(100, Memory::host);
    expect_error(FARHEAP_EXHAUSTED, words, [&] { job.register_memory(own.get(), 100); });
    sockets.clear();
    limit_descriptors(daemon, 1024);
    EXPECT_EQ(job.allocate<Byte>(64 * kMiB, Memory::host)[64 * kMiB - 1], 0);
  });
}

TEST(SystemLimits, ARankWithNoDescriptorLeftSaysSoToAll) {
  SKIP_UNDER_UBSAN();
  const Cluster cluster(1);
  auto ranks = cluster.start(2, [](const Options& options) {
    Job job = join(options);
    if (job.rank() == 1) limit_descriptors(0, 3);
    expect_error(FARHEAP_JOB_FAILED, {"limit is 3 descriptors", "ulimit -n"}, [&] {
      job.allocate<Byte>(64 * kMiB, Memory::host);
      job.barrier();
    });
    limit_descriptors(0, 1024);
  });
  expect_success(ranks);
}

TEST(SystemLimits, AFileSizeLimitRefusesOneAllocationAndIsNamed) {
  Cluster cluster(1);
  const rlimit size{32 * kMiB, 32 * kMiB};
  ASSERT_EQ(prlimit(cluster.daemon(0).id(), RLIMIT_FSIZE, &size, nullptr), 0);
  cluster.run(2, [](Job& job) {
    expect_error(FARHEAP_EXHAUSTED, {"farheapd has a file size limit of 32 MiB", "ulimit -f"},
                 [&] { job.allocate<Byte>(33 * kMiB, Memory::host); });
    std::vector<Array<Byte>> kept;  // the heap would like to double
    while (kept.size() < 5) kept.push_back(job.allocate<Byte>(30 * kMiB, Memory::host));
  });
}

TEST(SystemLimits, NeitherASoftFileSizeLimitNorClosedStandardDescriptorsMatter) {
  const Cluster cluster(1, {}, "farheapd", [](int, cli::Launch& launch) {
    launch.variables["FARHEAP_LOG"] = "debug";
    launch.command.insert(launch.command.begin(),
                          {"sh", "-c", R"(ulimit -S -f 64 && exec "$@" <&- >&- 2>&-)", "-"});
  });
  auto ranks = cluster.start(2, [](const Options& options) {
    for (const int standard : {STDIN_FILENO, STDERR_FILENO}) close(standard);
    Job job = join(options);
    const auto array = job.allocate<Byte>(8 * kMiB, Memory::host);
    for (const int standard : {STDIN_FILENO, STDERR_FILENO}) EXPECT_EQ(write(standard, "12345678", 8), -1);
    job.counter(Memory::host);
    job.leave();
  });
  expect_success(ranks);
}

TEST(SystemLimits, NeitherATinyDevShmNorATinyMemlockLimitMattersOverTcp) {
  if (geteuid() != 0) GTEST_SKIP() << "a mount takes root";
  cli::Process container(checked([] {
    const rlimit memlock{64 * kKiB, 64 * kKiB};
    ASSERT_EQ(unshare(CLONE_NEWNS), 0);
    ASSERT_EQ(mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr), 0);
    ASSERT_EQ(mount("tmpfs", "/dev/shm", "tmpfs", 0, "size=4k"), 0);
    ASSERT_EQ(setrlimit(RLIMIT_MEMLOCK, &memlock), 0);
    ASSERT_EQ(prctl(PR_CAPBSET_DROP, CAP_IPC_LOCK), 0);
    for (const char* transport : {"--transport=libfabric", "--transport=ucx"}) {
      Cluster(2, {transport, "--bulk=rma"}).run(3, [](Job& job) {
        const auto heap = job.allocate<Byte>(64 * kMiB, Memory::host);
        write_plainly(heap.data(), noise(4 * kMiB, job.rank()));
        job.put(&heap[60 * kMiB], heap.data(), 4 * kMiB, (job.rank() + 1) % 3);
        job.barrier();
        expect_bytes(&heap[60 * kMiB], noise(4 * kMiB, (job.rank() + 2) % 3), "the put");
      });
    }
  }));
  expect_success(container);
}

/// A connection over loopback that has data to send and nobody to take it, so that closing it takes an hour.
Descriptor make_lingering_socket(const Descriptor& listener) {
  sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  auto* const name = reinterpret_cast<sockaddr*>(&address);
  socklen_t size = sizeof address;
  Descriptor socket(::socket(AF_INET, SOCK_STREAM, 0));
  const linger hour{1, 3600};
  EXPECT_EQ(
      bind(listener.get(), name, size) + listen(listener.get(), 1) + getsockname(listener.get(), name, &size),
      0);
  EXPECT_EQ(connect(socket.get(), name, size), 0);
  EXPECT_EQ(setsockopt(socket.get(), SOL_SOCKET, SO_LINGER, &hour, sizeof hour), 0);
  for (const Bytes block(64 * kKiB); send(socket.get(), block.data(), block.size(), MSG_DONTWAIT) > 0;)
    continue;
  return socket;
}

TEST(SystemLimits, ADescriptorThatWillNotCloseDoesNotStallTheDaemon) {
  Cluster cluster(1);
  for (const bool is_read : {true, false}) {
    const Descriptor listener(socket(AF_INET, SOCK_STREAM, 0));
    const Descriptor line = create_packet_socket();
    const DaemonConnection connection(line, cluster.socket(0));
    freeze(cluster.daemon(0).id());  // so that its reference is the last
    wire::Request request;
    request.set_offer(kMiB);
    if (!is_read) send_packet(line, "\xff\xff\xff");
    connection.send(request, make_lingering_socket(listener).get());
    cluster.daemon(0).signal(SIGCONT);
    cluster.run(2, [](Job& job) { job.barrier(); });
  }
}

}  // namespace
}  // namespace farheap::testing
