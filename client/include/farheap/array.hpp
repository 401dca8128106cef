/// @file
/// The types that own symmetric memory.
#pragma once

#include <memory>
#include <utility>

#include "farheap/handles.hpp"

namespace farheap {

/// A kind of memory.
enum class Memory {
  host = FARHEAP_HOST,  ///< Host memory.
  gpu = FARHEAP_GPU     ///< The memory of the caller's GPU.
};

/// Owns this rank's part of an allocation. It may outlive its `Job`, and the memory stays mapped while it
/// does.
template <class T>
class Array {
 public:
  /// Makes an array that owns nothing.
  Array() = default;
  /// Takes over the allocation of `other`.
  Array(Array&& other) noexcept { swap(other); }
  /// Releases the current allocation, and takes over that of `other`.
  Array& operator=(Array other) noexcept {
    swap(other);
    return *this;
  }
  /// Releases the allocation. This is not collective, and never waits.
  ~Array() {
    if (job_) farheap_release(job_.get(), data_);
  }

  /// Returns the address of the first element.
  T* data() const noexcept { return data_; }
  /// Returns the number of elements.
  std::size_t size() const noexcept { return size_; }
  /// Returns an element, without a bounds check. For GPU memory, the host may only take the element's
  /// address.
  T& operator[](std::size_t index) const noexcept { return data_[index]; }
  /// Returns the address of the first element.
  T* begin() const noexcept { return data_; }
  /// Returns the address after the last element.
  T* end() const noexcept { return data_ + size_; }

 private:
  friend class Job;
  friend class Team;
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

/// Owns one or more counters, which exist on every rank. Where one counter is expected, it stands for the
/// first.
class Counter {
 public:
  /// Makes an object that owns no counter.
  Counter() = default;

  /// Returns a reference to the first counter, which kernels can use.
  DeviceCounter device() const noexcept { return DeviceCounter(words_.data()); }
  /// Converts to a reference to the first counter.
  operator DeviceCounter() const noexcept { return device(); }
  /// Returns a reference to the counter with this index.
  DeviceCounter operator[](std::size_t index) const noexcept { return device()[index]; }
  /// Returns the number of counters.
  std::size_t size() const noexcept { return words_.size(); }

 private:
  friend class Team;
  explicit Counter(Array<farheap_counter> words) : words_(std::move(words)) {}

  Array<farheap_counter> words_;
};

}  // namespace farheap
