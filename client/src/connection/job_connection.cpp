#include "client/src/connection/job_connection.hpp"

#include <algorithm>
#include <exception>
#include <thread>
#include <utility>

#include "farheap/impl/ordering.hpp"
#include "farheap/impl/ring.hpp"
#include "proto/blame.hpp"
#include "proto/wire_error.hpp"

namespace farheap::client {
namespace {

constexpr Duration kReconnectPeriod = std::chrono::milliseconds(10);

}  // namespace

JobConnection::JobConnection(std::string path, const Hooks& hooks) : connection_(std::move(path), hooks) {
  connection_.watch(*this);
}

void JobConnection::receive_replies() {
  try {
    const std::function<void()> heartbeat = [this] {
      std::unique_lock lock(mutex_);
      const std::function<void()> handler = on_heartbeat_;
      lock.unlock();
      if (handler) handler();
    };
    for (;;) receive_answer(heartbeat);
  } catch (const Failure&) {
    throw;
  } catch (const std::exception& unexpected) {
    throw Failure(Code::internal, unexpected.what());
  }
}

bool JobConnection::recover(const Failure& failure) {
  if (failure.code() != Code::unavailable) {
    give_up(failure);
    return false;
  }
  try {
    reattach(failure);
    return true;
  } catch (const Failure& obstacle) {
    give_up(obstacle);
  } catch (const std::exception& unexpected) {
    give_up(Failure(Code::internal, unexpected.what()));
  }
  return false;
}

void JobConnection::give_up(const Failure& failure) {
  // The daemon is told first, since a thread that sees the failure may close the job at once.
  if (failure.code() == Code::exhausted) send_abandon(failure.what());
  fail(failure.what(), BlamedFailure::blame_in(failure));
  // If the daemon has failed the job, the connection stays, since it makes this rank count as a survivor.
  // Otherwise the connection is ended, so that a daemon that was only paused fails the job too.
  if (failure.code() != Code::job_failed) connection_.shut_down();
}

std::string JobConnection::send_abandon(const std::string& reason, const wire::Blame& blame) {
  wire::Request request;
  *request.mutable_blame() = blame;
  request.set_abandon(reason.substr(0, kMaxReasonBytes / 4));
  send(request);
  return request.abandon();
}

/// If the daemon can restart, the job gets all of an answer or none of it, so that the request can be
/// repeated.
void JobConnection::receive_answer(const std::function<void()>& on_heartbeat) {
  std::vector<Received> replies;
  for (;;) {
    replies.push_back(next_reply(on_heartbeat));
    if (!awaits_restart_) break;
    const std::scoped_lock lock(send_mutex_);
    if (recovery_.is_last(replies.back().reply)) {
      recovery_.note_answer(replies);
      break;
    }
  }
  deliver(std::move(replies));
}

void JobConnection::deliver(std::vector<Received> replies) {
  const std::scoped_lock lock(mutex_);
  for (Received& received : replies) {
    if (received.reply.has_chunk() || received.reply.has_retired()) {
      heap_changes_.push_back(std::move(received));
    } else {
      std::deque<Received>& queue = replies_[received.reply.allocation()];
      queue.push_back(std::move(received));
    }
  }
  changed_.notify_all();
}

Received JobConnection::next_reply(const std::function<void()>& on_heartbeat) {
  for (;;) {
    Received received = connection_.receive(on_heartbeat);
    const wire::Reply& reply = received.reply;
    if (reply.has_job_failed()) throw BlamedFailure(printable(reply.job_failed()), reply.blame());
    if (reply.has_restarting()) {
      grace_ = Duration(reply.restarting());
      abandon_unless_able_to_reattach();
    } else if (reply.has_absent()) {
      const std::scoped_lock lock(send_mutex_);
      recovery_.note_absent(reply.absent());
    } else if (reply.has_retired() || reply.has_awaited()) {
      if (reply.has_retired()) {
        const std::scoped_lock lock(send_mutex_);
        recovery_.note_retired(reply.retired());
      }
      std::vector<Received> notice;
      notice.push_back(std::move(received));
      deliver(std::move(notice));
    } else {
      return received;
    }
  }
}

/// Only the daemon that is stopping can still tell the other nodes. They would otherwise wait for this rank
/// until the grace period ends.
void JobConnection::abandon_unless_able_to_reattach() {
  try {
    const std::scoped_lock lock(send_mutex_);
    recovery_.restore_messages();
  } catch (const Failure& obstacle) {
    send_abandon(cat("its daemon is restarting, and ", obstacle.what()));
  }
}

void JobConnection::suspend_requests(const Failure& loss) {
  const std::scoped_lock lock(send_mutex_);
  if (!recovery_.is_in_job() || connection_.is_closing() || connection_.has_timed_out()) throw Failure(loss);
  is_reattaching_ = true;
  try {
    recovery_.restore_messages();
  } catch (const Failure& obstacle) {
    throw Failure(Code::unavailable, loss.what(), ", and ", obstacle.what());
  }
}

void JobConnection::reattach(const Failure& loss) {
  suspend_requests(loss);
  const bool was_warned = grace_.has_value();
  Duration timeout = heartbeat_limit_;
  Clock::time_point deadline = Clock::now() + timeout;
  for (;;) {
    if (grace_) {
      timeout = *grace_;
      deadline = Clock::now() + timeout;
      grace_.reset();
    }
    try {
      connection_.reconnect(deadline);
      exchange(reattach_request(was_warned));
      restore();
      return;
    } catch (const Failure& failure) {
      if (failure.code() == Code::job_failed) throw;
      if (failure.code() == Code::timed_out) {
        throw Failure(
            Code::unavailable,
            was_warned ? cat("the daemon at ", quote(connection_.path()), " was stopped") : loss.what(),
            ", and no other has taken its place within ", format_duration(timeout));
      }
      if (failure.code() != Code::unavailable || connection_.has_timed_out())
        throw Failure(failure.code(), "this rank cannot go on with its new daemon: ", failure.what());
    }
    std::this_thread::sleep_for(kReconnectPeriod);
  }
}

RecoveryState::Message JobConnection::reattach_request(bool was_warned) {
  const std::scoped_lock lock(send_mutex_);
  return {recovery_.reattach_request(was_warned)};
}

void JobConnection::restore() {
  std::unique_lock lock(send_mutex_);
  const std::vector<RecoveryState::Message> messages = recovery_.restore_messages();
  lock.unlock();
  for (const RecoveryState::Message& message : messages) {
    const Received answer = exchange(message);
    if (message.request.restore().has_ring()) recovery_.replace_doorbell(answer.attachment);
  }
  lock.lock();
  const std::vector<wire::Request> releases = std::exchange(unsent_releases_, {});
  for (const wire::Request& release : releases) connection_.send(release);
  for (const wire::Request& report : failed_mappings_) connection_.send(report);
  for (const RecoveryState::Message& open : recovery_.open_requests())
    connection_.send(open.request, open.descriptor());
  if (abandon_request_) connection_.send(*abandon_request_);
  is_reattaching_ = false;
}

Received JobConnection::exchange(const RecoveryState::Message& message) {
  connection_.send(message.request, message.descriptor());
  Received answer = next_reply();
  if (answer.reply.has_refused()) throw to_failure(answer.reply.refused());
  return answer;
}

void JobConnection::on_failure(std::function<void(const std::string&)> handler) {
  std::unique_lock lock(mutex_);
  on_failure_ = std::move(handler);
  if (is_watching_) return;
  lock.unlock();
  call_failure_handler();
}

void JobConnection::call_failure_handler() {
  std::unique_lock lock(mutex_);
  is_watching_ = false;
  const auto handler = std::exchange(on_failure_, nullptr);
  const std::string reason = reason_;
  lock.unlock();
  if (handler) handler(reason);
}

void JobConnection::send(const wire::Request& request, int attachment) {
  const std::scoped_lock lock(send_mutex_);
  if (request.has_abandon()) {
    abandon_request_ = request;
  } else if (request.has_mapping_failed()) {
    failed_mappings_.push_back(request);
  } else if (awaits_restart_) {
    recovery_.note_request(request, attachment);
  }
  if (is_reattaching_) {
    if (request.has_released()) unsent_releases_.push_back(request);
    return;
  }
  try {
    connection_.send(request, attachment);
  } catch (const Failure& loss) {
    // A daemon that has closed the socket may be restarting, so the watching thread decides about that case.
    if (connection_.has_timed_out()) fail(loss.what());
  }
}

std::optional<Received> JobConnection::receive(std::uint64_t timeout_ns, const Hooks& hooks,
                                               std::uint64_t allocation) {
  const Clock::time_point deadline = Clock::now() + Duration(std::min(timeout_ns, std::uint64_t{1} << 61U));
  const auto can_return = [&] {
    return replies_.contains(allocation) || !reason_.empty() || (allocation != 0 && have_allocations_ended_);
  };
  std::unique_lock lock(mutex_);
  while (!changed_.wait_until(lock, std::min(deadline, Clock::now() + Hooks::kPeriod), can_return)) {
    if (Clock::now() >= deadline) return std::nullopt;
    lock.unlock();
    hooks.check_interrupt();
    lock.lock();
  }
  const auto queue = replies_.find(allocation);
  if (queue == replies_.end() && have_allocations_ended_)
    throw Failure(Code::invalid_argument,
                  "another thread has left the job; leave only once all have finished");
  if (queue == replies_.end()) throw Failure(Code::job_failed, reason_);
  Received received = std::move(queue->second.front());
  queue->second.pop_front();
  if (queue->second.empty()) replies_.erase(queue);
  if (received.reply.has_refused()) throw to_failure(received.reply.refused());
  return received;
}

std::vector<Received> JobConnection::take_heap_changes() {
  const std::scoped_lock lock(mutex_);
  return std::exchange(heap_changes_, {});
}

void JobConnection::end_allocations() {
  const std::scoped_lock lock(mutex_);
  have_allocations_ended_ = true;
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
  // A relaxed store is enough, since whoever sees the word reads the reason under `mutex_`.
  impl::store_relaxed(status_, impl::Fault{.kind = impl::Fault::Kind::host_reported}.pack());
}

std::string JobConnection::reason(Duration timeout) {
  std::unique_lock lock(mutex_);
  changed_.wait_for(lock, timeout, [&] { return !reason_.empty(); });
  return reason_;
}

wire::Blame JobConnection::blame() {
  const std::scoped_lock lock(mutex_);
  return blame_;
}

}  // namespace farheap::client
