// Messages as the library holds them: being sent, arrived, and awaited. The messenger's lock guards every
// member that changes after posting and is not atomic.
#pragma once

#include <list>

#include "client/src/endpoint/operation.hpp"
#include "client/src/endpoint/record.hpp"

namespace farheap::client {

class MessageChannel;
class ProgressEngine;
struct Receive;

inline constexpr std::size_t kMostParts = 4096;
/// A message up to this long travels at once, and waits at the receiver.
inline constexpr std::uint64_t kLongestSmallMessage = 8 * kKiB;
/// Of one conversation.
inline constexpr std::uint64_t kMostUnreceived = 256;

inline Failure cancellation() { return Failure(Code::cancelled, "the operation was cancelled"); }

/// Whoever waits for one does the messenger's work meanwhile, which is quicker than waking its thread.
class ProgressedOp : public AsyncOp {
 public:
  explicit ProgressedOp(ProgressEngine& engine) : engine_(engine) {}

 protected:
  bool poll() override;
  bool poll_without_progress() { return AsyncOp::poll(); }
  ProgressEngine& engine() const { return engine_; }

 private:
  ProgressEngine& engine_;
};

struct Send final : ProgressedOp {
  /// A small message goes from `waiting` to `ending`.
  enum class Stage { waiting, offered, streaming, ending };
  using List = std::list<std::shared_ptr<Send>>;

  using ProgressedOp::ProgressedOp;
  void cancel() override;

  std::uint64_t tag = 0;
  Parts parts;

  MessageChannel* channel = nullptr;  ///< valid until the send has finished
  Stage stage = Stage::waiting;
  List::iterator position;  ///< while it is waiting or streaming
  std::uint64_t id = 0;
  // These describe its stream.
  std::vector<GrantSegment> segments;  ///< what is left of them, from last to first
  std::uint64_t claim_slot = 0;
  std::uint64_t sent = 0;
  bool must_redirect = false;
  bool is_read_by_daemon = false;
};

/// What the messages of one conversation share. It outlives the conversation.
struct MessageSource {
  MessageChannel* channel = nullptr;  ///< null once that is over
  /// Whether the sender has stopped in the middle of a message.
  bool is_stalled = false;
  std::uint64_t queued_bytes = 0;
};

/// A message, from its first record until the program has been given it.
struct RxMessage {
  enum class Stage { offered, moving, complete };

  /// Provides `memory`, unless it has some already.
  void allocate();
  LocalBuffer memory() {
    return LocalBuffer::on_host(large_.data() != nullptr ? large_.data() : small_.data(), bytes);
  }

  std::shared_ptr<MessageSource> source;
  farheap_peer sender = 0;
  std::uint64_t id = 0;
  std::uint64_t tag = 0;
  std::uint64_t bytes = 0;
  std::vector<std::uint64_t> sizes;
  std::uint64_t sequence = 0;  ///< in the order of arrival at this endpoint

  Stage stage = Stage::offered;
  std::uint64_t filled = 0;  ///< how much has come, as far as is known
  /// The receive that it is matched with. With none, it is in the unexpected queue.
  Receive* matched_by = nullptr;
  /// The receive in whose buffers its data is. With none, the data is in `memory`.
  Receive* holder = nullptr;
  /// Whether the sender may put into the holder's buffers by itself.
  bool is_direct = false;
  bool is_counted = false;  ///< as received, which gives its sender credit for another
  /// Why its data could not be kept. The receive that takes it fails with this.
  std::optional<Failure> loss;

 private:
  std::vector<std::byte> small_;
  Mapping large_;
};

struct Receive final : ProgressedOp {
  /// Only the messenger leaves `pending` and enters `withdrawn`. A receive that has failed stays `pending`.
  enum class Stage {
    pending,
    ready,      ///< its message is complete, but the match can still change
    reported,   ///< it has succeeded, but a cancel still returns its message to the queue
    taken,      ///< the program has been given its message
    withdrawn,  ///< it was cancelled after it had been reported
  };

  using ProgressedOp::ProgressedOp;
  void cancel() override;
  int descriptor() override;
  bool take_result() override;
  const farheap_message* message() override;

  /// Fills in `message` from `message`, and keeps the memory that it points to.
  void describe();

  std::uint64_t number = 0;  ///< in the order of posting
  farheap_peer from = FARHEAP_ANY_PEER;
  std::uint64_t tag = 0;
  std::uint64_t mask = 0;
  bool provides_memory = false;
  Parts parts;

  std::atomic<Stage> stage = Stage::pending;
  std::shared_ptr<RxMessage> matched;  ///< the message that it is matched with
  std::shared_ptr<RxMessage> held;     ///< the message whose data is in its buffers
  /// It fails with this as soon as nothing can write to its buffers.
  std::optional<Failure> pending_failure;
  bool has_descriptor = false;
  /// Whether a later receive has been given the same buffers. It then leaves them alone until it is reported.
  bool is_superseded = false;
  /// The superseded receive that must be out of the buffers before this one uses them.
  std::weak_ptr<Receive> predecessor;

 private:
  bool poll() override;
  void note_abandoned_wait() override;

  std::shared_ptr<RxMessage> described_;
  std::vector<farheap_part> described_parts_;
  farheap_message message_{};
};

/// A wait for a counter, which can only be polled.
struct PollOp final : ProgressedOp {
  /// By `at_least`.
  using Queue = std::multimap<std::uint64_t, std::shared_ptr<PollOp>>;

  using ProgressedOp::ProgressedOp;
  void cancel() override;

  const void* counter = nullptr;
  std::uint64_t at_least = 0;
  std::function<bool()> is_over;  ///< it throws if that will never be
  Queue::iterator position;       ///< until it has finished
};

}  // namespace farheap::client
