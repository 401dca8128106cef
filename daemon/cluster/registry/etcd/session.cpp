#include "daemon/cluster/registry/etcd/session.hpp"

#include "daemon/base/etcd_address.hpp"
#include "daemon/cluster/registry/etcd/entries.hpp"
#include "proto/etcd.pb.h"

namespace farheap::daemon {
namespace {

constexpr const char* kRange = "/etcdserverpb.KV/Range";
constexpr const char* kTxn = "/etcdserverpb.KV/Txn";
constexpr const char* kGrant = "/etcdserverpb.Lease/LeaseGrant";
constexpr const char* kKeepAlive = "/etcdserverpb.Lease/LeaseKeepAlive";
constexpr const char* kRevoke = "/etcdserverpb.Lease/LeaseRevoke";

etcd::LeaseRequest lease_request(std::int64_t id) {
  etcd::LeaseRequest request;
  request.set_id(id);
  return request;
}

template <class Range>
void select_nodes(Range& range, const std::string& prefix) {
  range.set_key(entries::nodes_prefix(prefix));
  range.set_range_end(range.key());
  ++range.mutable_range_end()->back();
}

std::int64_t lease_in(const etcd::LeaseResponse& granted) {
  if (granted.id() == 0 || granted.ttl() <= 0)
    throw Failure(Code::unavailable, "etcd grants no lease; see its log");
  return granted.id();
}

etcd::TxnRequest put_if_absent(const std::string& key, const std::string& value, std::int64_t lease) {
  etcd::TxnRequest request;
  etcd::TxnRequest::Equals& absent = *request.add_compare();
  absent.set_key(key);
  absent.set_version(0);
  etcd::TxnRequest::Put& put = *request.add_success()->mutable_put();
  put.set_key(key);
  put.set_value(value);
  put.set_lease(lease);
  request.add_failure()->mutable_range()->set_key(key);
  return request;
}

/// Returns the entry that made a `put_if_absent` request fail.
const etcd::KeyValue& existing_entry(const std::string& key, const etcd::TxnResponse& response) {
  if (response.responses().empty() || response.responses(0).range().kvs().empty())
    throw Failure(Code::unavailable, "etcd says that ", quote(key),
                  " is taken, but not by whom; see its log");
  return response.responses(0).range().kvs(0);
}

}  // namespace

EtcdSession::EtcdSession(EventLoop& loop, const Settings& settings, wire::Node self, Listener listener)
    : self_(std::move(self)),
      listener_(std::move(listener)),
      prefix_(EtcdAddress::parse(settings.registry).prefix),
      lease_time_(std::chrono::ceil<std::chrono::seconds>(settings.heartbeat_limit)),
      etcd_(EtcdClient::open(loop, settings)) {}

EtcdSession::~EtcdSession() {
  if (lease_ != 0) etcd_->call_and_wait(kRevoke, lease_request(lease_).SerializeAsString());
}

void EtcdSession::want(const std::string& key, const std::string& value) {
  if (wanted_.try_emplace(key, value).second) unsynced_.insert(key);
  advance();
}

void EtcdSession::release(const std::string& key) {
  if (wanted_.erase(key) == 0) return;
  unsynced_.insert(key);
  if (!problem_) advance();
}

void EtcdSession::tick() {
  etcd_->tick();
  may_watch_ = true;
  if (!etcd_->watching()) renew_at_ = {};  // to learn at once what has become of etcd
  advance();
}

void EtcdSession::advance() {
  if (etcd_->busy()) return;
  if (lease_ == 0) return grant_lease();
  if (Clock::now() >= renew_at_) return renew_lease();
  if (unwanted_lease_ != 0) return revoke_unwanted_lease();
  if (!is_node_registered_) return register_node();
  if (!etcd_->watching() && may_watch_) {
    if (revision_ == 0) return list_nodes();
    watch_nodes();
  }
  if (!unsynced_.empty()) return sync_key(*unsynced_.begin());
  problem_.reset();
  if (!records_.empty()) look_for_record();
}

template <class Response, class Handler>
void EtcdSession::call(const char* method, const google::protobuf::MessageLite& request, Handler handler) {
  etcd_->call(method, request.SerializeAsString(), [this, handler](const EtcdClient::Result& result) {
    using Kind = EtcdClient::Result::Kind;
    try {
      Response response;
      if (result.kind == Kind::no_such_lease) {
        // The missing lease is the unwanted one, or else the renewal will show that it is this daemon's.
        unwanted_lease_ = 0;
        renew_at_ = {};
      } else if (result.kind == Kind::done && response.ParseFromString(result.text)) {
        handler(response);
      } else {
        throw Failure(Code::unavailable,
                      result.kind == Kind::done ? "etcd's answer cannot be read" : result.text,
                      "; no job can form without etcd, and those that run go on");
      }
    } catch (const Failure& failure) {
      return report_error(failure);
    }
    advance();
  });
}

void EtcdSession::report_error(const Failure& failure) {
  problem_ = failure;
  renew_at_ = {};
  for (const Record& record : std::exchange(records_, {})) record.on_failure(failure);
  listener_.on_error(failure);
}

void EtcdSession::invalidate_entries() {
  is_node_registered_ = false;
  for (const auto& [key, value] : wanted_) unsynced_.insert(key);
  etcd_->stop_watching();
  revision_ = 0;
  may_watch_ = true;
}

void EtcdSession::grant_lease() {
  etcd::GrantRequest request;
  request.set_ttl(lease_time_.count());
  call<etcd::LeaseResponse>(kGrant, request, [this](const etcd::LeaseResponse& granted) {
    lease_ = lease_in(granted);
    lease_time_ = std::chrono::seconds(granted.ttl());  // etcd has a minimum
    renew_at_ = Clock::now() + Duration(lease_time_) / 4;
  });
}

void EtcdSession::renew_lease() {
  call<etcd::LeaseResponse>(
      kKeepAlive, lease_request(lease_), [this, known = revision_](const etcd::LeaseResponse& renewed) {
        renew_at_ = Clock::now() + Duration(lease_time_) / 4;
        if (renewed.ttl() <= 0) {
          log::warning("etcd has let this node's lease expire, or has lost it; the node enters itself again");
          lease_ = 0;
        }
        const bool restored_from_backup = renewed.header().revision() < known;
        if (lease_ == 0 || restored_from_backup) invalidate_entries();
      });
}

void EtcdSession::revoke_unwanted_lease() {
  call<etcd::LeaseResponse>(kRevoke, lease_request(unwanted_lease_),
                            [this](const etcd::LeaseResponse&) { unwanted_lease_ = 0; });
}

void EtcdSession::register_node() {
  acquire(entries::nodes_prefix(prefix_) + self_.name(), entries::encode(self_),
          [this](const etcd::KeyValue* other) {
            is_node_registered_ = other == nullptr;
            if (is_node_registered_) return;
            if (const std::optional<wire::Node> other_owner = find_other_owner(*other))
              throw name_clash(*other_owner, self_);
          });
}

void EtcdSession::sync_key(const std::string& key) {
  if (const auto wanted = wanted_.find(key); wanted != wanted_.end()) {
    return acquire(key, wanted->second, [this, key](const etcd::KeyValue* other) {
      if (!wanted_.contains(key)) return;  // released meanwhile
      const auto give_up = [&] {
        wanted_.erase(key);
        unsynced_.erase(key);
      };
      if (other == nullptr) {
        unsynced_.erase(key);
        return listener_.on_acquired(key);
      }
      try {
        if (const std::optional<wire::Node> other_owner = find_other_owner(*other)) {
          give_up();
          listener_.on_owned_by_other(key, *other_owner);
        }
      } catch (const Failure& failure) {
        give_up();
        listener_.on_unreadable(key, failure);
      }
    });
  }
  etcd::TxnRequest request;
  etcd::TxnRequest::Equals& ours = *request.add_compare();
  ours.set_key(key);
  ours.set_target(etcd::TxnRequest::Equals::LEASE);
  ours.set_lease(lease_);
  request.add_success()->mutable_delete_range()->set_key(key);
  call<etcd::TxnResponse>(kTxn, request, [this, key](const etcd::TxnResponse&) {
    if (!wanted_.contains(key)) unsynced_.erase(key);
  });
}

void EtcdSession::acquire(const std::string& key, const std::string& value,
                          const std::function<void(const etcd::KeyValue*)>& done) {
  call<etcd::TxnResponse>(kTxn, put_if_absent(key, value, lease_),
                          [this, key, done](const etcd::TxnResponse& response) {
                            if (response.succeeded()) return done(nullptr);
                            const etcd::KeyValue& entry = existing_entry(key, response);
                            done(entry.lease() == lease_ ? nullptr : &entry);
                          });
}

void EtcdSession::store_once(Record record) {
  records_.push_back(std::move(record));
  advance();
}

/// The record is usually there already, so the session looks before it asks for a lease.
void EtcdSession::look_for_record() {
  etcd::Keys request;
  request.set_key(records_.front().key);
  call<etcd::RangeResponse>(kRange, request, [this](const etcd::RangeResponse& found) {
    if (!found.kvs().empty()) return finish_record(found.kvs(0).value());
    etcd::GrantRequest grant;
    grant.set_ttl(records_.front().lifetime.count());
    call<etcd::LeaseResponse>(
        kGrant, grant, [this](const etcd::LeaseResponse& granted) { store_record(lease_in(granted)); });
  });
}

void EtcdSession::store_record(std::int64_t lease) {
  const Record& record = records_.front();
  call<etcd::TxnResponse>(kTxn, put_if_absent(record.key, record.value, lease),
                          [this, lease](const etcd::TxnResponse& response) {
                            if (response.succeeded())
                              return finish_record(std::string(records_.front().value));
                            const etcd::KeyValue& entry = existing_entry(records_.front().key, response);
                            if (entry.lease() != lease) unwanted_lease_ = lease;
                            finish_record(entry.value());
                          });
}

void EtcdSession::finish_record(const std::string& value) {
  records_.front().on_stored(value);
  records_.pop_front();
}

std::optional<wire::Node> EtcdSession::find_other_owner(const etcd::KeyValue& entry) {
  wire::Node owner = entries::owner_of(entry.key(), entry.value());
  if (entry.lease() == 0) {
    throw Failure(Code::incompatible, "etcd's key ", quote(entry.key()),
                  " has no lease, so no daemon wrote it and it will never expire; delete it");
  }
  if (owner.address() != self_.address()) return owner;
  unwanted_lease_ = entry.lease();
  return std::nullopt;
}

void EtcdSession::list_nodes() {
  etcd::Keys request;
  select_nodes(request, prefix_);
  call<etcd::RangeResponse>(kRange, request, [this](const etcd::RangeResponse& response) {
    members_ = {};
    for (const etcd::KeyValue& entry : response.kvs()) update_node(entry, true);
    revision_ = std::max<std::int64_t>(response.header().revision(), 1);
  });
}

void EtcdSession::watch_nodes() {
  etcd::WatchRequest request;
  select_nodes(*request.mutable_create(), prefix_);
  request.mutable_create()->set_start_revision(revision_ + 1);
  may_watch_ = false;
  etcd_->watch(request.SerializeAsString(), [this](const std::string& bytes) {
    etcd::WatchResponse response;
    if (!response.ParseFromString(bytes) || response.canceled()) {
      revision_ = 0;
      return etcd_->stop_watching();
    }
    for (const etcd::WatchResponse::Event& event : response.events()) {
      update_node(event.kv(), event.type() == etcd::WatchResponse::Event::PUT);
      revision_ = event.kv().mod_revision();
    }
    if (!members_.nodes().contains(self_.name())) invalidate_entries();
  });
}

void EtcdSession::update_node(const etcd::KeyValue& entry, bool present) {
  const std::string name =
      entry.key().substr(std::min(entries::nodes_prefix(prefix_).size(), entry.key().size()));
  members_.erase(name);
  try {
    if (!present) return;
    wire::Node node = entries::owner_of(entry.key(), entry.value());
    node.set_name(name);
    members_.put(node);
  } catch (const Failure& failure) {
    log::error("a node is left out of the list: ", failure.what());
  }
}

}  // namespace farheap::daemon
