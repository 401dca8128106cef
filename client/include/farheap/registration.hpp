// One rank's own memory, offered to every rank of its job.
#pragma once

#include <memory>
#include <utility>

#include "farheap/error.hpp"
#include "farheap/handles.hpp"

namespace farheap {

/// Destroying it deregisters, which waits for transfers under way. Free the memory only after that.
class Registration {
 public:
  Registration() = default;
  Registration(Registration&& other) noexcept { *this = std::move(other); }
  Registration& operator=(Registration&& other) noexcept {
    job_.swap(other.job_);
    std::swap(parts_, other.parts_);
    other.end();
    return *this;
  }
  ~Registration() { end(); }

  /// As destruction does, but reports a failure.
  void deregister() { impl::check(end()); }

  /// What other ranks need. It is plain bytes.
  const Remote& remote() const noexcept { return parts_.remote; }
  void* data() const noexcept { return parts_.data; }
  /// From `Job::register_new`: what any CUDA program can pass to `cudaIpcOpenMemHandle`.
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
