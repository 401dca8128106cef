// Registered memory: what can be offered, and what happens at its end. The property test moves data through
// it.
#include <sys/mman.h>

#include <atomic>

#include "common/cuda/memory.hpp"
#include "common/mapping.hpp"
#include "tests/harness/bytes.hpp"
#include "tests/harness/fabric.hpp"

namespace farheap::testing {
namespace {

/// Rank 0's handle, on every rank.
Remote shared_from_first(const Job& job, const Registration& registration) {
  const auto handle = job.allocate<Remote>(1, Memory::host);
  handle[0] = registration.remote();
  job.world().run(broadcast(handle.data(), handle.data(), 1, 0));
  return handle[0];
}

class Registered : public FabricTest {};

TEST_P(Registered, DeregistrationWaitsForTransfersUnderWay) {
  run(2, [](Job& job) {
    constexpr std::size_t kSize = 24 << 20;
    const auto own = allocate_shareably(kSize + 10, memory());
    const auto source = job.allocate<Byte>(kSize, memory());
    const Counter started = job.counter(Memory::host);
    write_plainly(source.data(), noise(kSize, 1));
    Registration registration = job.register_memory(own.get() + 3, kSize);
    const Remote remote = shared_from_first(job, registration);
    expect_error(FARHEAP_INVALID_ARGUMENT, {"2 bytes at offset 25165823"},
                 [&] { job.put(remote, kSize - 1, source.data(), 2); });
    if (job.rank() == 1) {
      job.put_nbi(remote, 0, source.data(), kSize);
      job.signal(started, 0);  // which overtakes it
    } else {
      job.wait(started, 1);
      registration.deregister();
      expect_bytes(own.get() + 3, noise(kSize, 1), "memory just deregistered");
      EXPECT_EQ(farheap_deregister(job.handle(), &remote), FARHEAP_INVALID_ARGUMENT);
    }
    job.barrier();
  });
}

TEST_P(Registered, ThousandsOfViewsOfOneAllocationAreEachTheirOwn) {
  run(2, [](Job& job) {
    const std::size_t count = memory() == Memory::gpu ? 100 : 2000;
    const auto own = allocate_shareably(3 * count, memory());
    const auto handles = job.allocate<Remote>(count, Memory::host);
    const Counter arrived = job.counter(memory());
    std::vector<Registration> views(job.rank() == 0 ? count : 0);
    for (std::size_t i = 0; i < views.size(); ++i)
      handles[i] = (views[i] = job.register_memory(own.get() + 3 * i, 3)).remote();
    job.world().run(broadcast(handles.data(), handles.data(), count, 0));
    const Bytes data = noise(3 * count, 2);
    for (std::size_t i = 0; i < count && job.rank() == 1; ++i)
      job.put_signal(handles[i], 0, &data[3 * i], 3, arrived);
    if (job.rank() == 0) job.wait(arrived, count);
    if (job.rank() == 0) expect_bytes(own.get(), data, "the views together");
    job.barrier();
    job.leave();  // which spares deregistering each
  });
}

ON_EVERY_FABRIC(Registered);

TEST(Registration, AStaleHandleFailsTheJobAndTouchesNothing) {
  const Cluster cluster(2);
  auto ranks = cluster.start(2, [](const Options& options) {
    Job job = join(options);
    const auto own = allocate_shareably(64, Memory::host);
    const Remote stale = shared_from_first(job, job.register_memory(own.get(), 64));
    const Registration again = job.register_memory(own.get(), 64);
    expect_error(FARHEAP_JOB_FAILED, {"rank 0 has no region", "stale"}, [&] {
      job.barrier();
      if (job.rank() == 1) job.put(stale, 0, noise(8, 1).data(), 8);
      job.barrier();
    });
    expect_bytes(own.get(), Bytes(64), "memory that was registered again");
  });
  expect_success(ranks);
}

TEST(Registration, HostMemoryThatCannotBeSharedIsRefusedWithTheRemedy) {
  Cluster(1).run(1, [](Job& job) {
    const auto refused = [&](void* pointer, std::size_t bytes, const std::vector<std::string>& words) {
      expect_error(FARHEAP_INVALID_ARGUMENT, words, [&] { job.register_memory(pointer, bytes); });
    };
    Bytes plain(100);
    refused(plain.data(), 100, {"private to this process", "memfd"});
    refused(nullptr, 1, {"nothing is mapped"});
    refused(job.allocate<Byte>(1, Memory::host).data(), 1, {"in a heap"});
    refused(allocate_shareably(4096, Memory::host).get(), 4097, {"past the end"});
    refused(plain.data(), 0, {"no bytes"});
    const Mapping orphan = Mapping::shared(create_sealed_memory("closed", 4096), 4096);
    refused(orphan.data(), 1, {"no descriptor", "keep that open"});

    for (const unsigned flags : {0U, MFD_ALLOW_SEALING}) {
      const Descriptor file(memfd_create("test", flags));
      ASSERT_EQ(ftruncate(file.get(), 8192), 0);
      const Mapping view = Mapping::shared(file, 4096, 4096);
      if (flags == 0) {
        refused(view.data(), 1, {"could shrink", "MFD_ALLOW_SEALING"});
        continue;
      }
      const Registration registration = job.register_memory(view.data() + 1, 5);
      job.put(registration.remote(), 0, "hello", 5);
      job.quiet();
      EXPECT_STREQ(reinterpret_cast<const char*>(view.data() + 1), "hello");
      EXPECT_NE(ftruncate(file.get(), 0), 0);
    }
    expect_error(FARHEAP_INVALID_ARGUMENT, {"not of memory registered in this job"},
                 [&] { job.put(Remote{}, 0, "x", 1); });
  });
}

GPU_TEST(Registration, GpuMemoryOfSeveralPhysicalPiecesIsOneRegion) {
  Cluster(2).run(2, [](Job& job) {
    const cuda::Gpu gpu(cuda::Gpu::current());
    static const auto& range =
        *new cuda::Reservation(gpu, 8 * kMiB);  // the pieces stay mapped until the exit
    const cuda::Current current(gpu);
    const cuda::Driver& driver = cuda::driver();
    const cuda::AllocationProperties exportable;
    const cuda::Access access;
    for (std::size_t start = 0; start < 6 * kMiB; start += 2 * kMiB) {
      cuda::Allocation piece = 0;
      cuda::check(driver.create(&piece, 2 * kMiB, &exportable, 0), "create a piece");
      cuda::check(driver.map(range.data() + start, 2 * kMiB, 0, piece, 0), "map it");
      cuda::check(driver.set_access(range.data() + start, 2 * kMiB, &access, 1), "open it");
    }
    auto* view = reinterpret_cast<Byte*>(range.data()) + kMiB + 1;
    expect_error(FARHEAP_INVALID_ARGUMENT, {"past the end"}, [&] { job.register_memory(view, 6 * kMiB); });
    const Registration registration = job.register_memory(view, 4 * kMiB);
    const Remote remote = shared_from_first(job, registration);
    if (job.rank() == 1) job.put(remote, 0, noise(4 * kMiB, 3).data(), 4 * kMiB);
    job.barrier();
    if (job.rank() == 0) expect_bytes(view, noise(4 * kMiB, 3), "three pieces");
  });
}

GPU_TEST(Registration, APlainCudaProgramOpensNewGpuMemoryByItsHandle) {
  const Mapping notes = Mapping::shared(create_sealed_memory("notes", 4096), 4096);
  madvise(notes.data(), notes.size(), MADV_DOFORK);
  auto& ipc = *reinterpret_cast<farheap_cuda_ipc*>(notes.data());
  auto& stage = *reinterpret_cast<std::atomic<int>*>(notes.data() + 64);
  cli::Process stranger(checked([&] {
    ASSERT_TRUE(eventually([&] { return stage == 1; }));
    const cuda::Gpu gpu(cuda::Gpu::current());
    const cuda::OpenedMemory opened(gpu, impl::reinterpret<cuda::IpcHandle>(ipc));
    expect_bytes(reinterpret_cast<const Byte*>(opened.data()), noise(5000, 4), "what a far rank put");
    stage = 2;
  }));
  Cluster(2).run(2, [&](Job& job) {
    const Registration registration = job.register_new(5000);
    expect_bytes(static_cast<const Byte*>(registration.data()), Bytes(5000), "new memory");
    const Remote remote = shared_from_first(job, registration);
    if (job.rank() == 1) job.put(remote, 0, noise(5000, 4).data(), 5000);
    job.barrier();
    if (job.rank() == 1) return;
    expect_bytes(static_cast<const Byte*>(registration.data()), noise(5000, 4), "the owner's view");
    ipc = registration.cuda_ipc();
    stage = 1;
    EXPECT_TRUE(eventually([&] { return stage == 2; }));
  });
  expect_success(stranger);
}

}  // namespace
}  // namespace farheap::testing
