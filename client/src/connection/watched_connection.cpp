#include "client/src/connection/watched_connection.hpp"

#include <pthread.h>
#include <sys/socket.h>

#include <utility>

namespace farheap::client {
namespace {

void run_policy(WatchedConnection::Policy& policy) {
  pthread_setname_np(pthread_self(), "farheap-watch");
  bool is_connected = true;
  while (is_connected) {
    try {
      policy.receive_replies();
    } catch (const Failure& failure) {
      is_connected = policy.recover(failure);
    }
  }
  policy.on_stop();
}

}  // namespace

void WatchedConnection::Socket::shut_down() const { shutdown(descriptor.get().get(), SHUT_RDWR); }

WatchedConnection::WatchedConnection(std::string path, const Hooks& hooks)
    : path_(std::move(path)), socket_(std::make_shared<Socket>(path_, [&] { hooks.check_interrupt(); })) {}

void WatchedConnection::watch(Policy& policy) {
  const std::scoped_lock lock(mutex_);
  watcher_ = start_thread([&policy] { run_policy(policy); });
  watcher_id_ = watcher_.get_id();
}

bool WatchedConnection::is_watching_thread() const {
  const std::scoped_lock lock(mutex_);
  return std::this_thread::get_id() == watcher_id_;
}

void WatchedConnection::close() {
  {
    const std::scoped_lock lock(mutex_);
    is_closing_ = true;
    socket_->shut_down();
    closing_.notify_all();
  }
  if (watcher_.joinable()) watcher_.join();
}

bool WatchedConnection::is_closing() const {
  const std::scoped_lock lock(mutex_);
  return is_closing_;
}

bool WatchedConnection::wait_for_close(Duration timeout) {
  std::unique_lock lock(mutex_);
  return closing_.wait_for(lock, timeout, [this] { return is_closing_; });
}

std::shared_ptr<WatchedConnection::Socket> WatchedConnection::current() const {
  const std::scoped_lock lock(mutex_);
  return socket_;
}

void WatchedConnection::send(const wire::Request& request, int attachment) const {
  current()->connection.send(request, attachment);
}

void WatchedConnection::send_or_shut_down(const wire::Request& request, int attachment) const {
  const std::shared_ptr<Socket> socket = current();
  try {
    socket->connection.send(request, attachment);
  } catch (const Failure&) {
    socket->shut_down();
  }
}

Received WatchedConnection::receive(const std::function<void()>& on_heartbeat) {
  return socket_->connection.receive(on_heartbeat);
}

void WatchedConnection::shut_down() const { current()->shut_down(); }

void WatchedConnection::reconnect(Clock::time_point deadline) {
  const Failure too_late(Code::timed_out, "it is too late");
  const auto check_time = [&] {
    if (is_closing() || Clock::now() > deadline) throw Failure(too_late);
  };
  check_time();
  auto socket = std::make_shared<Socket>(path_, check_time);
  if (const uid_t uid = peer_uid(socket->descriptor.get()); uid != daemon_uid_)
    throw Failure(Code::incompatible, "it is of uid ", uid, ", and the one before was of uid ", daemon_uid_);
  const std::scoped_lock lock(mutex_);
  if (is_closing_) throw Failure(too_late);
  socket_ = std::move(socket);
}

}  // namespace farheap::client
