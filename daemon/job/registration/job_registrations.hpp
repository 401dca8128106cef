// Registers and deregisters the memory that this node's ranks have allocated by themselves.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "daemon/job/state/job_state.hpp"

namespace farheap::daemon {

class JobRegistrations {
 public:
  /// `job` outlives this object.
  explicit JobRegistrations(JobState& job) : job_(job) {}

  /// Whether a registration can have this region id. The other ids name the heaps.
  static bool is_registration(std::uint32_t region) {
    return (region & 0xffffU) > static_cast<std::uint32_t>(impl::Region::gpu_heap);
  }

  /// Keeps the descriptor for the rank's next registration, and answers the rank. If it throws, the rank's
  /// earlier offers are forgotten too.
  void offer(Rank rank, std::uint64_t bytes, ReceivedFd& memory);
  /// Registers what the rank has offered, and answers the rank once its worker knows the region.
  void register_memory(Rank rank, const wire::Register& request);
  /// Maps what the rank has offered, on a set-up thread. One of the two callbacks then runs on the event
  /// loop, unless the job is over. Throws if the rank may not make this request.
  void map(Rank rank, const wire::Register& request,
           std::function<void(std::shared_ptr<Registered>)> on_mapped,
           std::function<void(const Failure&)> on_failure);

  /// Answers the rank once no transfer of any rank uses the region. Throws if the rank has no such region.
  void deregister(Rank rank, impl::Region region);
  /// Starts the rank's unfinished deregistration again, if it has one. The workers of a previous roster do
  /// not finish what they were asked to drain.
  void resume(Rank rank);
  /// Completes the commands that are in this node's rings, and then answers the node that is deregistering
  /// a region of `rank`.
  void drain(const std::string& requester, std::uint32_t rank);
  /// Counts one node's answer to the drain request for `rank`.
  void count_drained(Rank rank);

 private:
  using Pieces = std::vector<Piece>;

  struct Deregistration {
    impl::Region region = impl::Region::none;
    int undrained_nodes = 0;
  };

  std::shared_ptr<Pieces> take_offers(Rank rank);
  void add_region(Rank rank, const std::shared_ptr<Registered>& memory);

  JobState& job_;
  std::map<Rank, std::shared_ptr<Pieces>> offers_;  // A set-up thread closes their descriptors.
  std::map<Rank, Deregistration> deregistrations_;  // A rank has at most one at a time.
};

}  // namespace farheap::daemon
