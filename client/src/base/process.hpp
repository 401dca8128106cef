// The state that the library keeps for the whole process, and what a fork does to that state.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <thread>

#include "common/descriptor.hpp"

namespace farheap::client {

/// Returns a number that is different in a forked child, which must neither use nor end its parent's jobs.
std::uint64_t process_generation();

/// Starts a thread that blocks all signals, so that it takes none of the program's.
std::thread start_thread(std::function<void()> body);
/// Whether a thread of this name belongs to the CUDA driver. The program's threads carry the program's name,
/// which may also start with "cuda".
bool is_driver_thread_name(std::string_view name);
/// Whether the process may have a thread other than the caller, the library's and the CUDA driver's.
bool has_other_program_threads();

/// A descriptor that a forked child closes at once. If the child kept it open, the daemon would not notice
/// the parent's death.
class UninheritedDescriptor {
 public:
  /// Calls `open`. No fork can happen between that call and the recording of its result.
  explicit UninheritedDescriptor(const std::function<Descriptor()>& open);
  UninheritedDescriptor(const UninheritedDescriptor&) = delete;
  UninheritedDescriptor& operator=(const UninheritedDescriptor&) = delete;
  ~UninheritedDescriptor();

  const Descriptor& get() const { return descriptor_; }

 private:
  Descriptor descriptor_;
};

/// Returns a copy of a descriptor that the library will keep for a long time.
///
/// Once the first quarter of the process's soft limit is in use, the copies get numbers above the soft limit,
/// if the hard limit leaves room. The result is null if the copy would need the last quarter of the numbers,
/// which is left to the program.
std::shared_ptr<const UninheritedDescriptor> keep_descriptor(int descriptor);

/// Returns how many jobs of this name the process has joined. A join includes this count, so that a rank's
/// second join is not matched with another rank's first.
std::uint32_t joins_so_far(const std::string& job_name);
/// Adds one to `joins_so_far`.
void count_join(const std::string& job_name);

/// Returns the unique id that the process last exchanged through this rendezvous file, or an empty string.
std::string recall_id(const std::string& rendezvous_path);
/// Sets what `recall_id` returns.
void remember_id(const std::string& rendezvous_path, const std::string& id);

}  // namespace farheap::client
