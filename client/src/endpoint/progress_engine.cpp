#include "client/src/endpoint/progress_engine.hpp"

#include <algorithm>

namespace farheap::client {
namespace {

/// While the unreceived messages of senders that have gone take this much memory, the messages of a new
/// channel wait at their sender.
constexpr std::uint64_t kMostOrphanedBytes = 256 * kMiB;

Failure detached_failure() { return Failure(Code::cancelled, "the endpoint has been detached"); }

/// Returns whether the operation has ended.
bool try_finish(PollOp& op) {
  try {
    if (!op.is_over()) return false;
    op.finish();
  } catch (const Failure& failure) {
    op.finish(failure);
  }
  return true;
}

}  // namespace

void ProgressEngine::confirm_deliveries() {
  using namespace std::chrono_literals;
  std::vector<std::function<bool()>> confirmations;
  std::unique_lock lock(mutex_);
  for (auto& [id, peer] : peers_) {
    for (MessageChannel& channel : peer.channels) confirmations.push_back(channel.confirm_deliveries());
  }
  lock.unlock();
  const Clock::time_point deadline = Clock::now() + 1s;
  for (const auto& is_confirmed : confirmations) {
    while (!is_confirmed() && Clock::now() < deadline) std::this_thread::sleep_for(20us);
  }
}

void ProgressEngine::stop() {
  std::unique_lock lock(mutex_);
  if (std::exchange(is_stopped_, true)) return;
  progress();
  matcher_.stop(detached_failure());
  for (const auto& [counter, queue] : std::exchange(poll_ops_, {})) {
    for (const auto& [at_least, op] : queue) op->finish(detached_failure());
  }
  doorbell_.reset();
  woken_.notify_one();
  lock.unlock();
  if (thread_.joinable()) thread_.join();
}

void ProgressEngine::wake_thread() {
  if (is_stopped_) return;
  if (!thread_.joinable()) thread_ = start_thread([this] { run(); });
  last_work_ = Clock::now();
  woken_.notify_one();
}

void ProgressEngine::run() {
  using namespace std::chrono_literals;
  pthread_setname_np(pthread_self(), "farheap-post");
  for (std::unique_lock lock(mutex_); !is_stopped_;) {
    // More cancels may follow a cancel, so wait a round and let the matcher handle them all in one pass.
    if (!has_cancelled_) matcher_.rematch();
    has_cancelled_ = false;
    progress();
    if (peers_.empty() && poll_ops_.empty() && matcher_.is_rematch_done()) {
      woken_.wait(lock);
    } else {
      woken_.wait_for(lock, std::clamp<Duration>((Clock::now() - last_work_) / 16, 10us, 1ms));
    }
  }
}

void ProgressEngine::try_progress() {
  const std::unique_lock lock(mutex_, std::try_to_lock);
  if (!lock) return;
  progress();
  matcher_.rematch();
}

void ProgressEngine::progress() {
  if (!throttled_.empty() && has_room_for_eager()) {
    for (MessageChannel* channel : std::exchange(throttled_, {})) channel->take_eager();
  }
  const bool has_served = serve_channels();
  const bool has_finished_polls = poll_counters();
  if (has_served || has_finished_polls) last_work_ = Clock::now();
}

void ProgressEngine::schedule(MessageChannel& channel) {
  if (channel.is_scheduled) return;
  channel.is_scheduled = true;
  scheduled_.push_back(&channel);
}

bool ProgressEngine::serve_channels() {
  if (!doorbell_) return false;
  doorbell_->updated_slots().take_each([this](std::size_t slot) {
    if (slot < by_slot_.size() && by_slot_[slot] != nullptr) schedule(*by_slot_[slot]);
  });
  bool worked = false;
  serving_.swap(scheduled_);
  for (MessageChannel* channel : serving_) {
    worked |= channel->progress();
    channel->is_scheduled = false;
    if (!channel->is_idle()) schedule(*channel);
    if (channel->state() == MessageChannel::State::over) remove(*channel);
  }
  serving_.clear();
  return worked;
}

/// Among the waits for one counter, only the wait for the lowest value can be the next to end.
bool ProgressEngine::poll_counters() {
  bool worked = false;
  for (auto next = poll_ops_.begin(); next != poll_ops_.end();) {
    PollOp::Queue& queue = next->second;
    while (!queue.empty() && try_finish(*queue.begin()->second)) {
      queue.erase(queue.begin());
      worked = true;
    }
    if (queue.empty()) {
      next = poll_ops_.erase(next);
    } else {
      ++next;
    }
  }
  return worked;
}

bool ProgressEngine::has_room_for_eager() const { return matcher_.orphaned_bytes() < kMostOrphanedBytes; }

void ProgressEngine::add(std::shared_ptr<Session> session) {
  const std::scoped_lock lock(mutex_);
  progress();  // this removes the channels of an earlier daemon, whose sessions have all ended
  doorbell_ = session->doorbell();
  const std::size_t slot = session->slot();
  const bool takes_eager = has_room_for_eager();
  std::list<MessageChannel>& channels = peers_[session->peer()].channels;
  MessageChannel& channel = channels.emplace_back(*this, std::move(session), takes_eager);
  by_slot_.resize(std::max(by_slot_.size(), slot + 1));
  by_slot_[slot] = &channel;
  if (!takes_eager) throttled_.insert(&channel);
  schedule(channel);
  progress();
  wake_thread();
}

void ProgressEngine::remove(const MessageChannel& channel) {
  MessageChannel*& in_slot = by_slot_.at(channel.session().slot());
  throttled_.erase(in_slot);
  in_slot = nullptr;
  const auto peer = peers_.find(channel.peer());
  peer->second.channels.remove_if([&](const MessageChannel& other) { return &other == &channel; });
  if (peer->second.channels.empty()) peers_.erase(peer);
}

/// A peer sends on a new session only after the one before has failed on its side. By then, all that it had
/// delivered on the earlier session is in that session's inbox.
void ProgressEngine::close_earlier_than(const MessageChannel& channel) {
  const Failure replaced(Code::peer_lost, "it has connected again");
  Peer& peer = peers_.at(channel.peer());
  const std::uint64_t epoch = channel.peer_epoch();
  for (MessageChannel& other : peer.channels) {
    if (other.peer_epoch() != 0 && other.peer_epoch() < epoch) other.close(replaced);
  }
  if (epoch < peer.newest_epoch) throw Failure(replaced);
  peer.newest_epoch = epoch;
}

/// Returns the oldest open channel, which keeps messages in order.
MessageChannel* ProgressEngine::find(farheap_peer peer) {
  const auto known = peers_.find(peer);
  if (known == peers_.end()) return nullptr;
  for (MessageChannel& channel : known->second.channels) {
    if (channel.check()) return &channel;
  }
  return nullptr;
}

bool ProgressEngine::is_connected_to(farheap_peer peer) {
  const std::scoped_lock lock(mutex_);
  return find(peer) != nullptr;
}

void ProgressEngine::post(farheap_peer to, const std::shared_ptr<Send>& send,
                          const std::optional<Failure>& connect_failure) {
  const std::scoped_lock lock(mutex_);
  MessageChannel* channel = find(to);
  if (channel == nullptr) return send->finish(connect_failure.value_or(no_such_peer(to)));
  channel->send(send);
  progress();
  wake_thread();
}

void ProgressEngine::post(const std::shared_ptr<Receive>& receive,
                          const std::optional<Failure>& connect_failure) {
  const std::scoped_lock lock(mutex_);
  if (is_stopped_) return receive->finish(detached_failure());
  progress();
  matcher_.post(receive, connect_failure);
  if (receive->matched) wake_thread();
}

void ProgressEngine::post(const std::shared_ptr<PollOp>& op) {
  const std::scoped_lock lock(mutex_);
  if (is_stopped_) return op->finish(detached_failure());
  op->position = poll_ops_[op->counter].emplace(op->at_least, op);
  wake_thread();
}

void ProgressEngine::cancel(Send& send) {
  const std::scoped_lock lock(mutex_);
  if (!send.is_finished()) send.channel->cancel(send);
}

void ProgressEngine::cancel(Receive& receive) {
  const std::scoped_lock lock(mutex_);
  matcher_.cancel(receive);
  if (matcher_.is_rematch_done()) return;
  has_cancelled_ = true;
  wake_thread();
}

void ProgressEngine::cancel(PollOp& op) {
  const std::scoped_lock lock(mutex_);
  if (op.is_finished()) return;
  op.finish(cancellation());
  poll_ops_.at(op.counter).erase(op.position);
}

void ProgressEngine::report(Receive& receive) {
  const std::scoped_lock lock(mutex_);
  matcher_.report(receive);
}

void ProgressEngine::report_when_ready(Receive& receive) {
  const std::scoped_lock lock(mutex_);
  receive.has_descriptor = true;
  matcher_.report(receive);
}

void ProgressEngine::note_abandoned_wait(Receive& receive) {
  const std::scoped_lock lock(mutex_);
  matcher_.note_abandoned_wait(receive);
}

}  // namespace farheap::client
