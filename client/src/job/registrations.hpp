// The memory that a rank has registered, so that every rank of the job can read and write it.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>

#include "client/src/job/job_state.hpp"

namespace farheap::client {

/// Any thread may use it. The job's control mutex protects its state.
class Registrations {
 public:
  explicit Registrations(JobState& state) : state_(state) {}

  /// Has the daemon map the program's own memory, and returns its handle.
  farheap_remote register_memory(void* pointer, std::uint64_t bytes);
  /// Has the daemon allocate GPU memory, maps it at `pointer`, and returns its handle.
  farheap_remote register_new(std::uint64_t bytes, void*& pointer, farheap_cuda_ipc& ipc);
  /// Ends a registration, and returns once no transfer touches the memory any more.
  void deregister(const farheap_remote& remote);

 private:
  // The caller of these two holds the control mutex.
  void offer(const Descriptor& memory, std::uint64_t bytes);
  farheap_remote send_registration(const wire::Request& request, std::string* cuda_ipc = nullptr);

  JobState& state_;
  /// The mapping of each region from `register_new`, and null for a region of the program's own memory.
  std::map<std::uint32_t, std::unique_ptr<cuda::OpenedMemory>> regions_;
};

}  // namespace farheap::client
