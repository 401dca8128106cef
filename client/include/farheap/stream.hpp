// Operations in the order of a CUDA stream. They only launch kernels, so they can be captured in a graph.
#pragma once

#include "farheap/error.hpp"
#include "farheap/words.hpp"

namespace farheap {

/// A view from `Job::on`, which owns neither the job nor the stream. When later work on the stream starts, a
/// put's source can be reused and a get has its data. Collectives go on a stream through `Team::run`.
class Stream {
 public:
  template <class T>
  void put(T* to, const T* from, std::size_t count, int rank) const {
    put_signal(to, from, count, DeviceCounter(), rank);
  }
  template <class T>
  void get(T* to, const T* from, std::size_t count, int rank) const {
    const Transfer data = transfer(to, from, count, rank);
    impl::check(farheap_stream_get(job_, &data, stream_));
  }
  template <class T>
  void put_value(T* to, impl::Exactly<T> value, int rank) const {
    const Transfer data = transfer(to, &value, 1, rank);
    impl::check(farheap_stream_put_value(job_, &data, stream_));
  }
  void put(const Strided& rows) const { impl::check(farheap_stream_put_strided(job_, &rows, stream_)); }
  void get(const Strided& rows) const { impl::check(farheap_stream_get_strided(job_, &rows, stream_)); }
  template <class T>
  void put_signal(T* to, const T* from, std::size_t count, DeviceCounter counter, int rank,
                  std::uint64_t amount = 1) const {
    const Transfer data = transfer(to, from, count, rank);
    impl::check(farheap_stream_put(job_, &data, counter.get(), amount, stream_));
  }
  template <class T, class Word>
  void put_signal(T* to, const T* from, std::size_t count, const Update<Word>& update, int rank) const {
    const Transfer data = transfer(to, from, count, rank);
    impl::check(farheap_stream_put_update(job_, &data, &update, stream_));
  }
  void signal(DeviceCounter counter, int rank, std::uint64_t amount = 1) const {
    put_signal<char>(nullptr, nullptr, 0, counter, rank, amount);
  }
  template <class Word>
  void apply(const Update<Word>& update, int rank) const {
    put_signal<char>(nullptr, nullptr, 0, update, rank);
  }

  void wait(DeviceCounter counter, std::uint64_t at_least) const {
    impl::check(farheap_stream_wait(job_, counter.get(), at_least, stream_));
  }
  /// Waits for `amount` more than earlier takes did, so that each replay of a graph waits afresh.
  void take(DeviceCounter counter, std::uint64_t amount = 1) const {
    impl::check(farheap_stream_take(job_, counter.get(), amount, stream_));
  }
  void wait(const Watch& watch) const { impl::check(farheap_stream_wait_words(job_, &watch, stream_)); }
  void quiet() const { impl::check(farheap_stream_quiet(job_, stream_)); }

 private:
  friend class Job;
  Stream(farheap_job* job, void* stream) : job_(job), stream_(stream) {}

  farheap_job* job_;
  void* stream_;
};

}  // namespace farheap
