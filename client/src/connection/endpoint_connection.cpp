#include "client/src/connection/endpoint_connection.hpp"

#include <sys/socket.h>

#include <algorithm>

#include "proto/wire_error.hpp"

namespace farheap::client {

using namespace std::chrono_literals;

EndpointConnection::EndpointConnection(std::string path, const Hooks& hooks, Listener listener)
    : path_(std::move(path)),
      hooks_(hooks),
      listener_(std::move(listener)),
      line_(std::make_shared<Line>(path_, [&] { hooks.check_interrupt(); })) {
  const std::scoped_lock lock(mutex_);
  watcher_ = start_thread([this] { watch(); });
  watcher_id_ = watcher_.get_id();
}

void EndpointConnection::close() {
  std::unique_lock lock(mutex_);
  is_closing_ = true;
  shutdown(line_->socket.get().get(), SHUT_RDWR);
  changed_.notify_all();
  lock.unlock();
  if (watcher_.joinable()) watcher_.join();
}

EndpointConnection::RequestLock EndpointConnection::lock_when_connected() {
  for (;; hooks_.check_interrupt()) {
    RequestLock request_lock(turn_mutex_);
    std::unique_lock lock(mutex_);
    if (is_closing_) throw Failure(Code::invalid_argument, "the endpoint has been detached; attach another");
    if (!loss_) return request_lock;
    if (Clock::now() > back_by_)
      throw Failure(Code::unavailable, loss_->what(),
                    ", and no other has taken its place; try again once one has");
    request_lock.unlock();
    changed_.wait_for(lock, Hooks::kPeriod);
  }
}

void EndpointConnection::call(const RequestLock& /*turn*/, const wire::EndpointRequest& request,
                              const Take& take, int attachment) {
  Question question{take};
  std::unique_lock lock(mutex_);
  const bool is_watcher = std::this_thread::get_id() == watcher_id_;
  if (loss_ && !is_watcher) throw Failure(*loss_);
  question_ = &question;
  lock.unlock();

  wire::Request whole;
  *whole.mutable_endpoint() = request;
  send(whole, attachment);
  try {
    while (is_watcher && !question.is_answered) take_next_reply();
  } catch (const Failure& loss) {
    lose(loss);
  }
  lock.lock();
  changed_.wait(lock, [&] { return question.is_answered; });
  if (question.failure) std::rethrow_exception(question.failure);
}

void EndpointConnection::send_close(const wire::Close& what) {
  wire::Request request;
  *request.mutable_close() = what;
  send(request, -1);
}

/// The watcher hears of a failure, and ends the question.
void EndpointConnection::send(const wire::Request& request, int attachment) {
  std::unique_lock lock(mutex_);
  const std::shared_ptr<Line> line = line_;
  lock.unlock();
  try {
    line->connection.send(request, attachment);
  } catch (const Failure&) {
    shutdown(line->socket.get().get(), SHUT_RDWR);
  }
}

void EndpointConnection::watch() {
  pthread_setname_np(pthread_self(), "farheap-watch");
  for (;;) {
    try {
      for (;;) take_next_reply();
    } catch (const Failure& loss) {
      lose(loss);
    }
    const RequestLock request_lock = [this] {
      return dial_again() ? RequestLock(turn_mutex_) : RequestLock();
    }();
    if (!request_lock) return;
    has_lost_again_ = false;
    listener_.on_return(request_lock);  // if this daemon goes too, the next read says so
    const std::scoped_lock lock(mutex_);
    loss_.reset();
    changed_.notify_all();
  }
}

void EndpointConnection::take_next_reply() {
  Response answer;
  for (bool is_whole = false; !is_whole;) {
    try {
      Received received = line_->connection.receive();
      is_whole = !received.reply.has_passed_fd();
      if (!is_whole) answer.descriptors.push_back(std::move(received.attachment));
      answer.reply = std::move(received.reply);
    } catch (const Failure& failure) {
      if (failure.code() != Code::exhausted) throw;
      answer.shortage = failure;
    }
  }
  if (answer.reply.has_incoming() || answer.reply.has_closed()) return listener_.on_news(answer);

  std::unique_lock lock(mutex_);
  Question* question = std::exchange(question_, nullptr);
  lock.unlock();
  if (question == nullptr && answer.reply.has_refused()) throw to_failure(answer.reply.refused());
  if (question == nullptr) return;
  try {
    if (answer.reply.has_refused()) throw to_failure(answer.reply.refused());
    if (question->take) question->take(answer);
  } catch (...) {
    question->failure = std::current_exception();
  }
  lock.lock();
  question->is_answered = true;
  changed_.notify_all();
}

void EndpointConnection::lose(const Failure& loss) {
  has_lost_again_ = true;
  shutdown(line_->socket.get().get(), SHUT_RDWR);  // a daemon that was only paused then lets go too
  std::unique_lock lock(mutex_);
  const Failure why = is_closing_ ? Failure(Code::cancelled, "the endpoint has been detached") : loss;
  loss_ = why;
  back_by_ = Clock::now() + line_->connection.heartbeat_limit();
  if (Question* question = std::exchange(question_, nullptr)) {
    question->failure = std::make_exception_ptr(why);
    question->is_answered = true;
  }
  changed_.notify_all();
  lock.unlock();
  listener_.on_loss(why);
}

/// Whoever listens there gets the endpoint's memory, so it must be the same user as before.
bool EndpointConnection::dial_again() {
  const auto check_interrupt = [this] {
    const std::scoped_lock lock(mutex_);
    if (is_closing_) throw Failure(Code::cancelled, "it is closing");
  };
  for (const Clock::time_point start = Clock::now();;) {
    std::unique_lock lock(mutex_);
    const Duration pause = std::clamp<Duration>((Clock::now() - start) / 32, 5ms, 100ms);
    if (changed_.wait_for(lock, pause, [this] { return is_closing_; })) return false;
    lock.unlock();
    try {
      auto line = std::make_shared<Line>(path_, check_interrupt);
      if (peer_uid(line->socket.get()) != daemon_uid_) continue;
      lock.lock();
      if (!is_closing_) line_ = std::move(line);
      return !is_closing_;
    } catch (const Failure&) {
      continue;
    }
  }
}

}  // namespace farheap::client
