// This node's side of the directory. It keeps the node's regions listed, knows which of their names are still
// leased, and looks up the regions of other nodes.
#pragma once

#include "daemon/base/running_clock.hpp"
#include "daemon/context/node_context.hpp"

namespace farheap::daemon {

/// Repeats each open request at every tick until it is answered or times out. It sends the whole list again
/// whenever the directory moves or has missed a request.
class DirectoryClient {
 public:
  /// Is called once, from the event loop. The reply has an error if no answer came in time.
  using OnReply = std::function<void(const wire::DirectoryReply&)>;
  /// Is called when another region has this region's name. The callee must unlist the region, or list it
  /// under another name.
  using OnDisplaced = std::function<void(const RegionKey&)>;

  DirectoryClient(const NodeContext& node, OnDisplaced on_displaced)
      : node_(node), on_displaced_(std::move(on_displaced)) {}

  /// Asks for the record's name, and lists the region if the name is free.
  void claim(const wire::RegionRecord& record, OnReply on_reply);
  /// Lists a region or updates its record. This takes effect even if the directory is unreachable at the
  /// moment.
  void list(const wire::RegionRecord& record, OnReply on_reply = {});
  /// Takes a region off the list, even if the directory is unreachable at the moment. Open requests to list
  /// the region fail.
  void unlist(const wire::RegionRecord& record, OnReply on_reply = {});
  /// Looks up one published region that `asker` may open.
  void find(const wire::RegionQuery& query, const wire::Credentials& asker, OnReply on_reply);
  /// Fetches all published regions with names that `asker` may see, in one reply.
  void list_all(const wire::Credentials& asker, OnReply on_reply);
  /// Asks the node that has a region to remove it. This request is not repeated.
  void remove(const wire::RegionLocation& location, OnReply on_reply);

  /// Returns whether the directory certainly has not given the name of this node's region to another region.
  bool holds_name(const wire::RegionRecord& record) const;
  /// Records that the previous daemon of this node crashed. Call it before the event loop runs.
  void note_predecessor();
  /// Records that all regions from the keeper have been listed.
  void note_restored(bool has_found_regions);
  /// Records that a client has restored a region of the previous daemon, so more may follow.
  void note_client_restored() { last_client_restore_ = RunningClock::now(); }

  /// Applies a reply, and completes its request once the last part has arrived.
  void on_directory_reply(const wire::DirectoryReply& reply);
  /// Sends the whole list again, unless `epoch` has been replaced already.
  void relist(std::uint64_t epoch);
  /// Notices when the directory's daemon has exited, after which this node's names stay valid until a
  /// directory answers.
  void on_peer_event(const PeerEvent& event);
  /// Fails the requests that have timed out, and sends a heartbeat.
  void tick();

 private:
  struct Listed {
    wire::RegionRecord record;
    Clock::time_point named_at;  // when it was first listed under its name without a claim
  };

  struct PendingRequest {
    std::optional<wire::DirectoryRequest> request;  // empty if it must not be repeated
    std::string addressee;
    OnReply on_reply;
    RunningClock::TimePoint deadline;
    wire::DirectoryReply reply = {};
  };

  void submit(wire::DirectoryRequest request, OnReply on_reply);
  std::uint64_t add_pending(PendingRequest pending);
  void send(wire::DirectoryRequest request);
  /// Sends a request without a time, so that the reply renews no lease. That is needed until the directory
  /// has the epoch's whole list.
  void send_unconfirmable(wire::DirectoryRequest request);
  void start_epoch();
  /// Starts an epoch if the directory has moved, and in any case reports the stage.
  void report();
  /// Sends a heartbeat with the stage, and repeats the open requests.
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
  std::optional<Clock::time_point> confirmed_at_;  // when the latest confirmed request was sent
  bool has_directory_ended_ = false;
};

}  // namespace farheap::daemon
