#include "daemon/regions/directory/directory_client.hpp"

#include "common/random.hpp"
#include "daemon/regions/directory/name_lease.hpp"
#include "proto/wire_error.hpp"

namespace farheap::daemon {
namespace {

/// A client looks for a new daemon at least every 100 ms.
constexpr Duration kReattachTime = std::chrono::milliseconds(300);

}  // namespace

void DirectoryClient::claim(const wire::RegionRecord& record, OnReply on_reply) {
  wire::DirectoryRequest request;
  *request.mutable_claim() = record;
  submit(std::move(request),
         [this, record, on_reply = std::move(on_reply)](const wire::DirectoryReply& reply) {
           if (!reply.has_error()) listed_[key_of(record)] = {record, Clock::time_point::min()};
           on_reply(reply);
         });
}

void DirectoryClient::list(const wire::RegionRecord& record, OnReply on_reply) {
  wire::DirectoryRequest request;
  *request.mutable_list() = record;
  Listed& listed = listed_[key_of(record)];
  if (listed.record.name() != record.name()) listed.named_at = Clock::now();
  listed.record = record;
  // An open request would list the old record again when it is repeated.
  for (auto& [id, pending] : pending_) {
    if (pending.request && key_of(pending.request->list()) == key_of(record))
      *pending.request->mutable_list() = record;
  }
  submit(std::move(request), std::move(on_reply));
}

/// An open request about the region would list it again when it is repeated.
void DirectoryClient::unlist(const wire::RegionRecord& record, OnReply on_reply) {
  listed_.erase(key_of(record));
  for (const auto& [id, pending] : pending_) {
    const std::optional<wire::DirectoryRequest>& request = pending.request;
    if (request && (key_of(request->claim()) == key_of(record) || key_of(request->list()) == key_of(record)))
      fail_request(id, Failure(Code::removed, describe(record), " has gone meanwhile"));
  }
  wire::DirectoryRequest request;
  *request.mutable_unlist() = query_for(record);
  submit(std::move(request), std::move(on_reply));
}

void DirectoryClient::find(const wire::RegionQuery& query, const wire::Credentials& asker, OnReply on_reply) {
  wire::DirectoryRequest request;
  *request.mutable_find() = query;
  *request.mutable_asker() = asker;
  submit(std::move(request), std::move(on_reply));
}

void DirectoryClient::list_all(const wire::Credentials& asker, OnReply on_reply) {
  wire::DirectoryRequest request;
  request.mutable_list_all();
  *request.mutable_asker() = asker;
  submit(std::move(request), std::move(on_reply));
}

void DirectoryClient::remove(const wire::RegionLocation& location, OnReply on_reply) {
  wire::PeerMessage message;
  *message.mutable_removal()->mutable_region() = query_for(location.record());
  message.mutable_removal()->set_incarnation(location.node().incarnation());
  message.mutable_removal()->set_request_id(
      add_pending({std::nullopt, cat("node ", location.node().name()), std::move(on_reply)}));
  node_.message_sender.send(location.node().address(), std::move(message));
}

/// The directory counts a lease from when it last heard this node, which was after `confirmed_at_`. A
/// directory that has exited gives out no names at all.
bool DirectoryClient::holds_name(const wire::RegionRecord& record) const {
  const auto listed = listed_.find(key_of(record));
  if (listed == listed_.end() || !confirmed_at_ || listed->second.named_at > *confirmed_at_) return false;
  return has_directory_ended_ || Clock::now() - *confirmed_at_ < name_lease(record, node_.settings);
}

void DirectoryClient::note_predecessor() {
  has_predecessor_ = true;
  stage_ = wire::DirectoryRequest::RESTORING;
}

/// With a `restart_grace` of 0, a daemon that finds no sign of a previous daemon assumes that there was none.
void DirectoryClient::note_restored(bool has_found_regions) {
  restored_at_ = RunningClock::now();
  last_client_restore_ = *restored_at_;
  if (has_found_regions) has_predecessor_ = true;
  if (!has_predecessor_ && node_.settings.restart_grace == Duration())
    stage_ = wire::DirectoryRequest::REATTACHING;
  node_.loop.post([this] { report(); });
}

void DirectoryClient::advance_stage() {
  if (!restored_at_) return;
  const RunningClock::TimePoint now = RunningClock::now();
  if (now - *restored_at_ >= node_.settings.heartbeat_limit) {
    stage_ = wire::DirectoryRequest::COMPLETE;
  } else if (now - last_client_restore_ >= kReattachTime) {
    stage_ = wire::DirectoryRequest::REATTACHING;
  }
}

void DirectoryClient::submit(wire::DirectoryRequest request, OnReply on_reply) {
  if (directory_ != node_.membership.leader_address()) start_epoch();
  if (on_reply) {
    request.set_request_id(last_request_id_ + 1);
    add_pending({request, cat("the directory of regions at ", *directory_), std::move(on_reply)});
  }
  send(std::move(request));
}

std::uint64_t DirectoryClient::add_pending(PendingRequest pending) {
  pending.deadline = RunningClock::now() + node_.reply_timeout();
  pending_.emplace(++last_request_id_, std::move(pending));
  return last_request_id_;
}

void DirectoryClient::send(wire::DirectoryRequest request) {
  request.set_sent_ns(Duration(Clock::now().time_since_epoch()).count());
  send_unconfirmable(std::move(request));
}

void DirectoryClient::send_unconfirmable(wire::DirectoryRequest request) {
  *request.mutable_node() = node_.self;
  request.set_epoch(epoch_);
  request.set_sequence(sequence_++);
  request.mutable_nodes_with_regions()->set_version(nodes_with_regions_.version());
  wire::PeerMessage message;
  *message.mutable_directory_request() = std::move(request);
  node_.message_sender.send(*directory_, std::move(message));
}

void DirectoryClient::start_epoch() {
  if (directory_ != node_.membership.leader_address()) has_directory_ended_ = false;
  directory_ = node_.membership.leader_address();
  epoch_ = random_id();
  sequence_ = 0;
  wire::DirectoryRequest first;
  *first.mutable_worker_address() = node_.network.worker_address(NodeContext::kSessionWorker);
  *first.mutable_nodes_with_regions() = nodes_with_regions_;
  send_unconfirmable(std::move(first));
  for (const auto& [key, listed] : listed_) {
    wire::DirectoryRequest request;
    *request.mutable_list() = listed.record;
    send_unconfirmable(std::move(request));
  }
  for (auto& [id, pending] : pending_) pending.reply.clear_locations();
  report_stage();
}

void DirectoryClient::report() {
  if (directory_ != node_.membership.leader_address()) return start_epoch();
  report_stage();
}

void DirectoryClient::report_stage() {
  wire::DirectoryRequest request;
  request.set_stage(stage_);
  send(std::move(request));
  for (const auto& [id, pending] : pending_) {
    if (pending.request) send(*pending.request);
  }
}

void DirectoryClient::relist(std::uint64_t epoch) {
  if (epoch == epoch_) start_epoch();
}

/// If the connection closes while the leases are still valid, the directory's daemon has exited. Silence
/// proves nothing, since only this node may be cut off.
void DirectoryClient::on_peer_event(const PeerEvent& event) {
  if (event.address != directory_ || event.incarnation != Incarnation{} || event.is_silence) return;
  if (confirmed_at_ && Clock::now() - *confirmed_at_ < node_.settings.heartbeat_limit)
    has_directory_ended_ = true;
}

void DirectoryClient::apply_confirmation(const wire::DirectoryReply& reply) {
  for (const wire::RegionQuery& region : reply.displaced()) {
    // A region that has been renamed since that request has lost only its old name.
    const auto listed = listed_.find({region.owner(), region.id()});
    const Clock::time_point sent_at{Duration(reply.confirmed_ns())};
    if (listed != listed_.end() && listed->second.named_at <= sent_at)
      on_displaced_(RegionKey(listed->first));
  }
  confirmed_at_ = Clock::time_point(Duration(reply.confirmed_ns()));
  has_directory_ended_ = false;
  if (reply.has_nodes_with_regions()) nodes_with_regions_ = reply.nodes_with_regions();
}

/// A reply from an earlier epoch does not count, and its request has been sent again.
void DirectoryClient::on_directory_reply(const wire::DirectoryReply& reply) {
  if (reply.epoch() != 0 && reply.epoch() != epoch_) return;
  if (reply.confirmed_ns() != 0) apply_confirmation(reply);
  const auto found = pending_.find(reply.request_id());
  if (found == pending_.end()) return;
  found->second.reply.MergeFrom(reply);
  if (reply.has_more()) return;
  const PendingRequest pending = std::move(pending_.extract(found).mapped());
  pending.on_reply(pending.reply);
}

/// The reply goes through the event loop, so that no caller is called back in the middle of its own change.
void DirectoryClient::fail_request(std::uint64_t request_id, const Failure& failure) {
  PendingRequest& pending = pending_.at(request_id);
  pending.request.reset();
  *pending.reply.mutable_error() = to_wire_error(failure);
  wire::PeerMessage message;
  message.mutable_directory_reply()->set_request_id(request_id);
  node_.message_sender.send(node_.self.address(), std::move(message));
}

void DirectoryClient::tick() {
  for (const auto& [id, pending] : pending_) {
    if (RunningClock::now() < pending.deadline) continue;
    fail_request(id, Failure(Code::unavailable, pending.addressee, " has not answered for ",
                             format_duration(node_.reply_timeout()), "; check that daemon, and try again"));
  }
  advance_stage();
  report();
}

}  // namespace farheap::daemon
