// The C++ interface of farheap: owners and types over farheap.h, whose comments say what each call does.
// Counts are in elements, and every failure is a `farheap::Error`.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <memory>
#include <stdexcept>
#include <string>
#include <utility>

#include "farheap/farheap.h"
#include "farheap/handles.hpp"

namespace farheap {

enum class Memory { host = FARHEAP_HOST, gpu = FARHEAP_GPU };
enum class Path { direct = FARHEAP_DIRECT, proxied = FARHEAP_PROXIED };

namespace impl {
inline std::uint64_t nanoseconds_of(std::chrono::nanoseconds time) {
  return time.count() > 0 ? static_cast<std::uint64_t>(time.count()) : 0;
}
}  // namespace impl

class Error : public std::runtime_error {
 public:
  Error(farheap_status status, const std::string& message) : std::runtime_error(message), status_(status) {}
  farheap_status status() const noexcept { return status_; }

 private:
  farheap_status status_;
};

/// What is left empty or zero takes the default that `farheap_options` names.
struct Options {
  std::string socket;
  std::string name;
  std::string secret;
  int rank = 0;
  int size = 0;
  std::chrono::nanoseconds join_timeout{};
  std::chrono::nanoseconds timeout{};
};

/// This rank's part of an allocation. It may outlive its `Job`, and its memory stays mapped while it does.
template <class T>
class Array {
 public:
  Array() = default;
  Array(Array&& other) noexcept { swap(other); }
  Array& operator=(Array other) noexcept {
    swap(other);
    return *this;
  }
  ~Array() {
    if (job_) farheap_release(job_.get(), data_);
  }

  T* data() const noexcept { return data_; }
  std::size_t size() const noexcept { return size_; }
  T& operator[](std::size_t index) const noexcept { return data_[index]; }
  T* begin() const noexcept { return data_; }
  T* end() const noexcept { return data_ + size_; }

 private:
  friend class Job;
  Array(std::shared_ptr<farheap_job> job, T* data, std::size_t size)
      : job_(std::move(job)), data_(data), size_(size) {}
  void swap(Array& other) noexcept {
    job_.swap(other.job_);
    std::swap(data_, other.data_);
    std::swap(size_, other.size_);
  }

  std::shared_ptr<farheap_job> job_;
  T* data_ = nullptr;
  std::size_t size_ = 0;
};

/// One or more counters on every rank. Where one is expected, this stands for the first.
class Counter {
 public:
  Counter() = default;

  DeviceCounter device() const noexcept { return DeviceCounter(words_.data()); }
  operator DeviceCounter() const noexcept { return device(); }
  DeviceCounter operator[](std::size_t index) const noexcept { return device()[index]; }
  std::size_t size() const noexcept { return words_.size(); }

 private:
  friend class Job;
  explicit Counter(Array<farheap_counter> words) : words_(std::move(words)) {}

  Array<farheap_counter> words_;
};

/// This process's place in a job. Destroying it leaves the job; if an exception is the cause, it fails the
/// job.
class Job {
 public:
  /// Takes over a handle from `farheap_join`.
  explicit Job(farheap_job* handle) : job_(handle, farheap_close) {}
  Job(Job&&) noexcept = default;
  Job& operator=(Job other) noexcept {
    job_.swap(other.job_);
    return *this;
  }
  ~Job() {
    if (!job_) return;
    if (std::uncaught_exceptions() > exceptions_at_start_)
      farheap_abandon(handle(), "an exception ended its part");
    farheap_leave(handle());
  }

  /// As destruction does, but reports a failure.
  void leave() { check(farheap_leave(handle())); }
  void abandon(const std::string& reason) noexcept { farheap_abandon(handle(), reason.c_str()); }
  /// Throws if the job has failed.
  void check() const { check(farheap_check(handle())); }

  int rank() const noexcept { return farheap_rank(handle()); }
  int size() const noexcept { return farheap_size(handle()); }
  std::string node_of(int rank) const {
    const char* name = "";
    check(farheap_node_of(handle(), rank, &name));
    return name;
  }
  Path path_to(int rank) const {
    farheap_path path = FARHEAP_PROXIED;
    check(farheap_path_to(handle(), rank, &path));
    return static_cast<Path>(path);
  }

