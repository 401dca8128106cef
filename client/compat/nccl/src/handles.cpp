#include "client/compat/nccl/src/handles.hpp"

#include <unistd.h>

#include <future>
#include <map>
#include <thread>
#include <utility>

#include "client/compat/nccl/src/errors.hpp"

namespace farheap::nccl {
namespace {

/// Programs also abort communicators whose last operations are about to end, so those get this long.
constexpr std::chrono::seconds kGrace(1);

struct Handles {
  std::mutex mutex;
  std::map<ncclComm_t, std::shared_ptr<Communicator>> live;
};

/// The process that has made a communicator. A forked child must leave its parent's alone.
std::atomic<pid_t> owner = 0;

/// It is never destroyed, so exit handlers can make calls.
Handles& handles() {
  static auto* all = new Handles;
  return *all;
}

std::shared_ptr<Communicator> take_back(ncclComm_t handle) {
  std::shared_ptr<Communicator> communicator = find_communicator(handle);
  const std::scoped_lock lock(handles().mutex);
  handles().live.erase(handle);
  return communicator;
}

/// Returns whether `work` has ended within the grace. Its thread goes on if it has not.
template <class Work>
bool try_briefly(Work work) {
  std::packaged_task<void()> task(std::move(work));
  const std::future<void> end = task.get_future();
  std::thread(std::move(task)).detach();
  return end.wait_for(kGrace) == std::future_status::ready;
}

void stop(const std::shared_ptr<Communicator>& communicator) {
  if (!try_briefly([held = communicator]() mutable { std::exchange(held, nullptr)->leave(); }))
    communicator->abandon();
}

/// This runs after the program's own destructors, which may still use their communicators.
__attribute__((destructor)) void stop_at_exit() {
  if (owner != getpid()) return;
  guarded("exit", [] {
    const std::scoped_lock lock(handles().mutex);
    for (const auto& [handle, communicator] : handles().live) stop(communicator);
  });
}

}  // namespace

ncclComm_t hand_over(std::shared_ptr<Communicator> communicator) {
  auto* handle = reinterpret_cast<ncclComm_t>(communicator.get());
  if (handle == nullptr) return nullptr;
  owner = getpid();
  const std::scoped_lock lock(handles().mutex);
  handles().live.emplace(handle, std::move(communicator));
  return handle;
}

std::shared_ptr<Communicator> find_communicator(ncclComm_t handle) {
  const std::scoped_lock lock(handles().mutex);
  const auto found = handles().live.find(handle);
  if (found != handles().live.end()) return found->second;
  throw Failure(Code::invalid_argument,
                "the communicator is null, has been destroyed, or comes from another library");
}

/// Leaving waits for all kernels of the process, so it must not find any held by a communicator that has
/// failed.
void destroy_communicator(ncclComm_t handle) {
  std::future<void> end = std::async(
      std::launch::async, [held = take_back(handle)]() mutable { std::exchange(held, nullptr)->leave(); });
  while (end.wait_for(kGrace) != std::future_status::ready) {
    const std::scoped_lock lock(handles().mutex);
    for (const auto& [other, communicator] : handles().live) {
      if (communicator->has_failed()) communicator->release_streams();
    }
  }
  end.get();
}

/// Freeing waits for all kernels of the process, and those of another communicator may be stuck too.
void abort_communicator(ncclComm_t handle) {
  std::shared_ptr<Communicator> communicator = take_back(handle);
  stop(communicator);
  try_briefly([held = std::move(communicator)]() mutable { held.reset(); });
}

}  // namespace farheap::nccl
