#include "daemon/base/event_loop.hpp"

#include <sys/epoll.h>

#include <array>

#include "daemon/base/running_clock.hpp"

namespace farheap::daemon {

EventLoop::Watch::Watch(EventLoop& loop, int descriptor, Task on_ready)
    : loop_(loop), descriptor_(descriptor), id_(++loop.last_id_) {
  epoll_event event{.events = EPOLLIN, .data = {.u64 = id_}};
  if (epoll_ctl(loop_.epoll_.get(), EPOLL_CTL_ADD, descriptor, &event) != 0)
    throw_errno("watch a descriptor");
  loop_.handlers_[id_] = std::move(on_ready);
}

EventLoop::Watch::~Watch() {
  epoll_ctl(loop_.epoll_.get(), EPOLL_CTL_DEL, descriptor_, nullptr);
  loop_.handlers_.erase(id_);
}

void EventLoop::Watch::wait_for(bool input, bool output) {
  epoll_event event{.events = (input ? EPOLLIN : 0U) | (output ? EPOLLOUT : 0U), .data = {.u64 = id_}};
  epoll_ctl(loop_.epoll_.get(), EPOLL_CTL_MOD, descriptor_, &event);
}

EventLoop::EventLoop() : epoll_(Descriptor::checked(epoll_create1(EPOLL_CLOEXEC), "create an event loop")) {}

void EventLoop::run(Duration period, const Task& tick) {
  const Watch tasks(*this, mailbox_.descriptor(), [this] { mailbox_.run(); });
  stopping_ = false;
  RunningClock::expect_reads_every(period);
  Clock::time_point next_tick = Clock::now();
  while (!stopping_) {
    if (Clock::now() >= next_tick) {
      RunningClock::now();
      tick();
      if (stopping_) return;
      next_tick = Clock::now() + period;
    }
    const auto wait = std::chrono::ceil<std::chrono::milliseconds>(next_tick - Clock::now()).count();
    std::array<epoll_event, 64> events{};
    const int ready =
        epoll_wait(epoll_.get(), events.data(), events.size(), static_cast<int>(std::max<long>(wait, 0)));
    for (int i = 0; i < ready; ++i) {
      const std::uint64_t id = events.at(i).data.u64;
      const auto found = handlers_.find(id);
      if (found == handlers_.end()) continue;
      const Task handler = found->second;  // a copy, because it may destroy its own watch
      handler();
    }
  }
}

}  // namespace farheap::daemon
