// The little state that a process has apart from its jobs, and what a fork does to it.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <thread>

#include "common/descriptor.hpp"

namespace farheap::client {

/// Changes in a forked child, which must neither use nor end its parent's jobs.
std::uint64_t process_generation();

/// A thread that takes none of the program's signals.
std::thread start_thread(std::function<void()> body);
/// Whether a thread of this name is the CUDA driver's. A program's threads have its own name, which may be
/// alike.
bool is_driver_thread_name(std::string_view name);
/// Whether the process may have a thread other than the caller, the library's and the CUDA driver's.
bool has_other_program_threads();

/// A descriptor that a forked child closes at once. If it did not, it would hide its parent's death.
class UninheritedDescriptor {
 public:
  /// No fork can come between `open` and the descriptor's listing.
  explicit UninheritedDescriptor(const std::function<Descriptor()>& open);
  UninheritedDescriptor(const UninheritedDescriptor&) = delete;
  UninheritedDescriptor& operator=(const UninheritedDescriptor&) = delete;
  ~UninheritedDescriptor();

  const Descriptor& get() const { return descriptor_; }

 private:
  Descriptor descriptor_;
};

/// A copy of a descriptor, for the library to keep for long. Beyond the first quarter of the process's soft
/// limit the copies take numbers above that limit, where the hard limit leaves room. Null if the copy would
/// need the last quarter of the numbers, which is left to the program.
std::shared_ptr<const UninheritedDescriptor> keep_descriptor(int descriptor);

/// How many jobs of this name the process has joined. It keeps a rank that joins again from meeting one that
/// is still joining the job before.
std::uint32_t joins_so_far(const std::string& job_name);
void count_join(const std::string& job_name);

/// The unique id that the process last had by way of a notice in the home directory, or nothing.
std::string recall_id(const std::string& rendezvous_path);
void remember_id(const std::string& rendezvous_path, const std::string& id);

}  // namespace farheap::client
