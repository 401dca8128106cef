// This node's part in a job: its ranks' clients, rings and chunks. It speaks for those ranks to the job's
// home, and keeps a rank's memory until the whole job is over, so that others can use it after the rank has
// left.
#pragma once

#include <algorithm>
#include <array>
#include <map>
#include <memory>
#include <set>
#include <vector>

#include "daemon/attach/clients.hpp"
#include "daemon/base/running_clock.hpp"
#include "daemon/context/node_context.hpp"
#include "daemon/job/job_history.hpp"
#include "daemon/job/recovery/resume_rendezvous.hpp"
#include "daemon/memory/gpus.hpp"
#include "daemon/network/rank_placement.hpp"
#include "daemon/proxy/worker.hpp"
#include "daemon/statistics/statistics.hpp"
#include "proto/allocation_table.hpp"

namespace farheap::daemon {

class LocalJob : public std::enable_shared_from_this<LocalJob> {
 public:
  /// A new job. `placements` has this node's ranks.
  LocalJob(const NodeContext& node, ResumeRendezvous& rendezvous, std::function<bool(JobId)> is_home_still,
           JobId id, wire::Roster roster, const std::map<Rank, RankPlacement>& placements);
  /// A job of the daemon before this one, as the first rank to come back describes it.
  LocalJob(const NodeContext& node, ResumeRendezvous& rendezvous, std::function<bool(JobId)> is_home_still,
           uid_t uid, const wire::Reattach& reattach);
  LocalJob(const LocalJob&) = delete;
  LocalJob& operator=(const LocalJob&) = delete;
  ~LocalJob();

  /// Makes the rings, and tells the clients that they have joined.
  void start();
  void handle(Rank rank, const wire::Request& request, ReceivedFd& received_fd);
  void handle(const std::string& sender, const wire::PeerMessage& message);
  void disconnect(Rank rank);
  void on_peer_event(const PeerEvent& event);
  void tick();
  /// Ends the job on every node.
  void fail(const std::string& reason, Cause cause = Cause::other, const wire::Blame& blame = {});

  // Restarts, of which local_job_pause.cpp tells the whole story.
  /// Something is wrong that a new roster might mend.
  void suspect(const std::string& reason, Cause cause);
  /// This daemon is stopping, and leaves the job to the next.
  void suspend();
  /// Whether each rank has heard of that, and objected if it could not come back.
  bool have_ranks_heard() const;
  /// Whether it is suspended, and no node needs this daemon any more.
  bool is_drained() const;
  /// Does what was waiting for the job to be still, if it is.
  void proceed();
  bool can_resume() const { return phase_ == Phase::paused && is_quiet_ && preparations_.empty(); }
  void resume(JobId id, wire::Roster roster);
  /// Throws unless that rank is awaited.
  void take_back(ClientId client, const wire::Reattach& reattach);
  static std::string describe_absence(const std::vector<std::uint32_t>& ranks, const std::string& node,
                                      Duration limit);

  JobId id() const { return id_; }
  bool over() const { return over_; }
  bool uses(const Worker& worker) const { return std::ranges::count(workers_, &worker) > 0; }
  uid_t uid() const { return roster_.uid(); }
  const std::string& name() const { return roster_.name(); }
  std::uint64_t token() const { return roster_.token(); }
  std::uint64_t serial() const { return serial_; }
  wire::JobStatus status() const;
  /// Without the reports of its ranks.
  JobRecord outline() const;
  JobRecord record() const;
  std::vector<wire::RankProgress> progress() const;
  JobSnapshot snapshot() const;
  /// Nothing unless it has failed.
  std::optional<Cause> cause() const { return cause_; }

 private:
  using Chunks = std::vector<std::shared_ptr<Chunk>>;
  using Pieces = std::vector<Piece>;

  enum class Phase { running, paused, resuming };

