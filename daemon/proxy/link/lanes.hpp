// Which links a job's frames take. A job takes a link only after that has echoed a probe of the job's own. So
// it avoids one that is cut, at either end or between them, for just as long as it is cut.
//
// A TCP connection can die with a frame in it and be made again unnoticed. So while a job waits for replies,
// both ends of its lanes compare their counts.
#pragma once

#include <map>
#include <tuple>

#include "daemon/proxy/link/inflight_limiter.hpp"
#include "daemon/proxy/link/job_layout.hpp"

namespace farheap::daemon {

/// A job's use of one link.
struct Lane {
  std::shared_ptr<Link> link;  ///< none within the worker
  std::uint32_t worker_index;
  Rail rail;
  Rail far_rail;
  Link::Serial ping = 0;
  bool has_carried = false;  ///< and so the job may have lost something if the link breaks
  std::uint64_t sent = 0;
  std::uint64_t received = 0;
  std::uint64_t expected = 0;                ///< what the far end had sent by one of its audits
  std::uint64_t received_at_last_check = 0;  ///< what had come by the last audit
  int checks_short = 0;  ///< how many in a row have found fewer than were owed, and no more than the last

  bool is_open() const { return !link || link->has_answered(ping); }
};

class Lanes {
 public:
  Lanes(const JobLayout& layout, BufferPool& pool, LinkTable& link_table)
      : layout_(layout), pool_(pool), link_table_(link_table), limiters_(layout.workers.size()) {}

  /// Probes the link if the lane is new.
  Lane& lane(std::uint32_t worker_index, Rail rail, Rail far_rail);
  /// The lane by which a frame has come.
  Lane& accept(const frame::Header& header, Rail rail);
  /// For RMA on the loans of a frame that came by `arrival`: a lane from the same far NIC to one of `rails`.
  Lane& nearest(const Rails& rails, Lane& arrival);
  void send(Lane& lane, Buffer frame, const GatherSegment& segment = {});
  void count(const Lane& lane, const ByteCounts<std::uint64_t>& flow) const {
    if (lane.link) layout_.stats.count(lane.rail, lane.worker_index, flow);
  }

  /// Does nothing unless the switchboard has ticked since the last time.
  void check_counts();
  /// Throws if frames are lost.
  void on_count_check(const frame::Header& header, Lane& lane);
  /// What all frames to a station have in common.
  frame::Header header_for(frame::Kind kind, std::uint32_t worker_index) const;

  /// Throws if the job was using the link.
  void check_unaffected(const Link& broken) const;
  std::string describe(const Lane& lane) const;

  InflightLimiter& limiter(std::uint32_t worker_index) { return limiters_[worker_index]; }
  void set_throttled(bool is_throttled) { is_throttled_ = is_throttled; }
  bool is_throttled() const { return is_throttled_; }

  const JobLayout& layout() const { return layout_; }
  const LinkTable& link_table() const { return link_table_; }

 private:
  void send_count(frame::Kind kind, const Lane& lane);
  [[noreturn]] void throw_broken(const Lane& lane, std::string_view cause) const;

  const JobLayout& layout_;
  BufferPool& pool_;
  LinkTable& link_table_;
  std::vector<InflightLimiter> limiters_;
  bool is_throttled_ = false;
  std::map<std::tuple<std::uint32_t, Rail, Rail>, Lane> lanes_;
  std::uint64_t last_check_tick_ = link_table_.ticks();
};

}  // namespace farheap::daemon
