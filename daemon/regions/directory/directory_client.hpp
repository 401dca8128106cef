// This node's dealings with the directory: it keeps the node's regions listed, knows which of their names
// still hold, and asks about the regions of others.
#pragma once

#include "daemon/base/running_clock.hpp"
#include "daemon/context/node_context.hpp"

namespace farheap::daemon {

class DirectoryClient {
 public:
  /// It is called once, from the loop, with a problem if no answer comes in time.
  using OnReply = std::function<void(const wire::DirectoryReply&)>;
  /// Something else has the name of this region. It must be unlisted, or listed under another name.
  using OnDisplaced = std::function<void(const RegionKey&)>;

  DirectoryClient(const NodeContext& node, OnDisplaced on_displaced)
      : node_(node), on_displaced_(std::move(on_displaced)) {}

  void claim(const wire::RegionRecord& record, OnReply on_reply);
  // These two take effect whether or not the directory can be reached now.
  void list(const wire::RegionRecord& record, OnReply on_reply = {});
  void unlist(const wire::RegionRecord& record, OnReply on_reply = {});
  void find(const wire::RegionQuery& query, const wire::Credentials& asker, OnReply on_reply);
  void list_all(const wire::Credentials& asker, OnReply on_reply);
  /// This one goes to the node that has the region.
  void remove(const wire::RegionLocation& location, OnReply on_reply);

  /// Whether the directory cannot have given the name of this node's region to anything else.
  bool holds_name(const wire::RegionRecord& record) const;
  /// A daemon has crashed on this node. Call it before the loop runs.
  void note_predecessor();
  /// All that was kept for this daemon has been listed.
  void note_restored(bool has_found_regions);
  /// A client has brought something back from the daemon before, and may bring more.
  void note_client_restored() { last_client_restore_ = RunningClock::now(); }

  void on_directory_reply(const wire::DirectoryReply& reply);
  void relist(std::uint64_t epoch);
  void on_peer_event(const PeerEvent& event);
  void tick();

 private:
  struct Listed {
    wire::RegionRecord record;
    Clock::time_point named_at;  // when it was first listed under its name without a claim
  };

  struct PendingRequest {
    std::optional<wire::DirectoryRequest> request;  // which can be repeated
    std::string addressee;
    OnReply on_reply;
    RunningClock::TimePoint deadline;
    wire::DirectoryReply reply = {};
  };

  void submit(wire::DirectoryRequest request, OnReply on_reply);
  std::uint64_t add_pending(PendingRequest pending);
  void send(wire::DirectoryRequest request);
  /// For the petitions that come before the directory has all of the epoch's list.
  void send_unconfirmable(wire::DirectoryRequest request);
  void start_epoch();
  /// Starts an epoch if the directory has moved, and in any case reports the stage.
  void report();
  /// Says that the node is there and at which stage, and repeats the open questions.
  void report_stage();
  void advance_stage();
  void apply_confirmation(const wire::DirectoryReply& reply);
  void fail_request(std::uint64_t request_id, const Failure& failure);

  const NodeContext& node_;
  OnDisplaced on_displaced_;
  std::map<RegionKey, Listed> listed_;
  std::map<std::uint64_t, PendingRequest> pending_;
  std::uint64_t last_request_id_ = 0;
  std::optional<std::string> directory_;
  std::uint64_t epoch_ = 0;
  std::uint64_t sequence_ = 0;
  wire::NodesWithRegions nodes_with_regions_;

  wire::DirectoryRequest::Stage stage_ = wire::DirectoryRequest::RESTORING;
  bool has_predecessor_ = false;
  std::optional<RunningClock::TimePoint> restored_at_;
  RunningClock::TimePoint last_client_restore_;
  // A lease runs on while this daemon is suspended, so it is timed by `Clock`.
  std::optional<Clock::time_point> confirmed_at_;  // when the latest petition that was confirmed was sent
  bool has_directory_ended_ = false;
};

}  // namespace farheap::daemon
