#include "daemon/attach/async_close.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include <csignal>
#include <ctime>
#include <system_error>
#include <thread>

namespace farheap::daemon {
namespace {

/// A timer that sends SIGURG to the thread that created it.
class InterruptTimer {
 public:
  InterruptTimer() {
    struct sigaction action {};
    action.sa_handler = [](int) {};
    action.sa_flags = SA_RESTART;
    sigaction(SIGURG, &action, nullptr);
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGURG);
    pthread_sigmask(SIG_UNBLOCK, &signals, nullptr);

    sigevent event{};
    event.sigev_notify = SIGEV_THREAD_ID;
    event.sigev_signo = SIGURG;
    event._sigev_un._tid = gettid();  // older glibc has no other name for it
    exists_ = timer_create(CLOCK_MONOTONIC, &event, &timer_) == 0;
  }
  InterruptTimer(const InterruptTimer&) = delete;
  InterruptTimer& operator=(const InterruptTimer&) = delete;
  ~InterruptTimer() {
    if (exists_) timer_delete(timer_);
  }

  /// Sets the period of the calling thread's timer. A period of 0 stops the timer.
  static void fire_every(long nanoseconds) {
    static thread_local const InterruptTimer timer;
    const itimerspec times{.it_interval = {0, nanoseconds}, .it_value = {0, nanoseconds}};
    if (timer.exists_) timer_settime(timer.timer_, 0, &times, nullptr);
  }

 private:
  timer_t timer_{};
  bool exists_;
};

}  // namespace

InterruptGuard::InterruptGuard() { InterruptTimer::fire_every(1'000'000); }

InterruptGuard::~InterruptGuard() { InterruptTimer::fire_every(0); }

/// Only memory files have seals. What CUDA exports is a device or has no type, depending on the driver.
bool may_be_memory(const Descriptor& descriptor) {
  if (fcntl(descriptor.get(), F_GET_SEALS) >= 0) return true;
  struct statx status {};
  if (statx(descriptor.get(), "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_TYPE, &status) != 0) return false;
  return (status.stx_mode & S_IFMT) == 0 || (S_ISCHR(status.stx_mode) && isatty(descriptor.get()) == 0);
}

void async_close(Descriptor descriptor, QuotaReservation reservation) {
  // The thread has a plain number, so that a failure to start it closes nothing here.
  const int number = descriptor.release();
  try {
    std::thread([number, reservation = std::move(reservation)] {
      const InterruptGuard interrupt_guard;
      close(number);
    }).detach();
  } catch (const std::system_error& error) {
    log::warning("cannot start a thread to close a client's descriptor, which stays open: ", error.what());
  }
}

}  // namespace farheap::daemon
