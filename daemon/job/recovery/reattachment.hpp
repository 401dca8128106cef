// How a new daemon takes over a job from the ranks of the previous daemon. Each rank reattaches, and then
// restores its rings, its memory and its allocation table item by item. All of that comes from a client, so
// each item is checked, and charged to the user's quota, as if it were new.
#pragma once

#include <cstdint>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "daemon/job/recovery/pause_protocol.hpp"
#include "daemon/job/registration/job_registrations.hpp"
#include "daemon/job/state/job_state.hpp"

namespace farheap::daemon {

/// Returns the roster as the rank remembers it, which is all but where the ranks are. Throws if `reattach` is
/// malformed.
wire::Roster remembered_roster(const wire::Node& self, uid_t uid, const wire::Reattach& reattach);

/// Returns the reason for a job's failure when these ranks of `node` have not reattached within `limit`.
std::string describe_absent_ranks(const std::vector<std::uint32_t>& ranks, const std::string& node,
                                  Duration limit);

class Reattachment {
 public:
  /// Everything that is passed by reference outlives this object. It expects no rank until `start` is called.
  Reattachment(JobState& job, PauseProtocol& pause, JobRegistrations& registrations, FailJob fail);

  /// Expects the ranks that the first rank to reattach lists for this node. Throws if the job has other nodes
  /// and this daemon cannot reach any.
  void start(const wire::Reattach& first);
  /// Adds the rank to the job, and answers it. Throws unless the job is waiting for that rank.
  void add_rank(ClientId client, const wire::Reattach& reattach);
  /// Whether the rank has reattached, and has not sent its last item.
  bool is_restoring(Rank rank) const { return restoring_.contains(rank); }
  /// Restores one item, and answers the rank when that is done. An item that cannot be restored fails the
  /// job.
  void restore(Rank rank, const wire::RestoreItem& item, ReceivedFd& received_fd);
  /// While the job is restoring, fails it if a rank has not reattached in time, and otherwise asks for more
  /// time.
  void tick();

 private:
  /// Returns the expected ranks that have not reattached and are not lost.
  std::vector<std::uint32_t> awaited_ranks() const;
  QuotaReservation reserve_overhead(const AllocationTable& table) const;
  std::shared_ptr<SharedRing> map_ring(Producer producer, ReceivedFd& file) const;
  void restore_host_ring(Rank rank, ReceivedFd& file);
  void restore_gpu(Rank rank, const wire::BindGpu& request, ReceivedFd& ring);
  void restore_chunk(Rank rank, const wire::Chunk& chunk, ReceivedFd& file);
  void restore_region(Rank rank, const wire::RestoreItem::Region& region);
  void restore_page(Rank rank, const wire::AllocationTablePage& page);
  void finish_rank(Rank rank);
  void fail_rank(Rank rank, const Failure& failure);

  JobState& job_;
  PauseProtocol& pause_;
  JobRegistrations& registrations_;
  FailJob fail_;
  std::set<std::uint32_t> expected_;  // the ranks that the previous daemon had
  std::set<Rank> restoring_;
};

}  // namespace farheap::daemon
