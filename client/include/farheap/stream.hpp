/// @file
/// Operations in the order of a CUDA stream. They only launch kernels, so they can be captured in a CUDA
/// graph.
#pragma once

#include "farheap/error.hpp"
#include "farheap/words.hpp"

namespace farheap {

/// Queues operations on a stream. `Job::on` makes it, and it owns neither the job nor the stream. A kernel
/// must be able to address the local buffers. To queue a collective, use `Team::run`.
class Stream {
 public:
  /// Queues a put to `rank`. Later work on the stream can reuse `from`.
  template <class T>
  void put(T* to, const T* from, std::size_t count, int rank) const {
    put_signal(to, from, count, DeviceCounter(), rank);
  }
  /// Queues a get from `rank`. Later work on the stream sees the data in `to`.
  template <class T>
  void get(T* to, const T* from, std::size_t count, int rank) const {
    const Transfer data = transfer(to, from, count, rank);
    impl::check(farheap_stream_get(job_, &data, stream_));
  }
  /// Queues a put of one value of up to 8 bytes.
  template <class T>
  void put_value(T* to, impl::Exactly<T> value, int rank) const {
    const Transfer data = transfer(to, &value, 1, rank);
    impl::check(farheap_stream_put_value(job_, &data, stream_));
  }
  /// Queues the puts that `rows` describes. Later work on the stream can reuse the sources.
  void put(const Strided& rows) const { impl::check(farheap_stream_put_strided(job_, &rows, stream_)); }
  /// Queues the gets that `rows` describes. Later work on the stream sees the data.
  void get(const Strided& rows) const { impl::check(farheap_stream_get_strided(job_, &rows, stream_)); }
  /// Queues a put that then adds `amount` to `counter` on `rank`. The signal never arrives before the data.
  template <class T>
  void put_signal(T* to, const T* from, std::size_t count, DeviceCounter counter, int rank,
                  std::uint64_t amount = 1) const {
    const Transfer data = transfer(to, from, count, rank);
    impl::check(farheap_stream_put(job_, &data, counter.get(), amount, stream_));
  }
  /// Queues a put that then applies `update` on `rank`. The update never takes effect before the data has
  /// arrived. It cannot be a compare-and-swap.
  template <class T, class Word>
  void put_signal(T* to, const T* from, std::size_t count, const Update<Word>& update, int rank) const {
    const Transfer data = transfer(to, from, count, rank);
    impl::check(farheap_stream_put_update(job_, &data, &update, stream_));
  }
  /// Queues the addition of `amount` to `counter` on `rank`.
  void signal(DeviceCounter counter, int rank, std::uint64_t amount = 1) const {
    put_signal<char>(nullptr, nullptr, 0, counter, rank, amount);
  }
  /// Queues an atomic on `rank`. It cannot be a compare-and-swap.
  template <class Word>
  void apply(const Update<Word>& update, int rank) const {
    put_signal<char>(nullptr, nullptr, 0, update, rank);
  }

  /// Makes later work on the stream wait until this rank's own counter is at least `at_least`.
  void wait(DeviceCounter counter, std::uint64_t at_least) const {
    impl::check(farheap_stream_wait(job_, counter.get(), at_least, stream_));
  }
  /// Makes later work on the stream wait until the counter is `amount` higher than the total of all earlier
  /// takes. Each replay of a CUDA graph therefore waits for new signals.
  void take(DeviceCounter counter, std::uint64_t amount = 1) const {
    impl::check(farheap_stream_take(job_, counter.get(), amount, stream_));
  }
  /// Makes later work on the stream wait until the condition holds.
  void wait(const Watch& watch) const { impl::check(farheap_stream_wait_words(job_, &watch, stream_)); }
  /// Makes later work on the stream wait until the stream's earlier operations have taken effect.
  void quiet() const { impl::check(farheap_stream_quiet(job_, stream_)); }

 private:
  friend class Job;
  Stream(farheap_job* job, void* stream) : job_(job), stream_(stream) {}

  farheap_job* job_;
  void* stream_;
};

}  // namespace farheap
