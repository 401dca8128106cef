#include "daemon/regions/directory_client.hpp"

#include "common/random.hpp"
#include "daemon/regions/names.hpp"
#include "proto/wire_error.hpp"

namespace farheap::daemon {
namespace {

/// A client looks for a new daemon at least every 100 ms.
constexpr Duration kReattachTime = std::chrono::milliseconds(300);

}  // namespace

void DirectoryClient::claim(const wire::RegionRecord& record, Answer answer) {
  wire::DirectoryRequest directory_request;
  *directory_request.mutable_claim() = record;
  ask(std::move(directory_request),
      [this, record, answer = std::move(answer)](const wire::DirectoryReply& directory_reply) {
        if (!directory_reply.has_error()) listed_[key_of(record)] = {record, Clock::time_point::min()};
        answer(directory_reply);
      });
}

void DirectoryClient::list(const wire::RegionRecord& record, Answer answer) {
  wire::DirectoryRequest directory_request;
  *directory_request.mutable_list() = record;
  Listed& listed = listed_[key_of(record)];
  if (listed.record.name() != record.name()) listed.named_at = Clock::now();
  listed.record = record;
  // An open question about the region would list it as it was when it is repeated.
  for (auto& [number, question] : questions_) {
    if (question.directory_request && key_of(question.directory_request->list()) == key_of(record))
      *question.directory_request->mutable_list() = record;
  }
  ask(std::move(directory_request), std::move(answer));
}

/// An open question about the region would list it again when it is repeated.
void DirectoryClient::unlist(const wire::RegionRecord& record, Answer answer) {
  listed_.erase(key_of(record));
  for (const auto& [number, question] : questions_) {
    const std::optional<wire::DirectoryRequest>& open = question.directory_request;
    if (open && (key_of(open->claim()) == key_of(record) || key_of(open->list()) == key_of(record)))
      give_up(number, Failure(Code::removed, describe(record), " has gone meanwhile"));
  }
  wire::DirectoryRequest directory_request;
  *directory_request.mutable_unlist() = query_for(record);
  ask(std::move(directory_request), std::move(answer));
}

void DirectoryClient::find(const wire::RegionQuery& query, const wire::Credentials& asker, Answer answer) {
  wire::DirectoryRequest directory_request;
  *directory_request.mutable_find() = query;
  *directory_request.mutable_asker() = asker;
  ask(std::move(directory_request), std::move(answer));
}

void DirectoryClient::list_all(const wire::Credentials& asker, Answer answer) {
  wire::DirectoryRequest directory_request;
  directory_request.mutable_list_all();
  *directory_request.mutable_asker() = asker;
  ask(std::move(directory_request), std::move(answer));
}

void DirectoryClient::remove(const wire::RegionLocation& location, Answer answer) {
  wire::PeerMessage message;
  *message.mutable_removal()->mutable_region() = query_for(location.record());
  message.mutable_removal()->set_incarnation(location.node().incarnation());
  message.mutable_removal()->set_question(
      expect({std::nullopt, cat("node ", location.node().name()), std::move(answer)}));
  node_.message_sender.send(location.node().address(), std::move(message));
}

/// The directory keeps a name for its lease from when it last heard this node, which was after
/// `confirmed_at_`. One that has ended gives out no name at all.
bool DirectoryClient::holds_name(const wire::RegionRecord& record) const {
  const auto listed = listed_.find(key_of(record));
  if (listed == listed_.end() || !confirmed_at_ || listed->second.named_at > *confirmed_at_) return false;
  return has_directory_ended_ || Clock::now() - *confirmed_at_ < name_lease(record, node_.settings);
}

void DirectoryClient::note_predecessor() {
  has_predecessor_ = true;
  stage_ = wire::DirectoryRequest::RESTORING;
}

/// Without a grace for restarts, a daemon that finds no sign of another is taken to be the first of its node.
void DirectoryClient::note_restored(bool has_found_regions) {
  restored_at_ = RunningClock::now();
  last_handed_back_ = *restored_at_;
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
  } else if (now - last_handed_back_ >= kReattachTime) {
    stage_ = wire::DirectoryRequest::REATTACHING;
  }
}

void DirectoryClient::ask(wire::DirectoryRequest directory_request, Answer answer) {
  if (directory_ != node_.membership.leader_address()) start_epoch();
  if (answer) {
    directory_request.set_question(last_question_ + 1);
    expect({directory_request, cat("the directory of regions at ", *directory_), std::move(answer)});
  }
  send(std::move(directory_request));
}

