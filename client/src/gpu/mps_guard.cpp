#include "client/src/gpu/mps_guard.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <csignal>
#include <cstdlib>
#include <string_view>

#include "client/src/base/process.hpp"
#include "common/cuda/mps.hpp"
#include "common/descriptor.hpp"
#include "farheap/impl/ordering.hpp"

namespace farheap::client {
namespace {

constexpr std::array kFatalSignals{SIGHUP, SIGINT, SIGQUIT, SIGILL,  SIGABRT,
                                   SIGBUS, SIGFPE, SIGSEGV, SIGPIPE, SIGTERM};
constexpr int kDrainMilliseconds = 500;

/// A signal handler reads it, so it has no lock.
struct Guards {
  std::atomic<pid_t> process = 0;  // a forked child has none of its parent's GPU work
  std::atomic<int> count = 0;
  /// The rings of further guards are not listed, so `drain_kernels` does not end their kernels.
  std::array<std::atomic<impl::Ring*>, 256> rings{};
  std::atomic<bool> is_stop_begun = false;
  std::atomic<bool> is_stop_done = false;

  bool any() const { return count > 0 && process == getpid(); }
};

constinit Guards guards;

/// MPS needs an answer from the driver's threads.
bool is_driver_thread() {
  std::array<char, 16> name{};
  prctl(PR_GET_NAME, name.data());
  return gettid() != getpid() && is_driver_thread_name(name.data());
}

void suspend_this_thread(int /*signal*/) {
  while (!is_driver_thread()) pause();
}

/// A thread that waits for the GPU would otherwise go on once its work has been stopped. Threads that block
/// the signal, like the library's own, are left running.
void suspend_other_threads() {
  struct sigaction action {};
  action.sa_handler = suspend_this_thread;
  action.sa_flags = SA_RESTART;
  sigfillset(&action.sa_mask);
  sigaction(SIGRTMAX, &action, nullptr);

  const Descriptor threads(open("/proc/self/task", O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  alignas(dirent64) std::array<char, 1024> entries{};
  for (ssize_t bytes = 0; (bytes = getdents64(threads.get(), entries.data(), entries.size())) > 0;) {
    for (ssize_t offset = 0; offset < bytes;) {
      const auto& entry = *reinterpret_cast<const dirent64*>(&entries[offset]);
      offset += entry.d_reclen;
      const auto thread = static_cast<pid_t>(std::strtol(entry.d_name, nullptr, 10));
      if (thread > 0 && thread != gettid()) tgkill(getpid(), thread, SIGRTMAX);
    }
  }
}

/// The fallback for when MPS cannot be asked to stop the kernels, or gets no answer because a suspended
/// thread holds a lock of the driver. It ends the kernels that are in farheap's calls, and waits a moment for
/// others.
void drain_kernels() {
  for (impl::Ring* ring : guards.rings) {
    if (ring == nullptr) continue;
    if (impl::load_relaxed(&ring->status) == 0)
      impl::store_relaxed(&ring->status, impl::Fault{.kind = impl::Fault::Kind::host_reported}.pack());
    impl::store_relaxed(&ring->holds_streams, 0);
    impl::store_relaxed(&ring->ends_kernels, 1);
  }
  poll(nullptr, 0, kDrainMilliseconds);
}

enum class OtherThreads { suspended, running };

/// The first thread to call this does the work, and any other waits for that.
void stop_gpu_work(OtherThreads others) {
  if (!guards.any()) return;
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  if (!guards.is_stop_begun.exchange(true)) {
    if (others == OtherThreads::suspended) suspend_other_threads();
    if (!cuda::terminate_mps_client(getpid())) drain_kernels();
    guards.is_stop_done = true;
  }
  while (!guards.is_stop_done) poll(nullptr, 0, 10);
  // A signal that suspends this thread may be pending, and one thread must be left to end the process.
  sigaddset(&before, SIGRTMAX);
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
}

void on_fatal_signal(int number, siginfo_t* details, void* /*context*/) {
  if (!is_driver_thread()) {
    stop_gpu_work(OtherThreads::suspended);
  } else if (details->si_code == SI_USER || number == SIGINT || number == SIGHUP || number == SIGQUIT) {
    tgkill(getpid(), getpid(), number);  // it is meant for the process, so the main thread can take it
    return;
  }
  std::signal(number, SIG_DFL);
  std::raise(number);
  if (getpid() == 1)
    _exit(128 + number);  // the kernel spares a container's first process, whose threads are suspended
}

void catch_fatal_signals() {
  for (const int number : kFatalSignals) {
    struct sigaction action {};
    if (sigaction(number, nullptr, &action) != 0 || action.sa_handler != SIG_DFL) continue;
    action.sa_sigaction = on_fatal_signal;
    action.sa_flags = SA_SIGINFO | SA_RESTART;
    sigaction(number, &action, nullptr);
  }
}

/// This runs after the program's exit handlers, which may still use the GPU. Other libraries' destructors
/// follow, and may wait for their threads.
__attribute__((destructor)) void stop_gpu_work_at_exit() { stop_gpu_work(OtherThreads::running); }

/// Drivers before CUDA 12.3 do not say.
bool uses_mps(const cuda::Gpu& gpu) {
  return gpu.attribute(cuda::kMpsEnabled) != 0 || (!gpu.is_time_sliced() && cuda::has_mps_control());
}

}  // namespace

MpsGuard::MpsGuard(const cuda::Gpu& gpu, impl::Ring& ring) : ring_(uses_mps(gpu) ? &ring : nullptr) {
  if (ring_ == nullptr) return;
  guards.process = getpid();
  ++guards.count;
  for (std::atomic<impl::Ring*>& slot : guards.rings) {
    if (impl::Ring* empty = nullptr; slot.compare_exchange_strong(empty, ring_)) break;
  }
  catch_fatal_signals();
}

MpsGuard::~MpsGuard() {
  if (ring_ == nullptr) return;
  for (std::atomic<impl::Ring*>& slot : guards.rings) {
    if (impl::Ring* own = ring_; slot.compare_exchange_strong(own, nullptr)) break;
  }
  --guards.count;
}

void exit_now(int status) {
  stop_gpu_work(OtherThreads::suspended);
  _exit(status);
}

}  // namespace farheap::client
