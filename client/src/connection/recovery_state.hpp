// All that a rank hands back to a new daemon. It learns it by listening to the rank's requests and their
// answers, and keeps a descriptor of every piece of memory, which also keeps that memory when a daemon goes.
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

class RecoveryState {
 public:
  using Kept = std::shared_ptr<const UninheritedDescriptor>;

  struct Message {
    wire::Request request;
    Kept attachment = {};

    int descriptor() const { return attachment ? attachment->get().get() : -1; }
  };

  void note_request(const wire::Request& request, int attachment);
  /// The replies to an open request, of which the last ends it.
  void note_answer(const std::vector<Received>& replies);
  void note_absent(const wire::Ranks& ranks) { absent_.insert(ranks.ranks().begin(), ranks.ranks().end()); }
  void note_retired(const wire::Retired& retired);
  /// Whether `reply` ends an open request.
  bool is_last(const wire::Reply& reply) const;

  /// Whether the rank has joined, and not left.
  bool is_in_job() const { return is_in_job_; }
  wire::Request reattach_request(bool was_warned) const;
  /// What follows the comeback, up to the open requests. Throws if the rank has anything that it cannot hand
  /// back.
  std::vector<Message> restore_messages() const;
  /// Those that have no answer yet: a vote for each allocation, and at most one other.
  std::vector<Message> open_requests() const;
  /// The new daemon's takes the number of the first, so that no thread need know.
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
  std::vector<wire::NodeRanks> later_nodes_;  // the job's others, from the one after this rank's and round
  std::set<std::uint32_t> absent_;
  int doorbell_ = -1;  // the job's
  std::vector<Message> rings_;
  std::map<std::pair<wire::Heap, std::uint64_t>, Message> chunks_;
  std::map<std::uint32_t, Region> regions_;
  std::map<std::pair<dev_t, ino_t>, std::weak_ptr<const UninheritedDescriptor>> files_;
  std::size_t files_at_sweep_ = 0;  // how many were left when those that had been closed were last erased
  AllocationTable allocations_;
  std::map<std::uint64_t, Kept> adopted_;  // what came with the ledger's open votes
  std::vector<Message> offers_;            // that no request has used yet
  std::optional<Message> open_;
};

}  // namespace farheap::client