  template <class T>
  Array<T> allocate(std::size_t count, Memory memory, std::size_t alignment = alignof(T)) {
    void* data = nullptr;
    check(farheap_allocate(handle(), static_cast<farheap_memory>(memory), impl::bytes_of<T>(count), alignment,
                           &data));
    return Array<T>(job_, static_cast<T*>(data), count);
  }
  Counter counter(Memory memory, std::size_t count = 1) {
    return Counter(allocate<farheap_counter>(count, memory));
  }

  template <class T>
  T* peer_pointer(T* pointer, int rank) const {
    void* peer = nullptr;
    check(farheap_peer_pointer(handle(), pointer, rank, &peer));
    return static_cast<T*>(peer);
  }
  /// Pass it to kernels by value. They include farheap/device.cuh.
  DeviceHandle device() const {
    DeviceHandle device{};
    check(farheap_device_handle(handle(), FARHEAP_LAYOUT, &device));
    return device;
  }

  template <class T>
  void put(T* to, const T* from, std::size_t count, int rank) const {
    check(farheap_put(handle(), to, from, impl::bytes_of<T>(count), rank));
  }
  template <class T>
  void put_nbi(T* to, const T* from, std::size_t count, int rank) const {
    check(farheap_put_nbi(handle(), to, from, impl::bytes_of<T>(count), rank));
  }
  template <class T>
  void get(T* to, const T* from, std::size_t count, int rank) const {
    check(farheap_get(handle(), to, from, impl::bytes_of<T>(count), rank));
  }
  template <class T>
  void get_nbi(T* to, const T* from, std::size_t count, int rank) const {
    check(farheap_get_nbi(handle(), to, from, impl::bytes_of<T>(count), rank));
  }

  template <class T>
  void put_signal(T* to, const T* from, std::size_t count, DeviceCounter counter, int rank,
                  std::uint64_t amount = 1) const {
    check(farheap_put_signal(handle(), to, from, impl::bytes_of<T>(count), counter.get(), amount, rank));
  }
  template <class T>
  void put_signal_nbi(T* to, const T* from, std::size_t count, DeviceCounter counter, int rank,
                      std::uint64_t amount = 1) const {
    check(farheap_put_signal_nbi(handle(), to, from, impl::bytes_of<T>(count), counter.get(), amount, rank));
  }
  void signal(DeviceCounter counter, int rank, std::uint64_t amount = 1) const {
    check(farheap_put_signal(handle(), nullptr, nullptr, 0, counter.get(), amount, rank));
  }

  std::uint64_t read(DeviceCounter counter) const {
    std::uint64_t value = 0;
    check(farheap_read_counter(handle(), counter.get(), &value));
    return value;
  }
  void wait(DeviceCounter counter, std::uint64_t at_least) const {
    check(farheap_wait(handle(), counter.get(), at_least, FARHEAP_FOREVER));
  }
  /// Returns false if `timeout` passes first. The job goes on.
  bool wait(DeviceCounter counter, std::uint64_t at_least, std::chrono::nanoseconds timeout) const {
    const farheap_status status =
        farheap_wait(handle(), counter.get(), at_least, impl::nanoseconds_of(timeout));
    if (status != FARHEAP_TIMED_OUT) check(status);
    return status == FARHEAP_OK;
  }

  void fence() const { check(farheap_fence(handle())); }
  void quiet() const { check(farheap_quiet(handle())); }
  void barrier() const { check(farheap_barrier(handle())); }

  farheap_job* handle() const noexcept { return job_.get(); }

 private:
  friend Job join(const Options& options);
  static void check(farheap_status status) {
    if (status != FARHEAP_OK) throw Error(status, farheap_last_error());
  }

  std::shared_ptr<farheap_job> job_;
  int exceptions_at_start_ = std::uncaught_exceptions();
};

/// Returns once every rank has called it.
inline Job join(const Options& options = {}) {
  const farheap_options plain{sizeof plain,
                              options.socket.c_str(),
                              options.name.c_str(),
                              options.secret.c_str(),
                              options.rank,
                              options.size,
                              impl::nanoseconds_of(options.join_timeout),
                              impl::nanoseconds_of(options.timeout)};
  farheap_job* handle = nullptr;
  Job::check(farheap_join(&plain, &handle));
  return Job(handle);
}

}  // namespace farheap
