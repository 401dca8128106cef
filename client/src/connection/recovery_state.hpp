// Everything that a rank must restore on a new daemon after a restart.
#pragma once

#include <sys/types.h>

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <vector>

#include "client/src/base/process.hpp"
#include "proto/allocation_table.hpp"
#include "proto/daemon_connection.hpp"

namespace farheap::client {

/// It learns the rank's state by observing the rank's requests and the daemon's answers. It keeps a
/// descriptor of every piece of memory, which also keeps that memory alive when the daemon ends. The caller
/// provides the locking.
class RecoveryState {
 public:
  using Kept = std::shared_ptr<const UninheritedDescriptor>;

  /// A request, with the descriptor that is sent with it.
  struct Message {
    wire::Request request;
    Kept attachment = {};

    int descriptor() const { return attachment ? attachment->get().get() : -1; }
  };

  /// Records a request that is about to be sent. `attachment` is its descriptor, or -1.
  void note_request(const wire::Request& request, int attachment);
  /// Records all the replies to one open request. The last reply ends the request.
  void note_answer(const std::vector<Received>& replies);
  /// Records ranks that the daemon reports as absent.
  void note_absent(const wire::Ranks& ranks) { absent_.insert(ranks.ranks().begin(), ranks.ranks().end()); }
  /// Forgets chunks that the daemon has taken out of the heaps.
  void note_retired(const wire::Retired& retired);
  /// Whether `reply` ends an open request.
  bool is_last(const wire::Reply& reply) const;

  /// Whether the rank has joined, and not left.
  bool is_in_job() const { return is_in_job_; }
  /// Returns the first request to a new daemon. `was_warned` says whether the old daemon announced its
  /// restart.
  wire::Request reattach_request(bool was_warned) const;
  /// Returns the messages that follow the reattach request. It throws if the rank has anything that it cannot
  /// restore.
  std::vector<Message> restore_messages() const;
  /// Returns the requests that have no answer yet: one for each allocation in progress, and at most one
  /// other.
  std::vector<Message> open_requests() const;
  /// Gives the new daemon's doorbell the descriptor number of the first doorbell, so that other threads need
  /// not learn of the change.
  void replace_doorbell(const Descriptor& doorbell) const;

 private:
  struct Region {
    wire::Register request;
    std::vector<Message> offers;
  };

  /// Regions of one host file share a descriptor.
  Kept keep_offered(int descriptor);
  /// Keeps a ring, and returns the item that will restore it.
  wire::RestoreItem& add_ring(const Descriptor& memory);
  void note_joining(const std::vector<Received>& replies);
  wire::NodeRanks next_node() const;
  void note_allocation(const std::vector<Received>& replies);

  wire::Reattach reattach_;
  bool is_in_job_ = false;
  // The job's other nodes, in cyclic order from the one after this rank's node.
  std::vector<wire::NodeRanks> later_nodes_;
  std::set<std::uint32_t> absent_;
  int doorbell_ = -1;  // the job's
  std::vector<Message> rings_;
  // Whether the first chunk of another rank's GPU heap came with its memory, which decides the path for good.
  std::map<std::uint32_t, bool> maps_gpu_of_;
  std::map<std::pair<wire::Heap, std::uint64_t>, Message> chunks_;
  std::map<std::uint32_t, Region> regions_;
  std::map<std::pair<dev_t, ino_t>, std::weak_ptr<const UninheritedDescriptor>> files_;
  // The size of `files_` after its closed files were last erased.
  std::size_t files_at_sweep_ = 0;
  AllocationTable allocations_;
  // The memory that came with each open allocation request.
  std::map<std::uint64_t, Kept> adopted_;
  std::vector<Message> offers_;  // that no request has used yet
  std::optional<Message> open_;
};

}  // namespace farheap::client
