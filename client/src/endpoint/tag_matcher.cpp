#include "client/src/endpoint/tag_matcher.hpp"

#include "client/src/endpoint/message_channel.hpp"

namespace farheap::client {
namespace {

const std::byte* start_of_buffers(const Receive& receive) {
  return receive.parts.bytes() > 0 ? receive.parts.at(0, 1).data : nullptr;
}

/// Moves the data that is in the receive's buffers to the library's memory. Returns false if the sender may
/// still put into the buffers. The matcher then gets an `update` once the sender cannot.
bool evict(Receive& receive) {
  if (!receive.held) return true;
  RxMessage& message = *receive.held;
  if (message.is_direct) {
    message.source->channel->revoke_grant(message);
    return false;
  }
  try {
    message.allocate();
    receive.parts.each(0, message.filled, [&](const LocalBuffer& slice, std::uint64_t at) {
      message.memory().slice(at, slice.bytes).copy_from(slice);
    });
  } catch (const Failure& failure) {
    message.loss =
        Failure(failure.code(), "the message with tag ", message.tag, " from peer ", hex(message.sender),
                " could not be kept when an earlier receive gave it up: ", failure.what());
  }
  message.holder = nullptr;
  receive.held.reset();
  return true;
}

/// Returns true once the receive's buffers hold no other message, and its message is in no other buffers.
bool free_buffers(Receive& receive) {
  const bool holds_another = receive.held != receive.matched;
  if ((holds_another || receive.is_superseded) && !evict(receive)) return false;
  if (const auto earlier = receive.predecessor.lock(); earlier && !evict(*earlier)) return false;
  Receive* holder = receive.matched->holder;
  return holder == nullptr || holder == &receive || evict(*holder);
}

void grant(Receive& receive) {
  RxMessage& message = *receive.matched;
  if (receive.provides_memory || receive.is_superseded) {
    message.allocate();
  } else {
    message.holder = &receive;
    receive.held = receive.matched;
  }
  message.source->channel->grant(message);
}

}  // namespace

Failure no_such_peer(farheap_peer peer) {
  return Failure(Code::peer_lost, "there is no peer ", hex(peer),
                 ": it has detached or died, or is another user's");
}

void TagMatcher::post(const std::shared_ptr<Receive>& receive,
                      const std::optional<Failure>& connect_failure) {
  rematch();
  receive->number = ++last_number_;
  unfinished_.emplace_hint(unfinished_.end(), receive->number, receive);
  if (!abandoned_.empty()) supersede_earlier(*receive);
  place(*receive, connect_failure);
  advance(*receive);
  rematch();
}

void TagMatcher::note_abandoned_wait(Receive& receive) {
  const std::byte* start = start_of_buffers(receive);
  if (start != nullptr && !receive.is_finished() && !receive.is_superseded) abandoned_[start] = &receive;
}

void TagMatcher::supersede_earlier(Receive& receive) {
  const auto entry = abandoned_.extract(start_of_buffers(receive));
  if (!entry) return;
  Receive& earlier = *entry.mapped();
  earlier.is_superseded = true;
  if (evict(earlier)) {
    receive.predecessor = earlier.predecessor;
  } else {
    receive.predecessor = unfinished_.at(earlier.number);
  }
}

void TagMatcher::place(Receive& receive, const std::optional<Failure>& connect_failure) {
  if (const std::shared_ptr<RxMessage> message = unexpected_.find(receive)) {
    if (match(receive, message)) unexpected_.erase(*message);
  } else if (receive.from == FARHEAP_ANY_PEER || connections_.contains(receive.from)) {
    posted_.insert(receive);
  } else {
    receive.pending_failure = connect_failure.value_or(no_such_peer(receive.from));
  }
}

bool TagMatcher::match(Receive& receive, const std::shared_ptr<RxMessage>& message) {
  if (!receive.provides_memory && receive.parts.bytes() < message->bytes) {
    receive.pending_failure =
        Failure(Code::invalid_argument, "the message with tag ", message->tag, " from peer ",
                hex(message->sender), " has ", message->bytes, " bytes, and there is room for ",
                receive.parts.bytes(), "; it is still there, so receive it again with more");
    return false;
  }
  receive.matched = message;
  message->matched_by = &receive;
  MessageChannel* channel = message->source->channel;
  if (channel != nullptr) channel->count_received(*message);
  return true;
}

void TagMatcher::unmatch(Receive& receive) {
  if (receive.stage == Receive::Stage::ready) receive.stage = Receive::Stage::pending;
  if (!receive.matched) return posted_.erase(receive);
  receive.matched->matched_by = nullptr;
  unexpected_.insert(std::exchange(receive.matched, nullptr));
}

void TagMatcher::deliver(const std::shared_ptr<RxMessage>& message) {
  rematch();
  message->sequence = ++last_sequence_;
  while (Receive* receive = posted_.find(*message)) {
    posted_.erase(*receive);
    const bool fits = match(*receive, message);
    advance(*receive);
    if (fits) return;
  }
  unexpected_.insert(message);
}

void TagMatcher::advance(Receive& receive) {
  if (receive.pending_failure) {
    if (evict(receive)) finish(receive, receive.pending_failure);
    return;
  }
  if (!receive.matched || !free_buffers(receive)) return;
  try {
    if (receive.matched->stage == RxMessage::Stage::offered) grant(receive);
  } catch (const Failure& failure) {
    return fail(receive, failure);
  }
  if (receive.matched->stage != RxMessage::Stage::complete) return;
  receive.stage = Receive::Stage::ready;
  if (receive.has_descriptor) finish_ready(receive);
}

void TagMatcher::fail(Receive& receive, const Failure& why) {
  if (receive.matched) rematch_from(receive.number);
  unmatch(receive);
  receive.pending_failure = why;
  if (evict(receive)) finish(receive, why);
}

void TagMatcher::fail_holder(RxMessage& message, const Failure& why) {
  if (!message.holder->pending_failure) fail(*message.holder, why);
}

void TagMatcher::report(Receive& receive) {
  rematch();
  if (receive.stage == Receive::Stage::ready) finish_ready(receive);
  rematch();
}

void TagMatcher::finish_ready(Receive& receive) {
  RxMessage& message = *receive.matched;
  if (message.loss) {
    receive.stage = Receive::Stage::pending;
    return finish(receive, message.loss);
  }
  try {
    if (!receive.provides_memory && message.holder == nullptr) {
      receive.parts.each(0, message.bytes, [&](const LocalBuffer& slice, std::uint64_t at) {
        slice.copy_from(message.memory().slice(at, slice.bytes));
      });
    }
  } catch (const Failure& failure) {
    return fail(receive, failure);
  }
  receive.describe();
  receive.stage = Receive::Stage::reported;
  finish(receive, std::nullopt);
}

void TagMatcher::finish(Receive& receive, const std::optional<Failure>& failure) {
  const auto entry = abandoned_.find(start_of_buffers(receive));
  if (entry != abandoned_.end() && entry->second == &receive) abandoned_.erase(entry);
  const auto kept = unfinished_.extract(receive.number);
  receive.finish(failure);
}

void TagMatcher::cancel(Receive& receive) {
  if (!receive.is_finished()) {
    if (!receive.pending_failure) fail(receive, cancellation());
    return;
  }
  Receive::Stage expected = Receive::Stage::reported;
  if (is_stopped_ || !receive.stage.compare_exchange_strong(expected, Receive::Stage::withdrawn)) return;
  evict(receive);
  const Receive* waiting = posted_.find(*receive.matched);
  rematch_from(waiting != nullptr ? std::min(waiting->number, receive.number) : receive.number);
  unmatch(receive);
}

void TagMatcher::update(const std::shared_ptr<RxMessage>& message) {
  // Such a holder, and the receives that came after it, may have been waiting for its buffers.
  const Receive* holder = message->holder;
  if (holder != nullptr && (holder != message->matched_by || holder->is_superseded))
    rematch_from(holder->number);
  if (message->matched_by != nullptr && is_rematch_done()) {
    advance(*message->matched_by);
  } else if (message->matched_by != nullptr) {
    rematch_from(message->matched_by->number);
  }
  rematch();
}

void TagMatcher::drop(const std::shared_ptr<RxMessage>& message) {
  if (Receive* holder = std::exchange(message->holder, nullptr)) {
    holder->held.reset();
    rematch_from(holder->number);
  }
  if (Receive* matched_by = std::exchange(message->matched_by, nullptr)) {
    matched_by->matched.reset();
    rematch_from(matched_by->number);
  } else {
    unexpected_.erase(*message);
  }
}

void TagMatcher::set_stalled(MessageSource& source, bool is_stalled) {
  if (source.is_stalled == is_stalled) return;
  source.is_stalled = is_stalled;
  rematch_from(0);
}

/// Complete messages of the peer can still be received, and receives from any sender are not affected.
void TagMatcher::disconnect(farheap_peer peer, MessageSource& source, const Failure& why) {
  set_stalled(source, false);
  unexpected_.orphan(source);
  rematch();
  if (--connections_.at(peer) > 0) return;
  connections_.erase(peer);
  for (Receive* receive : posted_.find_all_from(peer)) fail(*receive, why);
}

void TagMatcher::rematch() {
  while (!is_rematch_done()) {
    std::vector<std::shared_ptr<Receive>> affected;
    for (auto next = unfinished_.lower_bound(rematch_from_); next != unfinished_.end(); ++next)
      affected.push_back(next->second);
    rematch_from_ = kNone;
    for (const auto& receive : affected) unmatch(*receive);
    for (const auto& receive : affected) {
      if (!receive->pending_failure) place(*receive, std::nullopt);
    }
    for (const auto& receive : affected) advance(*receive);
  }
}

void TagMatcher::stop(const Failure& why) {
  rematch();
  while (!unfinished_.empty()) {
    Receive& receive = *unfinished_.begin()->second;
    if (receive.stage == Receive::Stage::ready) {
      finish_ready(receive);
    } else {
      fail(receive, why);
    }
  }
  is_stopped_ = true;
  unexpected_ = {};
}

}  // namespace farheap::client
