// The sending half of a channel: turns one ring's commands for one station into frames, and replies into
// completions.
//
// The target applies frames in sequence, so order is decided here. Small commands keep their order. A bulk
// transfer goes out a piece at a time and small commands pass it, unless a fence stands between them. Where
// the local side has a window, a piece is not copied into its frame but lent to the target, which does RMA.
#pragma once

#include <array>
#include <vector>

#include "daemon/proxy/channel/ring_reader.hpp"
#include "daemon/proxy/deliver/local_rank.hpp"
#include "daemon/proxy/link/lanes.hpp"

namespace farheap::daemon {

class OutboundChannel {
 public:
  struct Context {
    RingReader& ring;
    LocalRank& origin;
    BufferPool& pool;
    Lanes& lanes;
    std::uint32_t worker_index;
    frame::Header header;  ///< what all requests of the channel have in common
  };

  explicit OutboundChannel(const Context& context)
      : context_(context), selector_(context.lanes, context.origin.rails, context.worker_index) {}

  /// `command` has been checked.
  void submit(Ticket ticket, const impl::Command& command);
  void fence();
  /// The origin's rails have changed.
  void replan() { selector_.replan(); }
  void receive(const frame::Header& header, Buffer reply);
  bool progress(const TimeSlice& slice);
  bool idle() const { return retired_ == sealed_ && !is_open() && backlog_.empty(); }
  std::size_t backlog() const { return backlog_.size(); }
  /// Whether the target may be using memory of the origin.
  bool has_rndv_in_flight() const { return retired_ < loans_end_; }

 private:
  /// A loan weighs this much less than the bytes that it stands for, since a NIC moves them that much faster.
  static constexpr std::uint64_t kLoanDiscount = 4;

  struct Operation {
    Ticket ticket;
    impl::Command command;
    std::uint64_t done;    // bytes already in frames
    bool is_fenced;        // from the bulk transfers before it
    bool is_relaxed;       // the loose values before it
    bool is_lent = false;  // so that its local side is in use until it has landed
  };

  /// Where a part of a reply goes: a ticket's staging slot if `local` has no region.
  struct ReadTarget {
    Ticket ticket;
    impl::Address local;
    std::uint32_t bytes;
  };

  /// A frame from its first record until its reply has taken effect.
  struct TxFrame {
    Lane* lane = nullptr;
    Buffer request;
    GatherSegment segment;
    Buffer reply;
    std::uint32_t request_bytes = 0;
    std::uint32_t reply_bytes = 0;
    std::uint32_t last_record = 0;  // its position in `request`
    Ticket last_ticket = 0;
    std::uint64_t continuations = 0;  // those of `completes` that are not the first of their operation
    std::uint64_t bulk_weight = 0;
    std::uint64_t lent_out = 0;               // bytes that the target reads
    std::uint64_t lent_in = 0;                // and that it writes
    bool fills_gpu = false;                   // whether some of those are in GPU memory
    RankMemory::Mark copies = 0;              // GPU copies into the request, and later out of the reply
    std::vector<std::shared_ptr<void>> lent;  // which stays mapped even if its rank lets go too soon
    std::vector<ReadTarget> landings;
    std::vector<Ticket> answer_when_sent;
    std::vector<Ticket> answer_when_landed;
    std::vector<Ticket> completes;

    std::uint64_t weight() const {
      return request_bytes + reply_bytes + (lent_out + lent_in) / kLoanDiscount;
    }
  };

  TxFrame& flight(std::uint64_t sequence) { return flights_[sequence % frame::kWindow]; }
  bool is_open() const { return open_ != nullptr; }

  // Building frames. Those that return a bool return false when they run out of credit.
  void add_value(Ticket ticket, const impl::Command& command, bool is_relaxed);
  bool emit(Operation& operation);
  bool emit_piece(Operation& operation);
  void add_data(Operation& operation, const frame::Record& record, const ResolvedAddress* place);
  void add_loan(Operation& operation, frame::Record record, const ResolvedAddress& place,
                const MemoryRegistration& registration);
  void emit_update(const Operation& operation);
  void finish(const Operation& operation);
  bool make_room(std::uint64_t request_bytes, std::uint64_t reply_bytes);
  bool open_frame(bool for_bulk);
  bool fits(std::uint64_t request_bytes, std::uint64_t reply_bytes) const;
  void add_record(const Operation& operation, const frame::Record& record);
  void seal();

  bool drain_backlog(const TimeSlice& slice);
  bool send_sealed();
  bool land_replies(const TimeSlice& slice);
  bool deliver(TxFrame& answered, const TimeSlice& slice);
  bool retire_landed();

  Context context_;
  LaneSelector selector_;
  InflightLimiter::QueueTicket queue_ticket_;
  Queue<Operation> backlog_;
  std::size_t unpassable_ = 0;  // while not 0, new commands queue behind this many in the backlog
  bool has_fenced_ = false;     // since the last bulk transfer was submitted
  bool follows_loose_ = false;  // with no fence since
  std::array<TxFrame, frame::kWindow> flights_;
  TxFrame* open_ = nullptr;
  // Sequence numbers: retired_ <= landed_ <= sent_ <= sealed_, which is the open frame's.
  std::uint64_t retired_ = 0;
  std::uint64_t landed_ = 0;
  std::uint64_t sent_ = 0;
  std::uint64_t sealed_ = 0;
  std::size_t landing_ = 0;                         // the next of the flight at `landed_`
  std::size_t landing_at_ = sizeof(frame::Header);  // and its place in the reply
  std::uint64_t loans_end_ = 0;                     // one more than the last that holds a loan
  std::uint64_t bulk_weight_ = 0;                   // in frames not yet retired
  std::uint64_t small_frames_ = 0;                  // sealed, not yet retired, and with no bulk in them
  Traffic::Peer* targets_ = context_.origin.traffic->peers.data();
  std::size_t counted_backlog_ = 0;  // as deferred
  LatencySampler small_watch_{context_.lanes.layout().stats, false};
  LatencySampler bulk_watch_{context_.lanes.layout().stats, true};
};

}  // namespace farheap::daemon
