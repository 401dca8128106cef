// How NVSHMEM's calls are made by a host thread, and in the order of a stream. in_kernel.cuh has the third
// way, with the same members.
#pragma once

#include <cuda_runtime.h>

#include "farheap/collectives.hpp"
#include "farheap/words.hpp"
#include "library.h"

namespace farheap::nvshmem {

/// What a test gives if the words do not meet its condition.
inline constexpr std::size_t kUnmet = SIZE_MAX;

class HostCall {
 public:
  explicit HostCall(const char* name) : name_(name) {}

  [[noreturn]] void refuse(const char* reason) const { farheap_nvshmem_die(name_, reason); }

 protected:
  void must(farheap_status status) const {
    if (status != FARHEAP_OK) refuse(farheap_last_error());
  }
  const char* name() const { return name_; }

 private:
  const char* name_;
};

class OnHost : public HostCall {
 public:
  using HostCall::HostCall;

  static int my_pe() { return farheap_nvshmem_my_pe(); }
  static int n_pes() { return farheap_nvshmem_n_pes(); }
  int team_my_pe(nvshmem_team_t team) const { return farheap_team_rank(find(team)); }
  int team_n_pes(nvshmem_team_t team) const { return farheap_team_size(find(team)); }
  int translate(nvshmem_team_t from, int pe, nvshmem_team_t to) const {
    return farheap_team_translate(find(from), pe, find(to));
  }
  void* peer_pointer(const void* pointer, int pe) const {
    void* peer = nullptr;
    return farheap_peer_pointer(job(), pointer, pe, &peer) == FARHEAP_OK ? peer : nullptr;
  }
  [[noreturn]] static void exit_all(int status) { farheap_nvshmem_exit_all(status); }

  void put(const Transfer& data) const {
    must(farheap_put(job(), data.to, data.from, data.bytes, data.rank));
  }
  void get(const Transfer& data) const {
    must(farheap_get(job(), data.to, data.from, data.bytes, data.rank));
  }
  void put_nbi(const Transfer& data) const {
    must(farheap_put_nbi(job(), data.to, data.from, data.bytes, data.rank));
  }
  void get_nbi(const Transfer& data) const {
    must(farheap_get_nbi(job(), data.to, data.from, data.bytes, data.rank));
  }
  template <class T>
  void put_value(T* to, T value, int pe) const {
    put({to, &value, sizeof value, pe});
  }
  template <class T>
  T get_value(const T* from, int pe) const {
    T value{};
    get({&value, from, sizeof value, pe});
    return value;
  }
  void put_rows(const Strided& rows) const {
    must(farheap_put_strided(job(), &rows));
    quiet();
  }
  void get_rows(const Strided& rows) const {
    must(farheap_get_strided(job(), &rows));
    quiet();
  }
  void put_signal(const Transfer& data, const Update<std::uint64_t>& signal) const {
    must(farheap_put_update(job(), &data, &signal));
  }
  void put_signal_nbi(const Transfer& data, const Update<std::uint64_t>& signal) const {
    must(farheap_put_update_nbi(job(), &data, &signal));
  }

  void apply(const farheap_update& update, int pe) const { must(farheap_apply(job(), &update, nullptr, pe)); }
  template <class Word>
  Word fetch(const Update<Word>& update, int pe) const {
    Word old{};
    must(farheap_apply(job(), &update, &old, pe));
    return old;
  }

  std::uint64_t read_signal(const std::uint64_t* word) const { return get_value(word, my_pe()); }
  /// The word may change again before it is read, and the value that is returned must meet the condition.
  std::uint64_t await_signal(const Watch& watch) const {
    const auto compare = static_cast<Compare>(watch.compare);
    for (;;) {
      wait(watch);
      if (compare == Compare::equal) return watch.value;
      const std::uint64_t seen = read_signal(static_cast<const std::uint64_t*>(watch.words));
      if (holds(compare, seen, watch.value)) return seen;
    }
  }
  std::size_t wait(const Watch& watch) const { return look(watch, FARHEAP_FOREVER); }
  std::size_t test(const Watch& watch) const { return look(watch, 0); }

  void fence() const { must(farheap_fence(job())); }
  void quiet() const { must(farheap_quiet(job())); }
  int run(nvshmem_team_t team, const farheap_collective& collective) const {
    farheap_nvshmem_run(name(), team, &collective, nullptr);
    return NVSHMEMX_SUCCESS;
  }
  int run_barrier(nvshmem_team_t team, const farheap_collective& collective) const {
    return run(team, collective);
  }

 private:
  farheap_job* job() const { return farheap_nvshmem_job(name(), false); }
  farheap_team* find(nvshmem_team_t team) const { return farheap_nvshmem_team(name(), team); }
  std::size_t look(const Watch& watch, std::uint64_t timeout_ns) const {
    std::size_t met = kUnmet;
    if (const farheap_status status = farheap_wait_words(job(), &watch, timeout_ns, &met);
        status != FARHEAP_TIMED_OUT)
      must(status);
    return met;
  }
};

/// A stream has no use for a transfer that returns early, so the non-blocking forms are the blocking ones.
class OnStream : public HostCall {
 public:
  OnStream(const char* name, cudaStream_t stream) : HostCall(name), stream_(stream) {
#ifdef CUDA_API_PER_THREAD_DEFAULT_STREAM
    if (stream_ == nullptr) stream_ = cudaStreamPerThread;
#endif
  }

  void put(const Transfer& data) const { must(farheap_stream_put(job(), &data, nullptr, 0, stream_)); }
  void get(const Transfer& data) const { must(farheap_stream_get(job(), &data, stream_)); }
  void put_nbi(const Transfer& data) const { put(data); }
  void get_nbi(const Transfer& data) const { get(data); }
  template <class T>
  void put_value(T* to, T value, int pe) const {
    const Transfer data{to, &value, sizeof value, pe};
    must(farheap_stream_put_value(job(), &data, stream_));
  }
  /// It returns the value, so it has to wait for the stream.
  template <class T>
  T get_value(const T* from, int pe) const {
    if (const cudaError_t error = cudaStreamSynchronize(stream_); error != cudaSuccess)
      refuse(cudaGetErrorString(error));
    return OnHost(name()).get_value(from, pe);
  }
  void put_rows(const Strided& rows) const { must(farheap_stream_put_strided(job(), &rows, stream_)); }
  void get_rows(const Strided& rows) const { must(farheap_stream_get_strided(job(), &rows, stream_)); }
  void put_signal(const Transfer& data, const Update<std::uint64_t>& signal) const {
    must(farheap_stream_put_update(job(), &data, &signal, stream_));
  }
  void put_signal_nbi(const Transfer& data, const Update<std::uint64_t>& signal) const {
    put_signal(data, signal);
  }
  void apply(const Update<std::uint64_t>& signal, int pe) const {
    put_signal({nullptr, nullptr, 0, pe}, signal);
  }

  void wait(const Watch& watch) const { must(farheap_stream_wait_words(job(), &watch, stream_)); }
  void quiet() const { must(farheap_stream_quiet(job(), stream_)); }
  int run(nvshmem_team_t team, const farheap_collective& collective) const {
    farheap_nvshmem_run(name(), team, &collective, &stream_);
    return NVSHMEMX_SUCCESS;
  }
  int run_barrier(nvshmem_team_t team, const farheap_collective& collective) const {
    return run(team, collective);
  }

 private:
  farheap_job* job() const { return farheap_nvshmem_job(name(), true); }

  cudaStream_t stream_;
};

}  // namespace farheap::nvshmem
