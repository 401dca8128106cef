// The links that a job's frames take. A job uses a link only after the link has answered a ping that was sent
// for this job. So the job avoids a link that is cut, at either end or in between, for just as long as it is
// cut.
//
// A TCP connection can die with a frame in it, and be made again without notice. So while a job waits for
// replies, both ends of each lane compare their counts of frames.
#pragma once

#include <map>
#include <tuple>

#include "daemon/proxy/link/ack_delay.hpp"
#include "daemon/proxy/link/inflight_limiter.hpp"
#include "daemon/proxy/link/job_layout.hpp"

namespace farheap::daemon {

/// A job's use of one link.
struct Lane {
  std::shared_ptr<Link> link;  ///< This is null for a lane from the worker to itself.
  std::uint32_t worker_index;
  Rail rail;
  Rail far_rail;
  Link::Serial ping = 0;     ///< The lane opens when this ping has been answered.
  bool has_carried = false;  ///< If set, the job may lose a frame when the link breaks.
  std::uint64_t sent = 0;    ///< This and `received` count requests and replies.
  std::uint64_t received = 0;
  std::uint64_t expected = 0;                ///< How many the peer had sent by one of its count checks.
  std::uint64_t received_at_last_check = 0;  ///< The value of `received` at the last count check.
  /// How many checks in a row have found frames missing, with none arriving in between.
  int checks_short = 0;
  AckDelay ack_delay = {};

  bool is_open() const { return !link || link->has_answered(ping); }
};

/// All lanes of one job on one worker. A lane lives, and stays at its address, as long as this does.
class Lanes {
 public:
  Lanes(const JobLayout& layout, BufferPool& pool, LinkTable& link_table)
      : layout_(layout), pool_(pool), link_table_(link_table), limiters_(layout.workers.size()) {}

  /// Returns the lane between those two NICs. If the lane is new, this pings its link.
  Lane& lane(std::uint32_t worker_index, Rail rail, Rail far_rail);
  /// Returns the lane by which a frame has come, and counts the frame. Throws if the sender's NIC is unknown.
  Lane& accept(const frame::Header& header, Rail rail);
  /// Chooses the lane for the RMA of a rendezvous that came by `arrival`. That is an open lane from one of
  /// `rails` to the same remote NIC, without a router if possible, or else `arrival`.
  Lane& nearest(const Rails& rails, Lane& arrival);
  // These never block or refuse. A reply without results may be held for a moment, and leave with a request.
  void send_request(Lane& lane, Buffer request, const GatherSegment& segment);
  void send_reply(Lane& lane, Buffer reply);
  /// Sends the replies that have been held for long enough. Returns whether any was being held, in which case
  /// the caller must keep polling.
  bool send_due_replies();
  /// Adds traffic to the metrics, unless it stayed within the worker.
  void count(const Lane& lane, const ByteCounts<std::uint64_t>& flow) const {
    if (lane.link) layout_.stats.count(lane.rail, lane.worker_index, flow);
  }

  /// Sends a count check on each lane that has sent frames, at most once in each tick of the link table.
  void check_counts();
  /// Handles a count check or a count reply. Throws if frames have been lost.
  void on_count_check(const frame::Header& header, Lane& lane);
  /// Returns the fields that all of the job's frames to that worker have in common.
  frame::Header header_for(frame::Kind kind, std::uint32_t worker_index) const;

  /// Throws if the job has used the link.
  void check_unaffected(const Link& broken) const;
  /// Names the NICs and nodes at both ends, for an error message.
  std::string describe(const Lane& lane) const;

  /// Returns the limiter that all of the job's channels to that worker share.
  InflightLimiter& limiter(std::uint32_t worker_index) { return limiters_[worker_index]; }
  /// A job is throttled while it shares its worker with other jobs.
  void set_throttled(bool is_throttled) { is_throttled_ = is_throttled; }
  bool is_throttled() const { return is_throttled_; }

  const JobLayout& layout() const { return layout_; }
  const LinkTable& link_table() const { return link_table_; }

 private:
  void send(Lane& lane, Buffer frame, const GatherSegment& segment = {});
  void send_held_replies(Lane& lane);
  void send_count(frame::Kind kind, const Lane& lane);
  [[noreturn]] void throw_broken(const Lane& lane, std::string_view cause) const;

  const JobLayout& layout_;
  BufferPool& pool_;
  LinkTable& link_table_;
  std::vector<InflightLimiter> limiters_;
  bool is_throttled_ = false;
  std::map<std::tuple<std::uint32_t, Rail, Rail>, Lane> lanes_;
  std::vector<Lane*> holding_;  // the lanes that may be holding replies
  std::uint64_t last_check_tick_ = link_table_.ticks();
};

}  // namespace farheap::daemon