std::uint64_t DirectoryClient::expect(Question question) {
  question.deadline = RunningClock::now() + node_.reply_timeout();
  questions_.emplace(++last_question_, std::move(question));
  return last_question_;
}

void DirectoryClient::send(wire::DirectoryRequest directory_request) {
  directory_request.set_sent_ns(Duration(Clock::now().time_since_epoch()).count());
  send_unconfirmable(std::move(directory_request));
}

void DirectoryClient::send_unconfirmable(wire::DirectoryRequest directory_request) {
  *directory_request.mutable_node() = node_.self;
  directory_request.set_epoch(epoch_);
  directory_request.set_sequence(sequence_++);
  directory_request.mutable_nodes_with_regions()->set_version(nodes_with_regions_.version());
  wire::PeerMessage message;
  *message.mutable_directory_request() = std::move(directory_request);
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
    wire::DirectoryRequest directory_request;
    *directory_request.mutable_list() = listed.record;
    send_unconfirmable(std::move(directory_request));
  }
  for (auto& [number, question] : questions_) question.directory_reply.clear_locations();
  report_stage();
}

void DirectoryClient::report() {
  if (directory_ != node_.membership.leader_address()) return start_epoch();
  report_stage();
}

void DirectoryClient::report_stage() {
  wire::DirectoryRequest directory_request;
  directory_request.set_stage(stage_);
  send(std::move(directory_request));
  for (const auto& [number, question] : questions_) {
    if (question.directory_request) send(*question.directory_request);
  }
}

void DirectoryClient::relist(std::uint64_t epoch) {
  if (epoch == epoch_) start_epoch();
}

/// A connection that closes while the names hold means that the directory's daemon has ended. Silence may
/// mean that only this node is cut off.
void DirectoryClient::on_peer_event(const PeerEvent& event) {
  if (event.address != directory_ || event.incarnation != Incarnation{} || event.is_silence) return;
  if (confirmed_at_ && Clock::now() - *confirmed_at_ < node_.settings.heartbeat_limit)
    has_directory_ended_ = true;
}

void DirectoryClient::take_confirmation(const wire::DirectoryReply& directory_reply) {
  for (const wire::RegionQuery& region : directory_reply.displaced()) {
    // A region that has been named anew since that petition has lost only its old name.
    const auto listed = listed_.find({region.owner(), region.id()});
    const Clock::time_point sent_at{Duration(directory_reply.confirmed_ns())};
    if (listed != listed_.end() && listed->second.named_at <= sent_at)
      on_displaced_(RegionKey(listed->first));
  }
  confirmed_at_ = Clock::time_point(Duration(directory_reply.confirmed_ns()));
  has_directory_ended_ = false;
  if (directory_reply.has_nodes_with_regions()) nodes_with_regions_ = directory_reply.nodes_with_regions();
}

/// What a directory has granted in an earlier epoch does not count, and the question has been asked again.
void DirectoryClient::take(const wire::DirectoryReply& directory_reply) {
  if (directory_reply.epoch() != 0 && directory_reply.epoch() != epoch_) return;
  if (directory_reply.confirmed_ns() != 0) take_confirmation(directory_reply);
  const auto open = questions_.find(directory_reply.question());
  if (open == questions_.end()) return;
  open->second.directory_reply.MergeFrom(directory_reply);
  if (directory_reply.has_more()) return;
  const Question question = std::move(questions_.extract(open).mapped());
  question.answer(question.directory_reply);
}

/// The answer comes later, so that no caller is called back in the middle of its own change.
void DirectoryClient::give_up(std::uint64_t question, const Failure& failure) {
  Question& open = questions_.at(question);
  open.directory_request.reset();
  *open.directory_reply.mutable_error() = to_wire_error(failure);
  wire::PeerMessage message;
  message.mutable_directory_reply()->set_question(question);
  node_.message_sender.send(node_.self.address(), std::move(message));
}

void DirectoryClient::tick() {
  for (const auto& [number, question] : questions_) {
    if (RunningClock::now() < question.deadline) continue;
    give_up(number, Failure(Code::unavailable, question.of_whom, " has not answered for ",
                            format_duration(node_.reply_timeout()), "; check that daemon, and try again"));
  }
  advance_stage();
  report();
}

}  // namespace farheap::daemon
