#include "client/src/connection/endpoint_connection.hpp"

#include <algorithm>
#include <utility>

#include "proto/wire_error.hpp"

namespace farheap::client {

EndpointConnection::EndpointConnection(std::string path, const Hooks& hooks, Listener listener)
    : hooks_(hooks), listener_(std::move(listener)), connection_(std::move(path), hooks) {
  connection_.watch(*this);
}

void EndpointConnection::close() {
  connection_.close();
  const std::scoped_lock lock(mutex_);
  changed_.notify_all();
}

EndpointConnection::RequestLock EndpointConnection::lock_when_connected() {
  for (;;) {
    RequestLock request_lock(request_mutex_);
    std::unique_lock lock(mutex_);
    if (connection_.is_closing())
      throw Failure(Code::invalid_argument, "the endpoint has been detached; attach another");
    if (!loss_) return request_lock;
    if (Clock::now() > reconnect_deadline_)
      throw Failure(Code::unavailable, loss_->what(),
                    ", and no other has taken its place; try again once one has");
    request_lock.unlock();
    changed_.wait_for(lock, Hooks::kPeriod);
    lock.unlock();
    hooks_.check_interrupt();
  }
}

void EndpointConnection::call(const RequestLock& /*request_lock*/, const wire::EndpointRequest& request,
                              const Handler& handler, int attachment) {
  PendingRequest pending{handler};
  const bool is_watcher = connection_.is_watching_thread();
  std::unique_lock lock(mutex_);
  if (loss_ && !is_watcher) throw Failure(*loss_);
  pending_ = &pending;
  lock.unlock();

  wire::Request whole;
  *whole.mutable_endpoint() = request;
  connection_.send_or_shut_down(whole, attachment);
  try {
    // The watching thread makes requests in `on_reconnect`, and must then read the responses itself.
    while (is_watcher && !pending.is_answered) handle_next_response();
  } catch (const Failure& loss) {
    handle_loss(loss);
  }
  lock.lock();
  changed_.wait(lock, [&] { return pending.is_answered; });
  if (pending.failure) std::rethrow_exception(pending.failure);
}

void EndpointConnection::send_close(const wire::Close& what) {
  wire::Request request;
  *request.mutable_close() = what;
  connection_.send_or_shut_down(request);
}

void EndpointConnection::receive_replies() {
  for (;;) handle_next_response();
}

bool EndpointConnection::recover(const Failure& failure) {
  handle_loss(failure);
  if (!reconnect()) return false;
  const RequestLock request_lock(request_mutex_);
  has_lost_again_ = false;
  listener_.on_reconnect(request_lock);  // if this daemon is lost too, the next read reports it
  const std::scoped_lock lock(mutex_);
  loss_.reset();
  changed_.notify_all();
  return true;
}

EndpointConnection::Response EndpointConnection::receive_response() {
  Response response;
  for (;;) {
    try {
      Received received = connection_.receive();
      if (!received.reply.has_passed_fd()) {
        response.reply = std::move(received.reply);
        return response;
      }
      response.descriptors.push_back(std::move(received.attachment));
    } catch (const Failure& failure) {
      if (failure.code() != Code::exhausted) throw;
      response.shortage = failure;
    }
  }
}

void EndpointConnection::handle_next_response() {
  Response response = receive_response();
  if (response.reply.has_incoming() || response.reply.has_closed()) return listener_.on_event(response);

  std::unique_lock lock(mutex_);
  PendingRequest* pending = std::exchange(pending_, nullptr);
  lock.unlock();
  if (pending == nullptr && response.reply.has_refused()) throw to_failure(response.reply.refused());
  if (pending == nullptr) return;
  try {
    if (response.reply.has_refused()) throw to_failure(response.reply.refused());
    if (pending->handler) pending->handler(response);
  } catch (...) {
    pending->failure = std::current_exception();
  }
  lock.lock();
  pending->is_answered = true;
  changed_.notify_all();
}

void EndpointConnection::handle_loss(const Failure& loss) {
  has_lost_again_ = true;
  connection_.shut_down();  // so that a daemon that was only paused drops the endpoint too
  std::unique_lock lock(mutex_);
  const Failure why =
      connection_.is_closing() ? Failure(Code::cancelled, "the endpoint has been detached") : loss;
  loss_ = why;
  reconnect_deadline_ = Clock::now() + connection_.heartbeat_limit();
  if (PendingRequest* pending = std::exchange(pending_, nullptr)) {
    pending->failure = std::make_exception_ptr(why);
    pending->is_answered = true;
  }
  changed_.notify_all();
  lock.unlock();
  listener_.on_loss(why);
}

bool EndpointConnection::reconnect() {
  using namespace std::chrono_literals;
  const Clock::time_point start = Clock::now();
  for (;;) {
    const Duration pause = std::clamp<Duration>((Clock::now() - start) / 32, 5ms, 100ms);
    if (connection_.wait_for_close(pause)) return false;
    try {
      connection_.reconnect(Clock::time_point::max());
      return true;
    } catch (const Failure&) {
      continue;
    }
  }
}

}  // namespace farheap::client