  struct RankState {
    ClientId client;
    RankPlacement placement;
    std::shared_ptr<Traffic> traffic;
    bool present = true;
    bool is_restoring = false;
    QuotaReservation overhead;
    std::array<std::shared_ptr<SharedRing>, 2> rings;  // by `Producer`
    std::shared_ptr<GpuQueue> gpu;
    GpuLinks links;
    std::array<Chunks, 2> heaps;  // by wire::Heap, each sorted by offset
    AllocationTable table;
    std::set<std::pair<wire::Heap, std::uint64_t>> unreported;   // releases that no home has been told of
    std::map<std::uint64_t, std::shared_ptr<Pieces>> adoptions;  // the memory that came with each open vote
    std::shared_ptr<Pieces> offered;                             // closed on a set-up thread
    std::map<impl::Region, std::shared_ptr<Registered>> regions;
    std::uint32_t last_region = 0;
    impl::Region leaving_region{};  // being deregistered, once `undrained` nodes have answered
    int undrained = 0;
    std::optional<wire::Request> deferred;  // until the job runs again
  };

  struct NewChunk {
    std::shared_ptr<Chunk> chunk;
    Attachment file;  // closed once the ranks have it
  };

  /// This node's part in an allocation that is under way.
  struct Preparation {
    wire::Heap heap;
    std::vector<Rank> ranks;
    std::size_t unprepared;
    wire::Outcome outcome;
    bool changes_workers;
    std::map<Rank, NewChunk> proposed;  // in their ranks' heaps already, though the allocation is undecided
  };

  /// What lasts from a pause until the job runs again, however many rosters that takes.
  struct Interruption {
    std::string reason;
    Duration timeout;
    RunningClock::TimePoint deadline;
    std::string missing;  // the ranks that its reunion lacks
  };

  /// What this node has yet to tell a new home.
  struct Deposition {
    std::map<Rank, RankState>::const_iterator next;
    Rank rank{};
    std::vector<wire::AllocationTablePage> pages;  // of that rank
  };

  RankState& add_rank(Rank rank, ClientId client, const RankPlacement& placement);
  void open_stations();
  void open_station(JobLayout layout);
  bool has_roster() const { return !roster_.workers().empty(); }
  Worker& worker_of(Rank rank) const { return *node_.workers[ranks_.at(rank).placement.worker]; }
  /// Has each of the job's workers do `work`, which calls its task when it is done; and then runs `then`
  /// here.
  void on_every_worker(const std::function<void(ProxyJob&, const Task&)>& work, Task then);
  RegistrationPlan exposure_of(const RankState& state) const;

  /// It is new unless there is a `file`.
  std::shared_ptr<SharedRing> make_ring(Producer producer, Descriptor file = {}) const;
  void welcome(Rank rank, RankState& state);
  void bind_gpu(Rank rank, const wire::BindGpu& request);
  void finish_binding(Rank rank, const wire::BindGpu& request, std::shared_ptr<GpuQueue> gpu_queue);
  void give_gpu(RankState& state, const wire::BindGpu& request, std::shared_ptr<GpuQueue> gpu_queue) const;
  void leave(Rank rank);
  void finish_leaving(Rank rank);

  void vote(Rank rank, wire::Allocate allocate, ReceivedFd& adopted);
  void note_releases(Rank rank, const wire::Released& released);
  /// Tells the home of the rank's releases, and then of `allocate` unless that is null.
  void send_vote(Rank rank, const wire::Allocate* allocate);
  void prepare(const wire::Plan& plan);
  void retire(const wire::Plan& plan);
  void prepare_rank(Rank rank, const wire::Plan& plan, Preparation& preparation);
  SetupThread& thread_for(const RankState& state, bool on_gpu) const;
  /// Work for that thread. The chunk is new memory unless there is a `file`.
  Task chunk_maker(const RankState& state, const wire::Extent& extent, Descriptor file, bool is_adopted,
                   const std::shared_ptr<NewChunk>& made) const;
  static std::uint64_t size_of(const Chunks& heap);
  void count_prepared(Preparation& preparation);
  void report_prepared(const wire::Outcome& outcome);
  void publish_chunks(const std::vector<Rank>& ranks, wire::Heap heap, Task then);
  void announce(const wire::Outcome& outcome);
  void withdraw_proposed_chunks(Preparation& preparation);
  void send_proposed_chunks(Rank rank, const Preparation& preparation);

