#include "client/compat/runtime/ending.hpp"

#include <unistd.h>

#include <atomic>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <iostream>
#include <thread>

#include "common/text.hpp"
#include "farheap/farheap.h"

namespace farheap::compat {
namespace {

using namespace std::chrono_literals;

std::atomic<pid_t> exiting_thread = 0;
std::atomic<int> final_status = EXIT_FAILURE;
std::atomic<bool> are_exits_limited = false;

/// Returns whether this is the first attempt to end the process. A later attempt by another thread sleeps
/// first, so that the first can finish. If the first is waiting for that thread, the later attempt ends the
/// process.
bool claim(int status) {
  pid_t first = 0;
  if (exiting_thread.compare_exchange_strong(first, gettid())) {
    final_status = status;
    return true;
  }
  if (first != gettid()) std::this_thread::sleep_for(10s);
  return false;
}

void end_within(std::chrono::seconds limit) noexcept try {
  std::thread([limit] {
    std::this_thread::sleep_for(limit);
    farheap_exit(final_status);
  }).detach();
} catch (const std::exception&) {
  farheap_exit(final_status);
}

}  // namespace

void print_error(std::string_view line) {
  const std::string text = cat("farheap: ", line, '\n');
  // Not through stdio, whose lock a thread of the program may hold.
  [[maybe_unused]] const ssize_t written = write(STDERR_FILENO, text.data(), text.size());
}

void end_process(int status, std::string_view message) {
  const bool is_first = claim(status);
  end_within(1s);
  if (is_first && !message.empty()) print_error(message);
  std::fflush(stdout);  // first, as flushing all would wait for a thread that is reading
  std::cout.flush();
  std::fflush(nullptr);
  farheap_exit(final_status);
}

void exit_process(int status) {
  if (!claim(status)) end_process(status);
  if (are_exits_limited) end_within(10s);
  std::exit(status);
}

void note_exit(int status) {
  pid_t nobody = 0;
  if (!exiting_thread.compare_exchange_strong(nobody, gettid())) return;
  final_status = status;
  if (are_exits_limited) end_within(10s);
}

bool is_ending() {
  const pid_t thread = exiting_thread;
  if (thread != 0 && thread != gettid()) end_process(final_status);
  return thread != 0;
}

void limit_exits() { are_exits_limited = true; }

}  // namespace farheap::compat
