// The life cycle of a job on this node: its ranks join, bind GPUs and leave, and the job finishes or fails.
// It passes all other requests and messages to the part of the job that they concern.
#pragma once

#include <map>
#include <memory>
#include <string>

#include "daemon/job/alloc/allocation_participant.hpp"
#include "daemon/job/recovery/pause_protocol.hpp"
#include "daemon/job/recovery/reattachment.hpp"
#include "daemon/job/registration/job_registrations.hpp"
#include "daemon/job/state/job_state.hpp"

namespace farheap::daemon {

class LocalJob {
 public:
  /// What a job needs from its daemon. Both references outlive the job.
  struct Context {
    const NodeContext& node;
    ResumeRendezvous& rendezvous;
    PauseProtocol::IsCoordinatorQuiesced is_coordinator_quiesced;
  };

  /// Makes a new job, and adds it to its workers. `placements` has the ranks of this node.
  static std::shared_ptr<LocalJob> create(const Context& context, JobId id, wire::Roster roster,
                                          const std::map<Rank, RankPlacement>& placements);
  /// Makes a job of the previous daemon, as the first rank to reattach describes it. The job has no ranks
  /// yet. Throws if the description is malformed, or if this daemon cannot serve such a job.
  static std::shared_ptr<LocalJob> recreate(const Context& context, uid_t uid, const wire::Reattach& first);
  LocalJob(const LocalJob&) = delete;
  LocalJob& operator=(const LocalJob&) = delete;
  /// Removes the job from its workers.
  ~LocalJob() { job_.remove_from_workers(); }

  const JobState& state() const { return job_; }
  PauseProtocol& pause() { return pause_; }
  const PauseProtocol& pause() const { return pause_; }
  Reattachment& reattachment() { return reattachment_; }

  /// Makes the rings of a new job, and tells its ranks that they have joined. Fails the job if it cannot.
  void start();
  /// Serves a rank's request, or defers it until the job runs again. Throws to refuse the request.
  void handle(Rank rank, const wire::Request& request, ReceivedFd& received_fd);
  /// Handles a message from the job's coordinator, its rendezvous or another of its nodes.
  void handle(const std::string& sender, const wire::PeerMessage& message);
  /// The rank's connection has closed. That fails the job unless the rank had left.
  void disconnect(Rank rank);
  /// Probes the coordinator, or keeps a pause going. Call it only while the job is not over.
  void tick();
  /// Ends the job on every node. It does nothing if the job is over.
  void fail(const std::string& reason, Cause cause = Cause::other, const wire::Blame& blame = {});

 private:
  LocalJob(const Context& context, JobId id, wire::Roster roster, bool spans_nodes);
  FailJob fail_callback();
  bool is_running() const { return pause_.state().is_running(); }

  void answer_join(Rank rank);
  void allocate(Rank rank, const wire::Allocate& request, ReceivedFd& adopted);
  void release(Rank rank, const wire::Released& released);
  void bind_gpu(Rank rank, const wire::BindGpu& request);
  void attach_gpu(Rank rank, std::uint32_t visible_gpus, std::shared_ptr<GpuQueue> gpu_queue);
  void leave(Rank rank);
  void finish_leaving(Rank rank);
  void repeat_interrupted_requests();
  void fail_here(const std::string& reason, Cause cause, const wire::Blame& blame);

  JobState job_;
  AllocationParticipant allocations_;
  JobRegistrations registrations_;
  PauseProtocol pause_;
  Reattachment reattachment_;
  std::map<Rank, wire::Request> deferred_;  // until the job runs again
};

}  // namespace farheap::daemon
