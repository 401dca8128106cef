// Every host call with managed memory as its local side, and buffers that the rank's GPU cannot address.
#include <dlfcn.h>

#include <algorithm>

#include "common/cuda/memory.hpp"
#include "common/units.hpp"
#include "tests/harness/endpoints.hpp"
#include "tests/harness/fabric.hpp"

namespace farheap::testing {
namespace {

constexpr std::size_t kLongest = 300'000;
constexpr std::array<std::size_t, 9> kSizes{1, 2, 3, 4, 8, 12, 5000, 70'001, kLongest};

/// A function of the driver that the library has no use for.
template <class... Arguments>
void call_driver(const char* name, Arguments... arguments) {
  void* symbol = dlsym(dlopen("libcuda.so.1", RTLD_NOW), name);
  cuda::check(reinterpret_cast<cuda::Result (*)(Arguments...)>(symbol)(arguments...), name);
}

/// The memory lasts as long as the process, and the GPU stays current on the calling thread.
template <class T = Byte>
T* allocate_managed(std::size_t count) {
  static const auto* const gpu = new cuda::Gpu(cuda::Gpu::current());
  cuda::driver().push_context(gpu->context());
  constexpr unsigned kForAnyStream = 1;
  T* data = nullptr;
  call_driver("cuMemAllocManaged", &data, count * sizeof(T), kForAnyStream);
  return data;
}

/// The parameter's kind of memory is that of the remote side.
class ManagedGpuMemory : public FabricTest {};

const std::vector<Fabric> kManagedFabrics{{Link::direct, Memory::host},
                                          {Link::direct, Memory::gpu},
                                          {Link::proxied, Memory::host},
                                          {Link::proxied, Memory::gpu}};
ON_FABRICS(ManagedGpuMemory, Label::gpu, kManagedFabrics);

/// A put and a get of so many bytes between the managed buffer and the far memory.
struct Form {
  const char* name;
  std::function<void(std::size_t)> put;
  std::function<void(std::size_t)> get;
};

/// `read_far` does without managed memory, so a put and a get cannot hide each other's mistakes.
void expect_round_trips(Byte* local, const std::vector<Form>& forms,
                        const std::function<Bytes(std::size_t)>& read_far) {
  std::uint64_t seed = 0;
  for (const Form& form : forms) {
    for (const std::size_t size : kSizes) {
      const std::string what = cat(form.name, " of ", size, " bytes");
      Bytes data = noise(size, ++seed);
      std::ranges::copy(data, local);
      form.put(size);
      expect_bytes(read_far(size).data(), data, "a put: " + what);
      std::fill_n(local, size + 1, 0xee);
      form.get(size);
      data.push_back(0xee);
      EXPECT_TRUE(std::equal(data.begin(), data.end(), local)) << "a get: " << what;
    }
  }
}

GPU_TEST_P(ManagedGpuMemory, IsTheLocalSideOfEveryTransfer) {
  run(2, [](Job& job) {
    Byte* local = allocate_managed(kLongest + 1);
    const auto heap = job.allocate<Byte>(kLongest, memory());
    const auto word = job.allocate<std::uint64_t>(1, memory());
    const Counter counter = job.counter(memory());
    const int peer = 1 - job.rank();
    Byte* far = heap.data();
    const auto out = [&](std::size_t size) { return transfer(far, local, size, peer); };
    const auto in = [&](std::size_t size) { return transfer(local, far, size, peer); };
    const auto get = [&](std::size_t size) { job.get(local, far, size, peer); };
    const auto get_nbi = [&](std::size_t size) { job.get_nbi(local, far, size, peer).wait(); };
    const auto put_batch = [&](std::size_t size) { job.put_nbi(std::array{out(size)}.data(), 1); };
    const auto get_batch = [&](std::size_t size) { job.get_nbi(std::array{in(size)}.data(), 1).wait(); };
    const auto put_rows = [&](std::size_t size) { job.put_nbi(Strided{out(size), 1, 0, 0}); };
    const auto get_rows = [&](std::size_t size) { job.get_nbi(Strided{in(size), 1, 0, 0}).wait(); };
    expect_round_trips(
        local,
        {{"blocking", [&](std::size_t size) { job.put(far, local, size, peer); }, get},
         {"non-blocking", [&](std::size_t size) { job.put_nbi(far, local, size, peer); }, get_nbi},
         {"signal", [&](std::size_t size) { job.put_signal(far, local, size, counter, peer); }, get},
         {"later signal", [&](std::size_t size) { job.put_signal_nbi(far, local, size, counter, peer); },
          get},
         {"update",
          [&](std::size_t size) { job.put_signal(far, local, size, atomic::add(word.data(), 1), peer); },
          get},
         {"later update",
          [&](std::size_t size) { job.put_signal_nbi(far, local, size, atomic::add(word.data(), 1), peer); },
          get},
         {"batch", put_batch, get_batch},
         {"strided", put_rows, get_rows}},
        [&](std::size_t size) {
          Bytes found(size);
          job.quiet();
          job.get(found.data(), far, size, peer);
          return found;
        });
    job.barrier();
  });
}

GPU_TEST_P(ManagedGpuMemory, IsTheLocalSideForRegisteredMemory) {
  run(2, [](Job& job) {
    Byte* local = allocate_managed(kLongest + 1);
    const auto own = allocate_shareably(2 * kMiB, memory());
    const Registration registration = job.register_memory(own.get(), kLongest);
    const auto handle = job.allocate<Remote>(1, Memory::host);
    job.put(handle.data(), &registration.remote(), 1, 1 - job.rank());
    job.barrier();
    const Remote far = *handle.data();
    expect_round_trips(local,
                       {{"blocking", [&](std::size_t size) { job.put(far, 0, local, size); },
                         [&](std::size_t size) { job.get(local, far, 0, size); }},
                        {"non-blocking", [&](std::size_t size) { job.put_nbi(far, 0, local, size); },
                         [&](std::size_t size) { job.get_nbi(local, far, 0, size).wait(); }}},
                       [&](std::size_t size) {
                         Bytes found(size);
                         job.quiet();
                         job.get(found.data(), far, 0, size);
                         return found;
                       });
    job.barrier();
  });
}

template <class Word>
void expect_old_values(const Job& job, Memory remote) {
  Word* old = allocate_managed<Word>(1);
  const auto word = job.allocate<Word>(1, remote);
  const int peer = 1 - job.rank();
  job.fetch(atomic::set(word.data(), 40), peer);
  const Update<Word> update = atomic::add(word.data(), 2);
  EXPECT_EQ(farheap_apply(job.handle(), &update, old, peer), FARHEAP_OK) << farheap_last_error();
  EXPECT_EQ(*old, 40);
  job.fetch_nbi(old, update, peer).wait();
  EXPECT_EQ(*old, 42);
  job.barrier();
}

GPU_TEST_P(ManagedGpuMemory, TakesOldValuesAndHoldsTheArraysOfAWait) {
  run(2, [](Job& job) {
    expect_old_values<std::uint32_t>(job, memory());
    expect_old_values<std::uint64_t>(job, memory());

    const auto words = job.allocate<int>(3, memory());
    int* values = allocate_managed<int>(3);
    int* skip = allocate_managed<int>(3);
    auto* indices = allocate_managed<std::size_t>(3);
    std::ranges::copy(std::array{0, 1, 0}, values);
    std::ranges::copy(std::array{1, 0, 0}, skip);
    EXPECT_EQ(
        job.wait(some_of(words.data(), 3, Compare::equal).against(values).skipping(skip).indices_to(indices)),
        1);
    EXPECT_EQ(indices[0], 2);
  });
}

GPU_TEST_P(ManagedGpuMemory, TakesTheResultOfEveryCollective) {
  run(2, [](Job& job) {
    Byte* to = allocate_managed(2 * kLongest);
    auto* counts = allocate_managed<std::size_t>(4);
    const auto from = job.allocate<Byte>(2 * kLongest, memory());
    const Team world = job.world();
    for (const std::size_t size : kSizes) {
      const std::array given{noise(2 * size, size), noise(2 * size, size + 1)};
      write_plainly(from.data(), given[job.rank()]);
      const auto block_of = [&](int rank, int block) {
        const Byte* start = given[rank].data() + block * size;
        return Bytes(start, start + size);
      };
      const auto expect_result = [&](const char* name, const farheap_collective& call,
                                     const std::vector<Bytes>& blocks) {
        std::fill_n(to, 2 * size, 0xee);
        world.run(call);
        for (std::size_t i = 0; i < blocks.size(); ++i)
          expect_bytes(to + i * size, blocks[i], cat(name, " of ", size, " bytes"));
      };
      const std::vector mine{block_of(0, job.rank()), block_of(1, job.rank())};
      Bytes sum(size);
      std::ranges::transform(mine[0], mine[1], sum.begin(),
                             [](Byte a, Byte b) { return static_cast<Byte>(a + b); });
      counts[0] = counts[1] = size;

      expect_result("broadcast", broadcast(to, from.data(), size, 1), {block_of(1, 0)});
      expect_result("all-gather", all_gather(to, from.data(), size), {block_of(0, 0), block_of(1, 0)});
      expect_result("all-to-all", all_to_all(to, from.data(), size), mine);
      expect_result("uneven", all_to_all(to, 2 * size, counts + 2, from.data(), counts), mine);
      EXPECT_EQ(counts[2] + counts[3], 2 * size);
      expect_result("reduce-scatter", reduce_scatter(to, from.data(), size, Reduce::sum), {sum});
    }
  });
}

GPU_TEST_P(ManagedGpuMemory, IsTheLocalSideOfRegionsAndMessages) {
  with_pair([](const Endpoint& near, const Endpoint& far) {
    Byte* local = allocate_managed(kLongest + 1);
    const Region named = far.create("named", kLongest, memory());
    named.publish();
    const Region exported = far.export_new(kLongest, memory(), "exported");
    for (const Region* own : {&named, &exported}) {
      const Region region = near.open(own->name(), kTestTimeout);
      const auto read_far = [&](std::size_t size) { return read_plainly(own->data<Byte>(), size); };
      expect_round_trips(local,
                         {{"region", [&](std::size_t size) { region.put(0, local, size); },
                           [&](std::size_t size) { region.get(local, 0, size); }},
                          {"blocks", [&](std::size_t size) { region.put({block_at(0, local, size)}).wait(); },
                           [&](std::size_t size) { region.get({block_at(0, local, size)}).wait(); }}},
                         read_far);

      auto* old = reinterpret_cast<std::uint64_t*>(local);
      region.fetch<std::uint64_t>(0, FARHEAP_ATOMIC_SET, 42);
      const Update<std::uint64_t> update(FARHEAP_ATOMIC_ADD, nullptr, 1);
      EXPECT_EQ(farheap_region_apply(region.get(), 0, &update, old), FARHEAP_OK) << farheap_last_error();
      EXPECT_EQ(*old, 42);
    }

    const auto other = allocate_plainly(kLongest, memory());
    const auto pass = [](const Endpoint& sender, const Part& from, const Endpoint& receiver, const Part& to) {
      Operation receive = receiver.receive({}, {to});
      sender.send(receiver.self(), 0, {from}).wait();
      receive.wait();
    };
    expect_round_trips(
        local,
        {{"message", [&](std::size_t size) { pass(near, part(local, size), far, part(other.get(), size)); },
          [&](std::size_t size) { pass(far, part(other.get(), size), near, part(local, size)); }}},
        [&](std::size_t size) { return read_plainly(other.get(), size); });
    far.remove("named");
  });
}

/// The driver treats a lone word in a pool as it does one in managed memory.
GPU_TEST_P(ManagedGpuMemory, AndThatOfAPoolTakeALoneWord) {
  run(2, [](Job& job) {
    Byte* managed = allocate_managed(8);
    Byte* pooled = nullptr;
    call_driver("cuMemAllocAsync", &pooled, std::size_t{8}, cuda::Stream{});
    cuda::driver().synchronize_context();
    const auto heap = job.allocate<Byte>(8, memory());
    write_plainly(heap.data(), noise(8, job.rank()));
    job.barrier();
    for (Byte* local : {managed, pooled}) {
      job.get(local, heap.data(), 8, 1 - job.rank());
      expect_bytes(local, noise(8, 1 - job.rank()), "the word");
    }
    job.barrier();
  });
}

/// A mapping without access is what the memory of a GPU that is no peer looks like.
KERNEL_TEST(GpuMemoryWithoutAccess, IsRefusedByAStream) {
  if (!kHasKernels) GTEST_SKIP() << "the tests were built without the CUDA Toolkit";
  Cluster(1).run(1, [](Job& job) {
    const auto heap = job.allocate<Byte>(64, Memory::gpu);
    const cuda::Driver& driver = cuda::driver();
    const cuda::AllocationProperties properties;
    cuda::Allocation allocation = 0;
    void* closed = nullptr;
    cuda::check(driver.create(&allocation, 2 * kMiB, &properties, 0), "allocate");
    cuda::check(driver.reserve_addresses(&closed, 2 * kMiB, 0, nullptr, 0), "reserve");
    cuda::check(driver.map(closed, 2 * kMiB, 0, allocation, 0), "map");
    const auto put = [&] { job.on(nullptr).put(heap.data(), static_cast<const Byte*>(closed), 64, 0); };
    expect_error(FARHEAP_INVALID_ARGUMENT, {"the source is memory of GPU 0", "has no access"}, put);

    const cuda::Access access;
    cuda::check(driver.set_access(closed, 2 * kMiB, &access, 1), "give access");
    put();
  });
}

}  // namespace
}  // namespace farheap::testing
