// Ranks that use all that a daemon does, over and over, and check every byte, while a test does things to
// them.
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

class Workload {
 public:
  explicit Workload(Memory memory = Memory::host) : memory_(memory) {}

  /// For every rank. Returns after `stop`, and throws if the job fails.
  void work(Job& job) const;
  /// Returns once a round has begun and ended, or any of `ranks` has.
  void await_progress(std::deque<cli::Process>& ranks) const;
  void stop() const { shared_[kStop] = 1; }

 private:
  enum Word { kRounds, kStop };

  Memory memory_;
  SharedFlags shared_;
};

/// How many descriptors and mappings of jobs' memory the process has.
std::size_t memory_held_by(pid_t process);

}  // namespace farheap::testing
