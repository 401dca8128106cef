// This daemon's state in etcd: a lease, the entries under that lease, and a copy of the list of nodes.
//
// The session compares the entries that it wants with those that it knows etcd to have, and makes one request
// at a time until they agree. Every request can be repeated safely. So the same steps that register a new
// daemon also recover from an outage, an expired lease, and an etcd that has lost its data.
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

/// Keeps this node registered in etcd, and acquires keys under the node's lease. It runs on the event loop.
class EtcdSession {
 public:
  struct Listener {
    /// A wanted key is stored under this daemon's lease.
    std::function<void(const std::string& key)> on_acquired;
    /// Another daemon owns a wanted key. The session stops trying to acquire it.
    std::function<void(const std::string& key, const wire::Node& owner)> on_owned_by_other;
    /// A wanted key has a value that this release cannot read. The session stops trying to acquire it.
    std::function<void(const std::string& key, const Failure&)> on_unreadable;
    /// A request to etcd has failed. The session tries again at each tick.
    std::function<void(const Failure&)> on_error;
  };

  /// An entry with a lease of its own, which outlives this daemon.
  struct Record {
    std::string key;
    std::string value;
    std::chrono::seconds lifetime;
    /// Receives the value that the key ends up with. If it throws, `on_failure` is called.
    std::function<void(const std::string& value)> on_stored;
    std::function<void(const Failure&)> on_failure;
  };

  EtcdSession(EventLoop& loop, const Settings& settings, wire::Node self, Listener listener);
  /// Revokes the lease, which removes every entry under it.
  ~EtcdSession();

  /// Stores the entry unless the key is taken, and stores it again whenever etcd loses it.
  void want(const std::string& key, const std::string& value);
  /// Stops wanting a key, and deletes its entry if this daemon owns it.
  void release(const std::string& key);
  /// Returns whether etcd is known to have the key under this daemon's lease.
  bool holds(const std::string& key) const { return wanted_.contains(key) && !unsynced_.contains(key); }
  /// Stores the record unless its key is taken.
  void store_once(Record record);
  /// Renews the lease when that is due, and retries after an error.
  void tick();

  const std::string& prefix() const { return prefix_; }
  /// Returns how long the entries of a dead daemon stay in etcd.
  std::chrono::seconds lease_time() const { return lease_time_; }
  const MemberList& members() const { return members_; }
  /// Returns the last error, or nothing while etcd answers and lists this node.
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
  /// Stores the entry if the key is free. `done` receives the existing entry of another lease, or null if the
  /// key is this daemon's.
  void acquire(const std::string& key, const std::string& value,
               const std::function<void(const etcd::KeyValue*)>& done);
  /// Returns the entry's owner. If the owner is an earlier daemon at this address, it returns nothing and
  /// schedules that daemon's lease to be revoked.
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
  std::int64_t unwanted_lease_ = 0;            // of an earlier daemon, or of a record whose key was taken
  bool is_node_registered_ = false;            // this node's own entry is there
  std::map<std::string, std::string> wanted_;  // the other entries
  std::set<std::string> unsynced_;             // keys for which etcd may not agree with `wanted_`
  std::deque<Record> records_;                 // yet to be stored

  MemberList members_;
  std::int64_t revision_ = 0;  // that `members_` reflects; 0 if it must be read afresh
  bool may_watch_ = true;      // once a tick, so that a watch that keeps failing does not spin
};

}  // namespace farheap::daemon
