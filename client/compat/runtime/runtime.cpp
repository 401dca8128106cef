#include "client/compat/runtime/runtime.hpp"

#include <pthread.h>

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "client/compat/runtime/ending.hpp"

namespace farheap::compat {
namespace {

farheap_job* join(const farheap_options* options) {
  farheap_job* job = nullptr;
  must(farheap_join(options, &job));
  return job;
}

std::string with_prefix(std::string_view call, std::string_view text) {
  const std::string rank = Runtime::rank() >= 0 ? cat("rank ", Runtime::rank(), ": ") : "";
  return cat(rank, call, call.empty() ? "" : ": ", text);
}

/// This runs after the program's own destructors, which may still use the job. If the program has returned
/// without calling finalize, the rank leaves without a barrier. That is safe because its memory stays
/// reachable.
__attribute__((destructor)) void leave_at_exit() {
  const Runtime* runtime = Runtime::find();
  if (runtime != nullptr && !is_ending() && farheap_leave(runtime->job()) != FARHEAP_OK)
    Runtime::die("exit", farheap_last_error());
}

}  // namespace

Runtime::Runtime(const farheap_options* options)
    : job_(join(options), farheap_close), teams_(farheap_world(job())) {
  rank_ = farheap_rank(job());
  size_ = farheap_size(job());
  void* exit_state = nullptr;
  must(farheap_allocate(job(), FARHEAP_HOST, sizeof(ExitState), 0, &exit_state));
  exit_state_ = static_cast<ExitState*>(exit_state);
}

bool Runtime::start(const farheap_options* options) {
  if (current_ != nullptr) return ++current_->starts_ == 1;
  static std::once_flag once;
  std::call_once(once, watch_process);
  current_ = new Runtime(options);
  // The program may be anywhere when the job fails: in a loop on a variable, or waiting for a kernel.
  must(farheap_on_failure(
      current_->job(), [](const char* reason, void*) { die("", reason); }, nullptr));
  return true;
}

void Runtime::watch_process() {
  pthread_atfork(nullptr, nullptr, [] { current_ = nullptr; });
  on_exit(
      [](int status, void*) {
        if (current_ == nullptr || status == 0) return;
        note_exit(status);
        farheap_on_failure(current_->job(), nullptr, nullptr);
        farheap_abandon(current_->job(), cat("it exited with status ", status).c_str());
      },
      nullptr);
}

bool Runtime::is_last_finish() { return current_ != nullptr && !is_ending() && --current_->starts_ == 0; }

void Runtime::finish() {
  must(farheap_barrier(get().job()));
  must(farheap_leave(current_->job()));
  delete std::exchange(current_, nullptr);
}

Runtime& Runtime::throw_not_started() {
  throw Failure(
      Code::invalid_argument,
      "the library is not initialised in this process; call it between init and finalize, and not in "
      "a forked child");
}

void Runtime::log(std::string_view call, std::string_view text) { print_error(with_prefix(call, text)); }

void Runtime::die(std::string_view call, std::string_view reason) noexcept {
  std::string words = with_prefix(call, reason);  // `reason` may be the last error, which calls change
  if (current_ != nullptr) {
    const std::uint64_t word = __atomic_load_n(&current_->exit_state().exit_word, __ATOMIC_RELAXED);
    if ((word & kExitAll) != 0) end_process(static_cast<int>(word));
    if (const char* kernel_error = current_->exit_state().kernel_error.data(); *kernel_error != '\0')
      words += cat(": ", kernel_error);
    farheap_abandon(current_->job(), cat(call, ": ", reason).c_str());
  }
  end_process(EXIT_FAILURE, words);
}

void Runtime::die(std::string_view call) noexcept {
  try {
    throw;
  } catch (const std::exception& failure) {
    die(call, failure.what());
  }
}

void Runtime::exit_all(int status) {
  const std::uint64_t word = kExitAll | static_cast<std::uint32_t>(status);
  for (int turn = 0; turn < size(); ++turn)
    must(farheap_put(job(), &exit_state().exit_word, &word, sizeof word, (rank() + turn) % size()));
  must(farheap_quiet(job()));
  must(farheap_on_failure(job(), nullptr, nullptr));
  farheap_abandon(job(), cat("it ended the job with status ", status).c_str());
  exit_process(status);
}

void* Runtime::allocate(std::string_view call, farheap_memory memory, std::size_t bytes,
                        std::size_t alignment) {
  must(farheap_quiet(job()));  // which makes the allocation a barrier
  void* pointer = nullptr;
  const farheap_status status = farheap_allocate(job(), memory, bytes, alignment, &pointer);
  return finish_allocation(call, status, pointer, bytes);
}

void* Runtime::adopt(std::string_view call, void* own, std::size_t bytes) {
  must(farheap_quiet(job()));
  void* pointer = nullptr;
  const farheap_status status = farheap_adopt(job(), own, bytes, &pointer);
  return finish_allocation(call, status, pointer, bytes);
}

void* Runtime::finish_allocation(std::string_view call, farheap_status status, void* pointer,
                                 std::size_t bytes) {
  if (status == FARHEAP_JOB_FAILED) must(status);
  if (status != FARHEAP_OK) log(call, cat("returns null: ", farheap_last_error()));
  if (status != FARHEAP_OK || bytes == 0) {
    must(farheap_release(job(), pointer));
    return nullptr;
  }
  const std::scoped_lock lock(mutex_);
  sizes_[pointer] = bytes;
  return pointer;
}

std::size_t Runtime::size_of(const void* pointer) {
  const std::scoped_lock lock(mutex_);
  const auto found = sizes_.find(pointer);
  if (found != sizes_.end()) return found->second;
  throw Failure(Code::invalid_argument, hex(reinterpret_cast<std::uintptr_t>(pointer)),
                " is not the start of a symmetric allocation, or has been freed already");
}

void* Runtime::reallocate(std::string_view call, farheap_team* team, farheap_memory memory, void* old,
                          std::size_t bytes) {
  const std::size_t kept = old != nullptr ? std::min(size_of(old), bytes) : 0;
  must(farheap_quiet(job()));
  void* pointer = nullptr;
  const farheap_status status = farheap_allocate(job(), memory, bytes, 0, &pointer);
  pointer = finish_allocation(call, status, pointer, bytes);
  if (status != FARHEAP_OK) return nullptr;
  must(farheap_get(job(), pointer, old, kept, rank()));
  release(team, old);  // its barrier keeps others' puts from landing before the copy
  return pointer;
}

void Runtime::release(farheap_team* team, void* pointer) {
  if (pointer == nullptr) return;
  size_of(pointer);
  run(team, barrier());
  std::unique_lock lock(mutex_);
  sizes_.erase(pointer);  // first, since another thread may be given the address as soon as it is released
  lock.unlock();
  must(farheap_release(job(), pointer));
}

}  // namespace farheap::compat
