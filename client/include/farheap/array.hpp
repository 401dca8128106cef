// The owners of symmetric memory.
#pragma once

#include <memory>
#include <utility>

#include "farheap/handles.hpp"

namespace farheap {

enum class Memory { host = FARHEAP_HOST, gpu = FARHEAP_GPU };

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

/// One or more counters on every rank. Where one is expected, this stands for the first.
class Counter {
 public:
  Counter() = default;

  DeviceCounter device() const noexcept { return DeviceCounter(words_.data()); }
  operator DeviceCounter() const noexcept { return device(); }
  DeviceCounter operator[](std::size_t index) const noexcept { return device()[index]; }
  std::size_t size() const noexcept { return words_.size(); }

 private:
  friend class Team;
  explicit Counter(Array<farheap_counter> words) : words_(std::move(words)) {}

  Array<farheap_counter> words_;
};

}  // namespace farheap
