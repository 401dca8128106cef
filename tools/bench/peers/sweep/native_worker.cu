// The sweep's worker for farheap's own interface, in GPU memory.
#include <farheap/device.cuh>
#include <farheap/farheap.hpp>

#include "gpu_backend.cuh"

namespace peers {
namespace {

__host__ __device__ farheap::Transfer transfer_of(const Copy& copy) {
  return {copy.to, copy.from, copy.bytes, copy.rank};
}

__host__ __device__ farheap::Strided rows_of(const Copy& first, std::size_t count, std::ptrdiff_t to_stride,
                                             std::ptrdiff_t from_stride) {
  return {transfer_of(first), count, to_stride, from_stride};
}

__host__ __device__ farheap::Update<Word> update_of(const Signal& signal) {
  return signal.adds ? farheap::atomic::add(signal.word, signal.value)
                     : farheap::atomic::set(signal.word, signal.value);
}

template <Scope kScope>
struct InKernel {
  static constexpr Offers kOffers =
      kCopies | kSignals | (kScope == Scope::thread ? kWords | kRoundTrips : kStrided | kBatches);

  __device__ static auto group() {
    if constexpr (kScope == Scope::thread) {
      return farheap::thread;
    } else if constexpr (kScope == Scope::warp) {
      return farheap::warp;
    } else {
      return farheap::block;
    }
  }

  __device__ void put(const Copy& copy) const {
    device.put_nbi(group(), copy.to, copy.from, copy.bytes, copy.rank);
  }
  __device__ void get(const Copy& copy) const {
    device.get_nbi(group(), copy.to, copy.from, copy.bytes, copy.rank);
  }
  __device__ void put_signal(const Copy& copy, const Signal& signal) const {
    device.put_signal_nbi(group(), copy.to, copy.from, copy.bytes, update_of(signal), copy.rank);
  }
  __device__ void put_value(Word* to, Word value, int rank) const { device.put_value(to, value, rank); }
  __device__ Word get_value(const Word* from, int rank) const {
    Word value = 0;
    device.get_value(&value, from, rank);
    return value;
  }
  __device__ void add(Word* word, int rank) const { device.apply(farheap::atomic::add(word, 1), rank); }
  __device__ Word fetch_add(Word* word, int rank) const {
    return device.fetch(farheap::atomic::add(word, 1), rank);
  }
  __device__ void signal(const Signal& signal, int rank) const { device.apply(update_of(signal), rank); }
  __device__ void wait(Word* word, Word value) const {
    device.wait(group(), farheap::until(word, farheap::Compare::at_least, value));
  }
  __device__ void put_strided(const Copy& first, unsigned count, std::size_t to_stride,
                              std::size_t from_stride) const {
    device.put_nbi(group(), rows_of(first, count, to_stride, from_stride));
  }
  __device__ void get_strided(const Copy& first, unsigned count, std::size_t to_stride,
                              std::size_t from_stride) const {
    device.get_nbi(group(), rows_of(first, count, to_stride, from_stride));
  }
  __device__ void put_batch(unsigned first, unsigned count) const {
    device.put_nbi(group(), batch + first, count);
  }
  __device__ void get_batch(unsigned first, unsigned count) const {
    device.get_nbi(group(), batch + first, count);
  }

  farheap::Device device;
  const farheap::Transfer* batch;
};

struct OnStream {
  static constexpr Offers kOffers = kCopies | kSignals | kRoundTrips | kStrided;

  void put(const Copy& copy) const { stream.put(copy.to, copy.from, copy.bytes, copy.rank); }
  void get(const Copy& copy) const { stream.get(copy.to, copy.from, copy.bytes, copy.rank); }
  void put_signal(const Copy& copy, const Signal& signal) const {
    stream.put_signal(copy.to, copy.from, copy.bytes, update_of(signal), copy.rank);
  }
  void signal(const Signal& signal, int rank) const { stream.apply(update_of(signal), rank); }
  void wait(Word* word, Word value) const {
    stream.wait(farheap::until(word, farheap::Compare::at_least, value));
  }
  void put_strided(const Copy& first, unsigned count, std::size_t to_stride, std::size_t from_stride) const {
    stream.put(rows_of(first, count, to_stride, from_stride));
  }
  void get_strided(const Copy& first, unsigned count, std::size_t to_stride, std::size_t from_stride) const {
    stream.get(rows_of(first, count, to_stride, from_stride));
  }
  void quiet() const { stream.quiet(); }

  farheap::Stream stream;
};

struct OnHost {
  static constexpr Offers kOffers = kCopies | kStrided | kBatches | kAllocation;

  void put(const Copy& copy) const { job.put_nbi(copy.to, copy.from, copy.bytes, copy.rank); }
  void get(const Copy& copy) const { job.get_nbi(copy.to, copy.from, copy.bytes, copy.rank); }
  void put_strided(const Copy& first, unsigned count, std::size_t to_stride, std::size_t from_stride) const {
    job.put_nbi(rows_of(first, count, to_stride, from_stride));
  }
  void get_strided(const Copy& first, unsigned count, std::size_t to_stride, std::size_t from_stride) const {
    job.get_nbi(rows_of(first, count, to_stride, from_stride));
  }
  void put_batch(unsigned first, unsigned count) const { job.put_nbi(batch + first, count); }
  void get_batch(unsigned first, unsigned count) const { job.get_nbi(batch + first, count); }
  void quiet() const { job.quiet(); }
  std::shared_ptr<char> allocate(std::size_t bytes) const {
    const auto array =
        std::make_shared<farheap::Array<char>>(job.allocate<char>(bytes, farheap::Memory::gpu, 256));
    return {array, array->data()};
  }

  const farheap::Job& job;
  const farheap::Transfer* batch;
};

class Native {
 public:
  explicit Native(const Group&) : job_(farheap::join()), device_(job_.device()) {}

  /// Lists the transfers of a batch, in host memory and in GPU memory.
  void prepare(const Work& work) {
    const Shape& shape = work.shape;
    if ((offers(shape.operation) & kBatches) == 0) return;
    batch_.clear();
    for (unsigned item = 0; item < shape.count; ++item)
      batch_.push_back(transfer_of(shape.gets() ? work.get(item) : work.put(item)));
    gpu_batch_.reset(allocate_plainly<farheap::Transfer>(shape.count), cudaFree);
    check(
        cudaMemcpy(gpu_batch_.get(), batch_.data(), shape.count * sizeof batch_[0], cudaMemcpyHostToDevice));
  }

  OnHost on_host() const { return {job_, batch_.data()}; }
  OnStream on_stream(cudaStream_t stream) const { return {job_.on(stream)}; }
  template <Scope kScope>
  InKernel<kScope> in_kernel() const {
    return {device_, gpu_batch_.get()};
  }

 private:
  farheap::Job job_;
  farheap::Device device_;
  std::vector<farheap::Transfer> batch_;
  std::shared_ptr<farheap::Transfer> gpu_batch_;
};

}  // namespace
}  // namespace peers

int main(int argc, char** argv) {
  peers::run_trial(argc, argv, peers::run_shapes<peers::GpuBackend<peers::Native>>);
}
