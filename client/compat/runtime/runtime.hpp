// What OpenSHMEM and NVSHMEM have in common: one job for the whole process, teams named by number, an
// allocator that returns null, and failures that end the process. Each library has its own copy.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string_view>

#include "client/compat/runtime/teams.hpp"

namespace farheap::compat {

/// The process's job, teams and allocations, between the program's init and finalize.
class Runtime {
 public:
  /// Joins the job, unless the runtime has been started already. Starts and finishes nest, and it returns
  /// whether this start is the outermost.
  static bool start(const farheap_options* options);
  /// Counts one finish, and returns whether it is the outermost. The caller must then call `finish`.
  static bool is_last_finish();
  /// Runs a barrier, leaves the job and unmaps its memory.
  static void finish();

  /// Returns the runtime, or null unless the process is between a start and its finish.
  static Runtime* find() { return current_; }
  /// Returns the runtime, and throws if there is none.
  static Runtime& get() { return current_ != nullptr ? *current_ : throw_not_started(); }
  /// The rank and the size are -1 before the start, and keep their values after the finish.
  static int rank() { return rank_; }
  static int size() { return size_; }

  /// Writes a line that names this rank and the program's call.
  static void log(std::string_view call, std::string_view text);
  /// Fails the job and ends the process. It prints `reason`, unless the cause is another rank's `exit_all`.
  [[noreturn]] static void die(std::string_view call, std::string_view reason) noexcept;
  /// The same, with the exception that is being handled as the reason.
  [[noreturn]] static void die(std::string_view call) noexcept;

  farheap_job* job() const { return job_.get(); }
  Teams& teams() { return teams_; }

  /// Allocates symmetric memory. It is collective even for zero bytes, so a rank that asks for none cannot
  /// leave the others waiting. If the ranks disagree or any has no room, every rank logs the reason and gets
  /// null.
  void* allocate(std::string_view call, farheap_memory memory, std::size_t bytes, std::size_t alignment = 0);
  /// Makes each rank's `own` memory symmetric. It fails in the same way as `allocate`.
  void* adopt(std::string_view call, void* own, std::size_t bytes);
  /// Moves `old` into a new allocation, and releases it as `release` does. On failure it returns null and
  /// keeps `old`.
  void* reallocate(std::string_view call, farheap_team* team, farheap_memory memory, void* old,
                   std::size_t bytes);
  /// Runs a barrier on `team`, and then releases the allocation. It ignores a null pointer.
  void release(farheap_team* team, void* pointer);

  /// Ends every rank with this status.
  [[noreturn]] void exit_all(int status);
  /// Symmetric host memory that tells the thread which ends the process why the job has failed.
  struct ExitState {
    std::uint64_t exit_word;             ///< `exit_all` puts `kExitAll` and the status here on every rank.
    std::array<char, 248> kernel_error;  ///< Why a kernel of this rank failed the job.
  };
  ExitState& exit_state() const { return *exit_state_; }
  static constexpr std::uint64_t kExitAll = std::uint64_t{1} << 32U;

 private:
  explicit Runtime(const farheap_options* options);
  [[noreturn]] static Runtime& throw_not_started();
  static void watch_process();
  void* finish_allocation(std::string_view call, farheap_status status, void* pointer, std::size_t bytes);
  std::size_t size_of(const void* pointer);

  static inline Runtime* current_ = nullptr;
  static inline int rank_ = -1;
  static inline int size_ = -1;

  std::unique_ptr<farheap_job, decltype(&farheap_close)> job_;
  Teams teams_;
  ExitState* exit_state_ = nullptr;
  int starts_ = 1;
  std::mutex mutex_;
  std::map<const void*, std::size_t> sizes_;
};

/// Returns `count * size`, or `SIZE_MAX` if that overflows, which no heap can hold.
inline std::size_t product(std::size_t count, std::size_t size) {
  return size != 0 && count > SIZE_MAX / size ? SIZE_MAX : count * size;
}

}  // namespace farheap::compat
