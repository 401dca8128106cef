#include "client/compat/nccl/src/group.hpp"

#include <algorithm>
#include <future>
#include <utility>

#include "client/compat/nccl/src/errors.hpp"

namespace farheap::nccl {
namespace {

/// The other ranks of one task can be those of another task of this thread, so all run at the same time.
void run_together(const std::vector<std::function<void()>>& tasks) {
  if (tasks.empty()) return;
  std::vector<std::future<void>> others;
  for (std::size_t i = 1; i < tasks.size(); ++i) others.push_back(std::async(std::launch::async, tasks[i]));
  tasks.front()();
  for (std::future<void>& other : others) other.get();
}

}  // namespace

Group& Group::of_this_thread() {
  thread_local Group group;
  return group;
}

void Group::end() {
  if (depth_ == 0) throw Failure(kMisuse, "this thread has started no group");
  if (--depth_ > 0) return;
  Group ended = std::exchange(*this, {});
  if (ended.first_error_) std::rethrow_exception(ended.first_error_);

  std::vector<std::function<void()>> waiting = std::move(ended.creations_);
  for (const Batch& batch : ended.batches_) {
    if (!batch.communicator->device()) {
      waiting.emplace_back([&batch] { batch.communicator->run(batch.operations); });
    } else if (batch.communicator->needs_connecting(batch.operations)) {
      waiting.emplace_back([&batch] { batch.communicator->connect(batch.operations); });
    }
  }
  run_together(waiting);
  // Communicators can share a stream, so every rank must queue them in the program's order.
  for (const Batch& batch : ended.batches_) {
    if (batch.communicator->device()) batch.communicator->run(batch.operations);
  }
}

void Group::add(std::shared_ptr<Communicator> communicator, const Operation& operation) {
  if (depth_ == 0) return communicator->run({&operation, 1});
  auto batch = std::ranges::find(batches_, communicator, &Batch::communicator);
  if (batch == batches_.end()) batch = batches_.insert(batch, {std::move(communicator), {}});
  batch->operations.push_back(operation);
}

void Group::add(std::function<void()> creation) {
  if (depth_ == 0) return creation();
  creations_.push_back(std::move(creation));
}

void Group::note_invalid_call() {
  if (depth_ > 0 && !first_error_) first_error_ = std::current_exception();
}

}  // namespace farheap::nccl
