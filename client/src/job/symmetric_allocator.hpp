// A rank's side of collective allocation. It sends allocation requests to the daemon, maps the chunks that
// the heaps grow by, and reports the allocations that the rank has released.
//
// A team that allocates often asks the daemon for a slab, and its ranks carve small allocations from that
// after a ballot. If the ballot is not unanimous, the call goes to the daemon as it is. So the daemon alone
// explains errors and names the ranks that are late.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "client/src/base/keyed_mutex.hpp"
#include "client/src/job/ballot.hpp"
#include "client/src/job/host_operations.hpp"
#include "client/src/job/job_state.hpp"
#include "client/src/memory/releases.hpp"
#include "client/src/memory/slabs.hpp"

namespace farheap::client {

/// The ranks that make an allocation together.
struct AllocGroup {
  std::span<const int> ranks;
  /// The workspace of the team in which the call is made, which tells teams of the same ranks apart. When a
  /// new team's workspace is allocated, it is that of the team that is being split, or null if there is none.
  const void* workspace;
  Ballot* ballot = nullptr;  ///< the team's, unless a new team's workspace is allocated
};

/// What a rank asks for in an allocation.
struct AllocParams {
  farheap_memory memory;
  std::uint64_t bytes;
  std::uint64_t alignment = 0;
  std::optional<void*> adopted;  ///< the rank's own memory, to be used instead of new memory
  bool is_workspace = false;     ///< whether it is the workspace of a new team
  /// Whether the library makes it in passing, in a call that may be captured in a CUDA graph. It has no place
  /// in the order of the program's allocations.
  bool is_internal = false;
  std::optional<Failure> refusal;  ///< an error that every rank gets in place of the memory
};

/// Any thread may use it, and threads may allocate for different teams at the same time.
class SymmetricAllocator {
 public:
  /// Each of these gets the address of an allocation just before its release is reported. The control mutex
  /// is held.
  struct ReleaseHandlers {
    std::function<void(const void*)> in_allocation;  ///< is called by a thread that allocates
    std::function<void(const void*)>
        at_heartbeat;  ///< is called by the connection's thread, so must not wait
  };

  SymmetricAllocator(JobState& state, const HostOperations& operations)
      : state_(state), operations_(operations) {}

  /// Call it before the first allocation.
  void set_release_handlers(ReleaseHandlers handlers) { handlers_ = std::move(handlers); }

  /// Returns zeroed memory once every rank of the group has asked for the same, or throws the error that all
  /// of them get.
  void* allocate(const AllocGroup& group, const AllocParams& params);
  /// Takes the place of an allocation that has an invalid argument, so that the other ranks get an error
  /// instead of waiting. A group without a workspace stands for a team that was to be formed.
  void refuse(const AllocGroup& group, const std::string& reason);
  /// Queues the allocation to be reported as released. It never waits for the daemon or for another rank.
  void release(const void* pointer);
  /// Records that the rank has departed from the team with this workspace, so that a heartbeat may report the
  /// workspace's release.
  void note_departure(const void* workspace) { releases_.note_departure(workspace); }
  /// If the control mutex is free, it returns idle slabs, and reports releases if the rank has no GPU. The
  /// connection's thread calls it at each heartbeat, because another team may need the memory even if this
  /// rank never allocates again.
  void report_releases_if_idle();
  /// Returns what is left of all slabs to the daemon. The caller holds the control mutex.
  void return_slabs();

  /// Returns where the same address on `rank` is mapped in this process, or null if it is not.
  void* peer_pointer(const void* pointer, int rank) const;

 private:
  /// One call of `allocate`.
  struct Call {
    const AllocGroup& group;
    const AllocParams& params;
    wire::Allocate request;
    std::string activity;  ///< completes "while rank 0 ..."
    /// It is held from the request to the daemon until the new chunks of the GPU heap are mapped.
    std::shared_ptr<void> delivery_pause = {};
  };

  wire::Allocate make_request(const AllocGroup& group, const AllocParams& params) const;
  /// Returns nothing, on every rank, if the call must go to the daemon.
  std::optional<Allocation> try_to_carve(const Call& call);
  std::optional<Slab> take_slab_if_ready(const Call& call);
  wire::Extent ask_daemon(Call call);
  void* add_live(Allocation allocation, const Call& call);
  wire::Reply await_outcome(std::uint64_t allocation, const std::string& activity);
  void* own_pointer(const wire::Extent& extent) const;

  // The caller of these holds the control mutex.
  void prepare_rank(const Call& call);
  void check_room(const Call& call) const;
  void send_request(Call& call);
  void return_unused_memory();
  Descriptor share_adopted(const AllocParams& params) const;
  void give_up_slabs_after(const Allocation& released);
  void report_settled_releases();
  void report_completed_releases();
  void report_releases(const std::vector<wire::Extent>& allocations, bool precedes_allocate);
  void apply_heap_changes();
  void change_heaps(const Received& change);

  /// The first allocation is the world's workspace, which is a part of joining.
  bool is_joining() const { return state_.context().world == nullptr; }

  JobState& state_;
  const HostOperations& operations_;
  ReleaseHandlers handlers_;
  Releases releases_;
  Slabs slabs_;                         // under the control mutex
  bool has_warned_of_mapping_ = false;  // likewise
  KeyedMutex allocating_;               // by `Allocate.id`
  std::atomic<std::uint64_t> allocations_ = 0;
  std::atomic<std::uint64_t> answers_ = 0;  // for `Allocation::answer`
};

}  // namespace farheap::client
