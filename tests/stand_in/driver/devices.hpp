// What one process has of the node's GPUs: which it sees, their primary contexts, and their faults.
#pragma once

#include <atomic>
#include <deque>
#include <vector>

#include "tests/stand_in/driver/errors.hpp"
#include "tests/stand_in/driver/node.hpp"

namespace farheap::stand_in {

/// A GPU's primary context.
struct Context {
  explicit Context(int number) : gpu(number) {}

  const int gpu;
  std::atomic<int> references = 0;
  std::atomic<Result> fault = cuda::kSuccess;
};

/// A thread's contexts. It has no destructor, since the driver is used after those of a thread have run.
struct ContextStack {
  static constexpr std::size_t kMost = 32;

  /// Throws a `Refusal` if the stack is empty.
  Context& top() const {
    require(depth > 0, kInvalidContext);
    return *contexts.at(depth - 1);
  }

  std::array<Context*, kMost> contexts;
  std::size_t depth;
};

/// Any thread may use it. Its functions throw a `Refusal`.
class Devices {
 public:
  /// Reads the description and CUDA_VISIBLE_DEVICES, if this is the first call.
  static void initialise();
  /// Throws before that, and in a child that was forked after it.
  static Devices& get();

  const Node& node() const { return node_; }
  int count() const { return static_cast<int>(visible_.size()); }
  int gpu_at(cuda::Ordinal ordinal) const;
  /// Returns -1 for a GPU that the process does not see.
  cuda::Ordinal ordinal_of(int gpu) const;
  /// Whether the process has the GPU's device file. Hiding a GPU with CUDA_VISIBLE_DEVICES leaves it that.
  bool may_open(int gpu) const;
  /// Throws if the GPU is sick.
  void check_answers(int gpu) const;

  Context& context_of(int gpu) { return contexts_.at(gpu); }
  /// The calling thread's stack of contexts.
  static ContextStack& stack();
  /// Returns the GPU of the current context. Throws if there is none, or if it has faulted.
  int current_gpu();

  /// Makes every later use of the GPU's context fail, and that of all others if faults spread.
  void set_fault(int gpu, Result error);
  /// Throws if the context has faulted, or a test has asked for that.
  void check_health(int gpu);

 private:
  Devices();

  Node node_ = Node::read();
  std::vector<int> openable_;
  std::vector<int> visible_;  // by ordinal
  std::deque<Context> contexts_;
};

/// Runs the body of an entry point, and returns its result.
template <class Body>
Result answer(Body body) {
  try {
    body(Devices::get());
    return cuda::kSuccess;
  } catch (const Refusal& refusal) {
    return refusal.result;
  }
}

}  // namespace farheap::stand_in
