// The two queues of tag matching: posted receives and unexpected messages. Both are indexed, so a look-up
// does not scan them.
#pragma once

#include <tuple>

#include "client/src/endpoint/requests.hpp"

namespace farheap::client {

/// Says which fields of a message a receive compares. A program usually has only a few distinct patterns.
struct MatchPattern {
  bool has_sender;
  std::uint64_t mask;

  /// The compared fields, followed by a position in the queue.
  struct Key {
    farheap_peer sender;
    std::uint64_t tag;
    std::uint64_t position;

    bool matches(const Key& other) const { return sender == other.sender && tag == other.tag; }
    bool operator<(const Key& other) const {
      return std::tie(sender, tag, position) < std::tie(other.sender, other.tag, other.position);
    }
  };

  static MatchPattern of(const Receive& receive) { return {receive.from != FARHEAP_ANY_PEER, receive.mask}; }
  /// Returns the key in which the fields that this pattern ignores are blank.
  Key key(farheap_peer sender, std::uint64_t tag, std::uint64_t position) const {
    return {has_sender ? sender : FARHEAP_ANY_PEER, tag & mask, position};
  }
  bool operator==(const MatchPattern&) const = default;
  bool operator<(const MatchPattern& other) const {
    return std::tie(has_sender, mask) < std::tie(other.has_sender, other.mask);
  }
};

/// The receives that have not been matched with a message.
class PostedQueue {
 public:
  /// Adds the receive, which must stay alive until it is erased.
  void insert(Receive& receive);
  /// Removes the receive if it is in the queue.
  void erase(const Receive& receive);
  /// Returns the earliest receive that matches the message, or null.
  Receive* find(const RxMessage& message) const;
  /// Returns the receives that take messages only from that peer.
  std::vector<Receive*> find_all_from(farheap_peer peer) const;

 private:
  std::map<MatchPattern, std::map<MatchPattern::Key, Receive*>> by_pattern_;
};

/// The messages that have not been matched with a receive.
class UnexpectedQueue {
 public:
  /// Adds the message in its order of arrival, and counts its memory against its source.
  void insert(std::shared_ptr<RxMessage> message);
  /// Removes a message that is in the queue.
  void erase(const RxMessage& message);
  /// Returns the earliest message that matches, or null. A receive from any sender skips an incomplete
  /// message of a stalled sender, and all later messages of that sender.
  std::shared_ptr<RxMessage> find(const Receive& receive);

  /// Records that the source's channel has ended. Its messages stay in the queue.
  void orphan(MessageSource& source);
  /// The memory that the queued messages of ended channels take.
  std::uint64_t orphaned_bytes() const { return orphaned_bytes_; }

 private:
  using Entries = std::map<MatchPattern::Key, RxMessage*>;

  /// An index is built when a receive first needs it, and is kept up to date from then on.
  struct Index {
    MatchPattern pattern;
    Entries entries;
  };

  const Entries& index_for(const MatchPattern& pattern);
  /// Returns the total that the memory of the source's messages counts towards.
  std::uint64_t& bytes_counter(MessageSource& source);

  std::map<std::uint64_t, std::shared_ptr<RxMessage>> by_sequence_;
  std::list<Index> indexes_;  // the one that was used last comes first
  std::uint64_t orphaned_bytes_ = 0;
};

}  // namespace farheap::client
