// What OpenSHMEM and NVSHMEM have in common: one job for the whole process, teams named by number, an
// allocator that returns null, and failures that end the process. Each library has its own copy.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string_view>

#include "client/compat/runtime/teams.hpp"

namespace farheap::compat {

class Runtime {
 public:
  /// Starts and finishes nest. These two return whether the call was the outermost.
  static bool start(const farheap_options* options);
  static bool is_last_finish();
  /// Meets the other ranks, leaves the job and unmaps its memory.
  static void finish();

  /// Null unless the process is between a start and its finish.
  static Runtime* find() { return current_; }
  static Runtime& get() { return current_ != nullptr ? *current_ : throw_not_started(); }
  /// These outlast the finish, and are -1 before the start.
  static int rank() { return rank_; }
  static int size() { return size_; }

  /// Writes a line that names this rank and the program's call.
  static void log(std::string_view call, std::string_view text);
  /// Ends the process and the job. `reason` is said, unless the cause is another rank's `exit_all`.
  [[noreturn]] static void die(std::string_view call, std::string_view reason) noexcept;
  /// The same for the exception that is being handled.
  [[noreturn]] static void die(std::string_view call) noexcept;

  farheap_job* job() const { return job_.get(); }
  Teams& teams() { return teams_; }

  // These are collective, even for no bytes, so that a rank which asks for none cannot leave the others
  // waiting. They return null on every rank, and log why, if the ranks disagree or any has no room.
  void* allocate(std::string_view call, farheap_memory memory, std::size_t bytes, std::size_t alignment = 0);
  void* adopt(std::string_view call, void* own, std::size_t bytes);
  // Ranks meet in `team` around these two.
  void* reallocate(std::string_view call, farheap_team* team, farheap_memory memory, void* old,
                   std::size_t bytes);
  void release(farheap_team* team, void* pointer);

  /// Ends every rank with this status.
  [[noreturn]] void exit_all(int status);
  /// What is written in the host heap before the job is failed, for the thread that then ends the process.
  struct ExitState {
    std::uint64_t exit_word;             ///< `exit_all` puts `kExitAll` and the status here, on every rank
    std::array<char, 248> kernel_error;  ///< why a kernel of this rank gave up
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

/// `count * size`, or if that overflows a size that no heap holds.
inline std::size_t product(std::size_t count, std::size_t size) {
  return size != 0 && count > SIZE_MAX / size ? SIZE_MAX : count * size;
}

}  // namespace farheap::compat
