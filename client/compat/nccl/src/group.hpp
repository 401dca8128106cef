// The calls that one thread makes between ncclGroupStart and ncclGroupEnd.
#pragma once

#include <exception>

#include "client/compat/nccl/src/communicator.hpp"

namespace farheap::nccl {

/// Outside a group, each call runs at once.
class Group {
 public:
  static Group& of_this_thread();

  void start() { ++depth_; }
  /// At the end of the outermost group, runs all its calls. If one of them was invalid, it runs none.
  void end();

  void add(std::shared_ptr<Communicator> communicator, const Operation& operation);
  /// Adds a call that makes a communicator, and so waits for other ranks.
  void add(std::function<void()> creation);
  /// Notes the exception that is being handled.
  void note_invalid_call();

 private:
  struct Batch {
    std::shared_ptr<Communicator> communicator;
    std::vector<Operation> operations;
  };

  int depth_ = 0;
  std::vector<Batch> batches_;
  std::vector<std::function<void()>> creations_;
  std::exception_ptr first_error_;
};

}  // namespace farheap::nccl
