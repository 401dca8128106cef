// The sweep's worker for NVSHMEM's interface. This one source is built against NVSHMEM and against farheap.
#include "../nvshmem_group.cuh"
#include "gpu_backend.cuh"

namespace peers {
namespace {

__host__ __device__ int operator_of(const Signal& signal) {
  return signal.adds ? NVSHMEM_SIGNAL_ADD : NVSHMEM_SIGNAL_SET;
}

template <Scope kScope>
struct InKernel {
  static constexpr Offers kOffers = kCopies | kSignals | (kScope == Scope::thread ? kWords | kRoundTrips : 0);

  __device__ void put(const Copy& copy) const {
    if constexpr (kScope == Scope::thread) nvshmem_putmem_nbi(copy.to, copy.from, copy.bytes, copy.rank);
    if constexpr (kScope == Scope::warp) nvshmemx_putmem_nbi_warp(copy.to, copy.from, copy.bytes, copy.rank);
    if constexpr (kScope == Scope::block)
      nvshmemx_putmem_nbi_block(copy.to, copy.from, copy.bytes, copy.rank);
  }
  __device__ void get(const Copy& copy) const {
    if constexpr (kScope == Scope::thread) nvshmem_getmem_nbi(copy.to, copy.from, copy.bytes, copy.rank);
    if constexpr (kScope == Scope::warp) nvshmemx_getmem_nbi_warp(copy.to, copy.from, copy.bytes, copy.rank);
    if constexpr (kScope == Scope::block)
      nvshmemx_getmem_nbi_block(copy.to, copy.from, copy.bytes, copy.rank);
  }
  __device__ void put_signal(const Copy& copy, const Signal& signal) const {
    const auto [to, from, bytes, rank] = copy;
    const int op = operator_of(signal);
    if constexpr (kScope == Scope::thread)
      nvshmem_putmem_signal_nbi(to, from, bytes, signal.word, signal.value, op, rank);
    if constexpr (kScope == Scope::warp)
      nvshmemx_putmem_signal_nbi_warp(to, from, bytes, signal.word, signal.value, op, rank);
    if constexpr (kScope == Scope::block)
      nvshmemx_putmem_signal_nbi_block(to, from, bytes, signal.word, signal.value, op, rank);
  }
  __device__ void put_value(Word* to, Word value, int rank) const { nvshmem_uint64_p(to, value, rank); }
  __device__ Word get_value(const Word* from, int rank) const { return nvshmem_uint64_g(from, rank); }
  __device__ void add(Word* word, int rank) const { nvshmem_uint64_atomic_add(word, 1, rank); }
  __device__ Word fetch_add(Word* word, int rank) const {
    return nvshmem_uint64_atomic_fetch_add(word, 1, rank);
  }
  __device__ void signal(const Signal& signal, int rank) const {
    nvshmemx_signal_op(signal.word, signal.value, operator_of(signal), rank);
  }
  __device__ void wait(Word* word, Word value) const {
    nvshmem_signal_wait_until(word, NVSHMEM_CMP_GE, value);
  }
};

/// Strided transfers have elements of 8 bytes, here and on the host.
struct OnStream {
  static constexpr Offers kOffers = kCopies | kSignals | kRoundTrips | kStrided;

  void put(const Copy& copy) const {
    nvshmemx_putmem_on_stream(copy.to, copy.from, copy.bytes, copy.rank, stream);
  }
  void get(const Copy& copy) const {
    nvshmemx_getmem_on_stream(copy.to, copy.from, copy.bytes, copy.rank, stream);
  }
  void put_signal(const Copy& copy, const Signal& signal) const {
    nvshmemx_putmem_signal_on_stream(copy.to, copy.from, copy.bytes, signal.word, signal.value,
                                     operator_of(signal), copy.rank, stream);
  }
  void signal(const Signal& signal, int rank) const {
    nvshmemx_signal_op_on_stream(signal.word, signal.value, operator_of(signal), rank, stream);
  }
  void wait(Word* word, Word value) const {
    nvshmemx_signal_wait_until_on_stream(word, NVSHMEM_CMP_GE, value, stream);
  }
  void put_strided(const Copy& first, unsigned count, std::size_t to_stride, std::size_t from_stride) const {
    nvshmemx_iput64_on_stream(first.to, first.from, to_stride / 8, from_stride / 8, count, first.rank,
                              stream);
  }
  void get_strided(const Copy& first, unsigned count, std::size_t to_stride, std::size_t from_stride) const {
    nvshmemx_iget64_on_stream(first.to, first.from, to_stride / 8, from_stride / 8, count, first.rank,
                              stream);
  }
  void quiet() const { nvshmemx_quiet_on_stream(stream); }

  cudaStream_t stream;
};

struct OnHost {
  static constexpr Offers kOffers = kCopies | kStrided | kAllocation;

  void put(const Copy& copy) const { nvshmem_putmem_nbi(copy.to, copy.from, copy.bytes, copy.rank); }
  void get(const Copy& copy) const { nvshmem_getmem_nbi(copy.to, copy.from, copy.bytes, copy.rank); }
  void put_strided(const Copy& first, unsigned count, std::size_t to_stride, std::size_t from_stride) const {
    nvshmem_iput64(first.to, first.from, to_stride / 8, from_stride / 8, count, first.rank);
  }
  void get_strided(const Copy& first, unsigned count, std::size_t to_stride, std::size_t from_stride) const {
    nvshmem_iget64(first.to, first.from, to_stride / 8, from_stride / 8, count, first.rank);
  }
  void quiet() const { nvshmem_quiet(); }
  std::shared_ptr<char> allocate(std::size_t bytes) const {
    return {static_cast<char*>(nvshmem_malloc(bytes)), nvshmem_free};
  }
};

class Nvshmem {
 public:
  explicit Nvshmem(const Group& group) { join_nvshmem(group); }
  Nvshmem(const Nvshmem&) = delete;
  Nvshmem& operator=(const Nvshmem&) = delete;
  ~Nvshmem() { nvshmem_finalize(); }

  void prepare(const Work&) const {}
  OnHost on_host() const { return {}; }
  OnStream on_stream(cudaStream_t stream) const { return {stream}; }
  template <Scope kScope>
  InKernel<kScope> in_kernel() const {
    return {};
  }
};

}  // namespace
}  // namespace peers

int main(int argc, char** argv) {
  peers::run_trial(argc, argv, peers::run_shapes<peers::GpuBackend<peers::Nvshmem>>);
}
