/// @file
/// Registered memory: one rank's own memory, which every rank of its job can read and write.
#pragma once

#include <memory>
#include <utility>

#include "farheap/error.hpp"
#include "farheap/handles.hpp"

namespace farheap {

/// Owns a registration, but not the program's memory that is registered. Free that memory only after the
/// registration has ended.
class Registration {
 public:
  /// Makes an object that owns no registration.
  Registration() = default;
  /// Takes over the registration of `other`.
  Registration(Registration&& other) noexcept { *this = std::move(other); }
  /// Ends the current registration, and takes over that of `other`.
  Registration& operator=(Registration&& other) noexcept {
    job_.swap(other.job_);
    std::swap(parts_, other.parts_);
    other.end();
    return *this;
  }
  /// Ends the registration, waits for the transfers that any rank has started, and ignores any failure.
  ~Registration() { end(); }

  /// Ends the registration as the destructor does, but throws if that fails.
  void deregister() { impl::check(end()); }

  /// Returns the handle that other ranks need. It is plain bytes, so you can send it in any way.
  const Remote& remote() const noexcept { return parts_.remote; }
  /// Returns the address of the memory in this process.
  void* data() const noexcept { return parts_.data; }
  /// For memory from `Job::register_new`, returns the handle that any CUDA program can pass to
  /// `cudaIpcOpenMemHandle`.
  const farheap_cuda_ipc& cuda_ipc() const noexcept { return parts_.ipc; }

 private:
  friend class Job;
  Registration(std::shared_ptr<farheap_job> job, void* pointer, std::size_t bytes) : job_(std::move(job)) {
    parts_.data = pointer;
    impl::check(farheap_register(job_.get(), pointer, bytes, &parts_.remote));
  }
  Registration(std::shared_ptr<farheap_job> job, std::size_t bytes) : job_(std::move(job)) {
    impl::check(farheap_register_new(job_.get(), bytes, &parts_.data, &parts_.ipc, &parts_.remote));
  }

  farheap_status end() noexcept {
    const std::shared_ptr<farheap_job> job = std::move(job_);
    return job ? farheap_deregister(job.get(), &parts_.remote) : FARHEAP_OK;
  }

  std::shared_ptr<farheap_job> job_;
  struct {
    Remote remote;
    void* data;
    farheap_cuda_ipc ipc;
  } parts_{};
};

}  // namespace farheap
