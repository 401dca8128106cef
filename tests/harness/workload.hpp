// Ranks that keep using every operation and check every byte, while a test causes faults.
#pragma once

#include <sys/mman.h>

#include <atomic>

#include "tests/harness/bytes.hpp"
#include "tests/harness/cluster.hpp"

namespace farheap::testing {

/// Words that a test shares with the processes that it starts afterwards, outside farheap.
class SharedFlags {
 public:
  std::atomic_ref<std::uint64_t> operator[](int word) const {
    return std::atomic_ref(static_cast<std::uint64_t*>(memory_.get())[word]);
  }
  /// Waits until the word has reached `at_least`.
  void await(int word, std::uint64_t at_least = 1) const {
    EXPECT_TRUE(eventually([&] { return (*this)[word] >= at_least; }))
        << "word " << word << " of the shared flags";
  }

 private:
  static constexpr std::size_t kBytes = 4096;

  std::shared_ptr<void> memory_{
      mmap(nullptr, kBytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0),
      [](void* start) { munmap(start, kBytes); }};
};

/// Create it before the ranks are started, since it shares its state with them through memory.
class Workload {
 public:
  explicit Workload(Memory memory = Memory::host) : memory_(memory) {}

  /// Every rank calls this. It returns after `stop`, and throws if the job fails.
  void work(Job& job) const;
  /// Returns once a whole round has passed, or once any of `ranks` has ended.
  void await_progress(std::deque<cli::Process>& ranks) const;
  /// Makes `work` return on every rank at the end of a round.
  void stop() const { shared_[kStop] = 1; }

 private:
  enum Word { kRounds, kStop };

  Memory memory_;
  SharedFlags shared_;
};

/// How many descriptors and mappings of jobs' memory the process has.
std::size_t memory_held_by(pid_t process);

}  // namespace farheap::testing
