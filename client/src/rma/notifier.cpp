#include "client/src/rma/notifier.hpp"

#include <fcntl.h>

#include "client/src/base/process.hpp"
#include "client/src/rma/host_caller.hpp"

namespace farheap::client {

int Notifier::watch(const impl::Ring& ring, impl::Ticket request) {
  auto ours = Descriptor::checked(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "create a request's descriptor");
  const std::scoped_lock lock(mutex_);
  if (!thread_.joinable()) thread_ = start_thread([this, &ring] { run(ring); });
  const int theirs = fcntl(ours.get(), F_DUPFD_CLOEXEC, 0);
  if (theirs < 0) throw_errno("create a request's descriptor");
  pending_.emplace(request, std::move(ours));
  changed_.notify_one();
  return theirs;
}

void Notifier::stop() {
  std::unique_lock lock(mutex_);
  stopping_ = true;
  changed_.notify_one();
  lock.unlock();
  if (thread_.joinable()) thread_.join();
}

void Notifier::run(const impl::Ring& ring) {
  HostCaller::Pacer pacer;
  for (bool is_last = false; !is_last; pacer.pause()) {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return stopping_ || !pending_.empty(); });
    is_last = stopping_;
    const bool is_over = stopping_ || impl::load_relaxed(&ring.status) != 0;
    const impl::Ticket completed = impl::load_acquire(&ring.completed);  // pairs with `RingReader::publish`
    while (!pending_.empty() && (is_over || pending_.begin()->first <= completed)) {
      eventfd_write(pending_.begin()->second.get(), 1);
      pending_.erase(pending_.begin());
      pacer = {};
    }
  }
}

}  // namespace farheap::client
