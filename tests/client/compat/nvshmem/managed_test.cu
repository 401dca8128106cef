// The host's calls with managed memory as their local side.
#include <numeric>

#include "tests/client/compat/nvshmem/world.cuh"

namespace farheap::testing {
namespace {

constexpr int kLongest = 20'000;

template <class T>
std::shared_ptr<T[]> managed(std::size_t count) {
  T* data = nullptr;
  check_cuda(cudaMallocManaged(&data, count * sizeof(T)));
  std::fill_n(data, count, T());
  return {data, cudaFree};
}

std::vector<int> counting(int from, int count) {
  std::vector<int> values(count);
  std::iota(values.begin(), values.end(), from);
  return values;
}

TEST(Managed, MemoryIsTheLocalSideOfEveryTransfer) {
  const Shared<int> far(kLongest);
  const Shared<std::uint64_t> signal(1);
  const auto memory = managed<int>(kLongest);
  int* local = memory.get();
  for (const int count : {1, 2, 3, kLongest}) {
    for (int form = 0; form < 5; ++form) {
      const std::vector<int> sent = counting(1000 * me() + 10 * form + count, count);
      std::copy(sent.begin(), sent.end(), local);
      if (form == 0) nvshmem_int_put(far, local, count, next());
      if (form == 1) nvshmem_int_put_nbi(far, local, count, next());
      if (form == 2) nvshmem_int_iput(far, local, 1, 1, std::min(count, 100), next());
      if (form == 3) nvshmem_int_put_signal(far, local, count, signal, 1, NVSHMEM_SIGNAL_ADD, next());
      if (form == 4) nvshmem_int_put_signal_nbi(far, local, count, signal, 1, NVSHMEM_SIGNAL_ADD, next());
      nvshmem_quiet();
      std::fill_n(local, count, 0);
      if (form == 1) nvshmem_int_get_nbi(local, far, count, next());
      if (form == 2) nvshmem_int_iget(local, far, 1, 1, std::min(count, 100), next());
      if (form != 1 && form != 2) nvshmem_int_get(local, far, count, next());
      nvshmem_quiet();
      EXPECT_TRUE(std::equal(local, local + (form == 2 ? std::min(count, 100) : count), sent.begin()))
          << count << " in form " << form;
    }
  }
}

TEST(Managed, MemoryTakesTheResultsOfCollectives) {
  const Shared<int> from(pes() * kLongest);
  const auto memory = managed<int>(pes() * kLongest);
  int* to = memory.get();
  for (const int count : {1, 2, kLongest}) {
    from.fill(counting(1000 * me(), pes() * count));
    nvshmem_barrier_all();
    const int last = pes() - 1;
    nvshmem_int_broadcast(NVSHMEM_TEAM_WORLD, to, from, count, last);
    EXPECT_EQ(to[count - 1], 1000 * last + count - 1);
    nvshmem_int_fcollect(NVSHMEM_TEAM_WORLD, to, from, count);
    for (int pe = 0; pe < pes(); ++pe) EXPECT_EQ(to[pe * count], 1000 * pe);
    nvshmem_int_alltoall(NVSHMEM_TEAM_WORLD, to, from, count);
    for (int pe = 0; pe < pes(); ++pe) EXPECT_EQ(to[pe * count], 1000 * pe + me() * count);
    nvshmem_int_max_reducescatter(NVSHMEM_TEAM_WORLD, to, from, count);
    EXPECT_EQ(to[count - 1], 1000 * last + me() * count + count - 1);
  }
}

TEST(Managed, MemoryHoldsTheArraysOfAWait) {
  const Shared<int> words(3);
  const auto indices = managed<std::size_t>(3);
  const auto status = managed<int>(3);
  const auto values = managed<int>(3);
  status[0] = 1;
  values[1] = 1;
  EXPECT_EQ(
      nvshmem_int_wait_until_some_vector(words, 3, indices.get(), status.get(), NVSHMEM_CMP_EQ, values.get()),
      1);
  EXPECT_EQ(indices[0], 2);
}

}  // namespace
}  // namespace farheap::testing