  static bool is_registration(std::uint32_t region) {
    return (region & 0xffffU) > static_cast<std::uint32_t>(impl::Region::gpu_heap);
  }
  void offer(Rank rank, std::uint64_t bytes, ReceivedFd& memory);
  std::shared_ptr<Pieces> take_offers(RankState& state) const;
  /// Maps what the rank has offered. `then` runs unless that fails, which `otherwise` hears.
  void map_region(Rank rank, const wire::Register& request,
                  std::function<void(std::shared_ptr<Registered>)> then,
                  std::function<void(const Failure&)> otherwise);
  void register_memory(Rank rank, const wire::Register& request);
  void add_region(Rank rank, const std::shared_ptr<Registered>& memory);
  void deregister(Rank rank, impl::Region region);
  void drain(const std::string& asker, std::uint32_t rank);
  void count_drained(Rank rank);
  void answer_done(Rank rank, Attachment attachment = {});

  void pause(const wire::Pause& pause);
  void lose(const google::protobuf::RepeatedField<std::uint32_t>& ranks);
  void put_off_deadline();
  void ask_nodes_to_pause();
  bool is_still() const;
  wire::ResumeRequest attendance() const;
  void attend();
  void tick_while_paused();
  wire::NodeRanks next_node() const;
  void query_next_node();
  void furnish(Rank rank, const RankState& state);
  void testify(const std::shared_ptr<Deposition>& rest);
  void go_on();

  void hand_back(Rank rank, const wire::RestoreItem& item, ReceivedFd& received_fd);
  void take_back_ring(Rank rank, Producer producer, ReceivedFd& file);
  void take_back_gpu(Rank rank, const wire::BindGpu& request, ReceivedFd& ring);
  void take_back_chunk(Rank rank, const wire::Chunk& chunk, ReceivedFd& file);
  void take_back_region(Rank rank, const wire::RestoreItem::Region& region);
  void take_back_page(Rank rank, const wire::AllocationTablePage& page);
  QuotaReservation reserve_overhead(const AllocationTable& table) const;
  void ask_for_time();
  void fail_comeback(Rank rank, const Failure& failure);
  /// Of the daemon before this one, and not yet connected.
  std::vector<std::uint32_t> awaited_ranks() const;

  wire::RankReport report(Rank rank, const RankState& state) const;
  wire::Placement describe_placement(const RankState& state) const;

  void end_in_failure(const std::string& reason, Cause cause, const wire::Blame& blame);
  bool has_anyone_present() const;
  void send_to_ranks(const wire::Reply& reply);
  void send_to_coordinator(wire::PeerMessage message) {
    node_.message_sender.send(roster_.nodes(0).address(), std::move(message));
  }
  std::string describe(Rank rank) const;
  /// Wraps a callback so that it does nothing once the job is over.
  template <class Callback>
  auto unless_over(Callback callback) {
    return [job = weak_from_this(), callback](auto&&... arguments) {
      if (const auto self = job.lock(); self && !self->over_)
        callback(std::forward<decltype(arguments)>(arguments)...);
    };
  }
  /// The same, and once the job has another roster.
  Task with_this_roster(Task task) {
    return unless_over([this, id = id_, task = std::move(task)] {
      if (id == id_) task();
    });
  }

  static inline std::uint64_t last_serial_ = 0;

  const NodeContext& node_;
  ResumeRendezvous& rendezvous_;
  std::function<bool(JobId)> is_home_still_;
  JobId id_;
  wire::Roster roster_;
  bool spans_nodes_;  // when it was formed
  std::uint64_t serial_ = ++last_serial_;
  std::map<Rank, RankState> ranks_;
  std::vector<Worker*> workers_;
  Clock::time_point started_ = Clock::now();
  RunningClock::TimePoint running_since_ = RunningClock::now();
  bool over_ = false;
  std::string failure_;
  std::optional<Cause> cause_;
  std::map<std::uint64_t, Preparation> preparations_;  // by `Allocate.id`

  Phase phase_ = Phase::running;
  std::optional<Interruption> interruption_;
  Clock::time_point resumed_;
  bool is_quiet_ = false;  // on every worker, since the pause
  bool has_attended_ = false;
  bool is_suspended_ = false;
  std::set<std::uint32_t> lost_;
  std::set<std::uint32_t> near_;  // the ranks of the daemon before this one
  wire::NodeRanks next_node_;     // as those ranks remember it, until there is a roster
  // These are of nodes' addresses: those that wait for this one to be still, and those that it need not wait
  // for.
  std::set<std::string> askers_;
  std::set<std::string> settled_;
};

}  // namespace farheap::daemon
