#include "client/src/connection/job_connection.hpp"

#include <sys/socket.h>

#include <algorithm>

#include "farheap/impl/ring.hpp"
#include "farheap/impl/rma/ordering.hpp"
#include "proto/blame.hpp"
#include "proto/wire_error.hpp"

namespace farheap::client {
namespace {

constexpr Duration kRedialPeriod = std::chrono::milliseconds(10);

}  // namespace

JobConnection::JobConnection(std::string path, const Hooks& hooks)
    : path_(std::move(path)), line_(std::make_unique<Line>(path_, [&] { hooks.check_interrupt(); })) {
  watcher_ = start_thread([this] {
    watch();
    call_handler();
  });
}

JobConnection::~JobConnection() {
  {
    const std::scoped_lock lock(line_mutex_);
    is_closing_ = true;
    shutdown(line_->socket.get().get(), SHUT_RDWR);
  }
  watcher_.join();
}

void JobConnection::watch() {
  pthread_setname_np(pthread_self(), "farheap-watch");
  try {
    for (;;) {
      try {
        listen();
      } catch (const Failure& loss) {
        if (loss.code() != Code::unavailable) throw;
        come_back(loss);
      }
    }
  } catch (const Failure& failure) {
    // The daemon is told first, since a thread that hears of the failure may close the job at once.
    if (failure.code() == Code::exhausted) send_abandon(failure.what());
    fail(failure.what(), BlamedFailure::blame_in(failure));
    if (failure.code() == Code::job_failed) return;  // the connection is what makes this rank a survivor
  } catch (const std::exception& unexpected) {
    fail(unexpected.what());
  }
  shutdown(line_->socket.get().get(), SHUT_RDWR);  // a daemon that was only paused then fails the job too
}

std::string JobConnection::send_abandon(const std::string& reason, const wire::Blame& blame) {
  wire::Request request;
  *request.mutable_blame() = blame;
  request.set_abandon(reason.substr(0, kMaxReasonBytes / 4));
  send(request);
  return request.abandon();
}

/// The job gets an answer whole or not at all, so that a request can be repeated.
void JobConnection::listen() {
  const std::function<void()> heartbeat = [this] {
    std::unique_lock lock(mutex_);
    const std::function<void()> handler = on_heartbeat_;
    lock.unlock();
    if (handler) handler();
  };
  for (std::vector<Received> replies;;) {
    replies.push_back(next_reply(heartbeat));
    if (awaits_restart_) {
      const std::scoped_lock lock(line_mutex_);
      if (!recovery_.is_last(replies.back().reply)) continue;
      recovery_.note_answer(replies);
    }
    deliver(std::exchange(replies, {}));
  }
}

void JobConnection::deliver(std::vector<Received> replies) {
  const std::scoped_lock lock(mutex_);
  for (Received& received : replies) {
    if (received.reply.has_chunk() || received.reply.has_retired()) {
      heap_changes_.push_back(std::move(received));
    } else {
      std::deque<Received>& inbox = inboxes_[received.reply.allocation()];
      inbox.push_back(std::move(received));
    }
  }
  changed_.notify_all();
}

Received JobConnection::next_reply(const std::function<void()>& on_heartbeat) {
  for (;;) {
    Received received = line_->connection.receive(on_heartbeat);
    const wire::Reply& reply = received.reply;
    if (reply.has_job_failed()) throw BlamedFailure(printable(reply.job_failed()), reply.blame());
    if (reply.has_restarting()) {
      grace_ = Duration(reply.restarting());
      give_up_unless_able_to_come_back();
    } else if (reply.has_absent()) {
      const std::scoped_lock lock(line_mutex_);
      recovery_.note_absent(reply.absent());
    } else if (reply.has_retired() || reply.has_awaited()) {
      if (const std::scoped_lock lock(line_mutex_); reply.has_retired())
        recovery_.note_retired(reply.retired());
      std::vector<Received> news;
      news.push_back(std::move(received));
      deliver(std::move(news));
    } else {
      return received;
    }
  }
}

/// Only this daemon can still tell the other nodes, which would wait for the whole grace.
void JobConnection::give_up_unless_able_to_come_back() {
  try {
    const std::scoped_lock lock(line_mutex_);
    recovery_.restore_messages();
  } catch (const Failure& obstacle) {
    send_abandon(cat("its daemon is restarting, and ", obstacle.what()));
  }
}

void JobConnection::come_back(const Failure& loss) {
  {
    const std::scoped_lock lock(line_mutex_);
    if (!recovery_.is_in_job() || is_closing_ || line_->connection.has_timed_out()) throw loss;
    is_line_open_ = false;
    try {
      recovery_.restore_messages();
    } catch (const Failure& obstacle) {
      throw Failure(Code::unavailable, loss.what(), ", and ", obstacle.what());
    }
  }
  const bool was_warned = grace_.has_value();
  Duration patience = heartbeat_limit_;
  for (Clock::time_point deadline = Clock::now() + patience;; std::this_thread::sleep_for(kRedialPeriod)) {
    if (grace_) deadline = Clock::now() + (patience = *std::exchange(grace_, {}));
    try {
      dial_again(deadline);
      exchange({[&] {
        const std::scoped_lock lock(line_mutex_);
        return recovery_.comeback(was_warned);
      }()});
      return hand_back();
    } catch (const Failure& failure) {
      if (failure.code() == Code::job_failed) throw;
      if (failure.code() == Code::timed_out) {
        throw Failure(Code::unavailable,
                      was_warned ? cat("the daemon at ", quote(path_), " was stopped") : loss.what(),
                      ", and no other has taken its place within ", format_duration(patience));
      }
      if (failure.code() != Code::unavailable || line_->connection.has_timed_out())
        throw Failure(failure.code(), "this rank cannot go on with its new daemon: ", failure.what());
    }
  }
}

/// Whoever listens there gets all the rank's memory, so it must be the same user as before.
void JobConnection::dial_again(Clock::time_point deadline) {
  const auto check_interrupt = [&] {
    const std::scoped_lock lock(line_mutex_);
    if (is_closing_ || Clock::now() > deadline) throw Failure(Code::timed_out, "it is too late");
  };
  check_interrupt();
  auto line = std::make_unique<Line>(path_, check_interrupt);
  if (const uid_t uid = peer_uid(line->socket.get()); uid != daemon_uid_)
    throw Failure(Code::incompatible, "it is of uid ", uid, ", and the one before was of uid ", daemon_uid_);
  const std::scoped_lock lock(line_mutex_);
  if (is_closing_) throw Failure(Code::timed_out, "it is too late");
  line_ = std::move(line);
}

void JobConnection::hand_back() {
  std::unique_lock lock(line_mutex_);
  const std::vector<RecoveryState::Message> restore_messages = recovery_.restore_messages();
  lock.unlock();
  for (const RecoveryState::Message& message : restore_messages) {
    const Received answer = exchange(message);
    if (message.request.restore().has_ring()) recovery_.replace_doorbell(answer.attachment);
  }
  lock.lock();
  for (const wire::Request& released : std::exchange(unsent_releases_, {})) line_->connection.send(released);
  for (const RecoveryState::Message& open : recovery_.open_requests())
    line_->connection.send(open.request, open.descriptor());
  if (abandonment_) line_->connection.send(*abandonment_);
  is_line_open_ = true;
}

Received JobConnection::exchange(const RecoveryState::Message& message) {
  line_->connection.send(message.request, message.descriptor());
  Received answer = next_reply();
  if (answer.reply.has_refused()) throw to_failure(answer.reply.refused());
  return answer;
}

void JobConnection::on_failure(std::function<void(const std::string&)> handler) {
  std::unique_lock lock(mutex_);
  handler_ = std::move(handler);
  if (is_watching_) return;
  lock.unlock();
  call_handler();
}

void JobConnection::call_handler() {
  std::unique_lock lock(mutex_);
  is_watching_ = false;
  const auto handler = std::exchange(handler_, nullptr);
  const std::string reason = reason_;
  lock.unlock();
  if (handler) handler(reason);
}

/// If the daemon has gone or is silent, the watcher finds out too, and knows better what that means.
void JobConnection::send(const wire::Request& request, int attachment) {
  const std::scoped_lock lock(line_mutex_);
  if (request.has_abandon()) {
    abandonment_ = request;
  } else if (awaits_restart_) {
    recovery_.note_request(request, attachment);
  }
  if (request.has_released() && !is_line_open_) unsent_releases_.push_back(request);
  try {
    if (is_line_open_) line_->connection.send(request, attachment);
  } catch (const Failure& loss) {
    if (line_->connection.has_timed_out()) fail(loss.what());
  }
}

std::optional<Received> JobConnection::receive(std::uint64_t timeout_ns, const Hooks& hooks,
                                               std::uint64_t allocation) {
  const Clock::time_point deadline = Clock::now() + Duration(std::min(timeout_ns, std::uint64_t{1} << 61U));
  const auto has_news = [&] {
    return inboxes_.contains(allocation) || !reason_.empty() || (allocation != 0 && have_votes_ended_);
  };
  std::unique_lock lock(mutex_);
  while (!changed_.wait_until(lock, std::min(deadline, Clock::now() + Hooks::kPeriod), has_news)) {
    if (Clock::now() >= deadline) return std::nullopt;
    lock.unlock();
    hooks.check_interrupt();
    lock.lock();
  }
  const auto inbox = inboxes_.find(allocation);
  if (inbox == inboxes_.end() && have_votes_ended_)
    throw Failure(Code::invalid_argument,
                  "another thread has left the job; leave only once all have finished");
  if (inbox == inboxes_.end()) throw Failure(Code::job_failed, reason_);
  Received received = std::move(inbox->second.front());
  inbox->second.pop_front();
  if (inbox->second.empty()) inboxes_.erase(inbox);
  if (received.reply.has_refused()) throw to_failure(received.reply.refused());
  return received;
}

std::vector<Received> JobConnection::take_heap_changes() {
  const std::scoped_lock lock(mutex_);
  return std::exchange(heap_changes_, {});
}

void JobConnection::end_allocations() {
  const std::scoped_lock lock(mutex_);
  have_votes_ended_ = true;
  changed_.notify_all();
}

void JobConnection::on_heartbeat(std::function<void()> handler) {
  const std::scoped_lock lock(mutex_);
  on_heartbeat_ = std::move(handler);
}

void JobConnection::report_to(std::uint64_t* status) {
  const std::scoped_lock lock(mutex_);
  status_ = status;
  set_status();
}

void JobConnection::fail(const std::string& reason, const wire::Blame& blame) {
  const std::scoped_lock lock(mutex_);
  if (reason_.empty()) {
    reason_ = reason;
    blame_ = blame;
  }
  set_status();
  changed_.notify_all();
}

void JobConnection::set_status() {
  if (status_ == nullptr || reason_.empty()) return;
  impl::store_relaxed(
      status_, impl::Fault{.kind = impl::Fault::Kind::host_reported}.pack());  // the mutex orders the reason
}

std::string JobConnection::reason(Duration patience) {
  std::unique_lock lock(mutex_);
  changed_.wait_for(lock, patience, [&] { return !reason_.empty(); });
  return reason_;
}

wire::Blame JobConnection::blame() {
  const std::scoped_lock lock(mutex_);
  return blame_;
}

}  // namespace farheap::client
