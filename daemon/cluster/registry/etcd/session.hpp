// This daemon's presence in etcd: a lease, the entries under it, and a copy of the list of nodes.
//
// It knows what should be so and what is known to be, and makes one request at a time to close the gap. Each
// request can be repeated. So an outage, an expired lease and an etcd that has lost its data are all mended
// in the way that the daemon first came in.
#pragma once

#include <deque>
#include <map>
#include <optional>
#include <set>

#include "daemon/cluster/registry/etcd/client.hpp"
#include "daemon/cluster/registry/member_list.hpp"

namespace farheap::etcd {
class KeyValue;
}

namespace farheap::daemon {

class EtcdSession {
 public:
  struct Listener {
    std::function<void(const std::string& key)> on_acquired;
    /// The key is another daemon's, or its entry cannot be read. Either way it is no longer wanted.
    std::function<void(const std::string& key, const wire::Node& owner)> on_owned_by_other;
    std::function<void(const std::string& key, const Failure&)> on_unreadable;
    /// Nothing can be won for now. The session tries again at each tick.
    std::function<void(const Failure&)> on_error;
  };

  struct Record {
    std::string key;
    std::string value;
    std::chrono::seconds lifetime;
    /// Gets the value that the key has in the end. If it throws, `on_failure` hears.
    std::function<void(const std::string& value)> on_stored;
    std::function<void(const Failure&)> on_failure;
  };

  EtcdSession(EventLoop& loop, const Settings& settings, wire::Node self, Listener listener);
  /// Gives up the lease, and with it every entry.
  ~EtcdSession();

  /// Stores the entry unless the key is taken, and again whenever etcd forgets it.
  void want(const std::string& key, const std::string& value);
  void release(const std::string& key);
  bool holds(const std::string& key) const { return wanted_.contains(key) && !unsynced_.contains(key); }
  /// Stores the record unless its key is taken. Unlike the other entries it outlives this daemon.
  void store_once(Record record);
  void tick();

  const std::string& prefix() const { return prefix_; }
  /// How long a dead daemon's entries stay.
  std::chrono::seconds lease_time() const { return lease_time_; }
  const MemberList& members() const { return members_; }
  /// Nothing while etcd answers and lists this node.
  const std::optional<Failure>& problem() const { return problem_; }

 private:
  /// Makes the next request, if any is due and none is under way.
  void advance();
  template <class Response, class Handler>
  void call(const char* method, const google::protobuf::MessageLite& request, Handler handler);
  void report_error(const Failure& failure);
  void invalidate_entries();

  void grant_lease();
  void renew_lease();
  void revoke_unwanted_lease();
  void register_node();
  void sync_key(const std::string& key);
  void look_for_record();
  void store_record(std::int64_t lease);
  void finish_record(const std::string& value);
  /// `done` is given the entry that is in the way, or null if the key is ours.
  void acquire(const std::string& key, const std::string& value,
               const std::function<void(const etcd::KeyValue*)>& done);
  /// Returns the entry's owner, unless that is a daemon that was here before, whose lease is then to be
  /// revoked.
  std::optional<wire::Node> find_other_owner(const etcd::KeyValue& entry);

  void list_nodes();
  void watch_nodes();
  void update_node(const etcd::KeyValue& entry, bool present);

  wire::Node self_;
  Listener listener_;
  std::string prefix_;
  std::chrono::seconds lease_time_;
  std::unique_ptr<EtcdClient> etcd_;
  std::optional<Failure> problem_;

  std::int64_t lease_ = 0;
  Clock::time_point renew_at_;
  std::int64_t unwanted_lease_ = 0;  // of the daemon that was here before, or of a record that came second
  bool is_node_registered_ = false;  // this node's own entry is there
  std::map<std::string, std::string> wanted_;  // the other entries
  std::set<std::string> unsynced_;             // keys for which etcd may not agree with `wanted_`
  std::deque<Record> records_;                 // yet to be stored

  MemberList members_;
  std::int64_t revision_ = 0;  // that `members_` reflects; 0 if it must be read afresh
  bool may_watch_ = true;      // once a tick, so that a watch that keeps failing does not spin
};

}  // namespace farheap::daemon
