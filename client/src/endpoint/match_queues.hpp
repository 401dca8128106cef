// The two queues of tag matching. Both are indexed, so a look-up does not grow with what they hold.
#pragma once

#include <tuple>

#include "client/src/endpoint/requests.hpp"

namespace farheap::client {

/// Which fields of a message a receive compares. Programs use few of these.
struct MatchPattern {
  bool has_sender;
  std::uint64_t mask;

  /// The compared fields, and a place in the queue.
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
  Key key(farheap_peer sender, std::uint64_t tag, std::uint64_t position) const {
    return {has_sender ? sender : FARHEAP_ANY_PEER, tag & mask, position};
  }
  bool operator==(const MatchPattern&) const = default;
  bool operator<(const MatchPattern& other) const {
    return std::tie(has_sender, mask) < std::tie(other.has_sender, other.mask);
  }
};

/// The receives that have no message.
class PostedQueue {
 public:
  void insert(Receive& receive);
  /// It need not be in the queue.
  void erase(const Receive& receive);
  /// The earliest that matches, or null.
  Receive* find(const RxMessage& message) const;
  /// Those that take messages from only that peer.
  std::vector<Receive*> find_all_from(farheap_peer peer) const;

 private:
  std::map<MatchPattern, std::map<MatchPattern::Key, Receive*>> by_pattern_;
};

/// The messages that have no receive.
class UnexpectedQueue {
 public:
  void insert(std::shared_ptr<RxMessage> message);
  void erase(const RxMessage& message);
  /// The earliest that matches, or null. A receive from any sender passes over an incomplete message of a
  /// stalled sender, and over that sender's later ones.
  std::shared_ptr<RxMessage> find(const Receive& receive);

  /// The origin's conversation is over.
  void orphan(MessageSource& source);
  /// The memory that the queued messages of such origins take.
  std::uint64_t orphaned_bytes() const { return orphaned_bytes_; }

 private:
  using Entries = std::map<MatchPattern::Key, RxMessage*>;

  /// Made when a receive first needs it, and kept up from then on.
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
