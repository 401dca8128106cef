// The state of sends, receives, arrived messages and waits for counters. The progress engine's lock guards
// every member that changes after posting and is not atomic.
#pragma once

#include <list>

#include "client/src/endpoint/operation.hpp"
#include "client/src/endpoint/record.hpp"

namespace farheap::client {

class MessageChannel;
class ProgressEngine;
struct Receive;

/// The most buffers that one message may have.
inline constexpr std::size_t kMostParts = 4096;
/// A message up to this long is sent eagerly: its data travels at once, and waits at the receiver.
inline constexpr std::uint64_t kLongestSmallMessage = 8 * kKiB;
/// How many messages of one channel may wait at the receiver for a matching receive.
inline constexpr std::uint64_t kMostUnreceived = 256;

/// The failure of an operation that the program has cancelled.
inline Failure cancellation() { return Failure(Code::cancelled, "the operation was cancelled"); }

/// A thread that waits for such an operation drives the progress engine meanwhile, which is quicker than
/// waking the engine's thread.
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

/// A message that is being sent.
struct Send final : ProgressedOp {
  /// An eager message goes straight from `waiting` to `ending`.
  enum class Stage { waiting, offered, streaming, ending };
  using List = std::list<std::shared_ptr<Send>>;

  using ProgressedOp::ProgressedOp;
  void cancel() override;

  std::uint64_t tag = 0;
  Parts parts;

  MessageChannel* channel = nullptr;  ///< It is valid until the send has finished.
  Stage stage = Stage::waiting;
  List::iterator position;  ///< It is valid while the send is waiting or streaming.
  std::uint64_t id = 0;
  // The rest is used once the send has been granted.
  std::vector<GrantSegment> segments;  ///< The segments that are left, from last to first.
  std::uint64_t claim_slot = 0;
  std::uint64_t sent = 0;
  bool must_redirect = false;
  bool is_read_by_daemon = false;
};

/// What the arrived messages of one channel share. It outlives the channel.
struct MessageSource {
  MessageChannel* channel = nullptr;  ///< It is null once the channel is over.
  /// Whether the sender has stopped in the middle of a message.
  bool is_stalled = false;
  /// The memory that the channel's messages take in the unexpected queue.
  std::uint64_t queued_bytes = 0;
};

/// An arrived message, from its first record until the program has been given it.
struct RxMessage {
  enum class Stage { offered, moving, complete };

  /// Allocates the library's own memory for the data, unless the message has that already.
  void allocate();
  /// The memory that `allocate` has provided.
  LocalBuffer memory() {
    return LocalBuffer::on_host(large_.data() != nullptr ? large_.data() : small_.data(), bytes);
  }

  std::shared_ptr<MessageSource> source;
  farheap_peer sender = 0;
  std::uint64_t id = 0;
  std::uint64_t tag = 0;
  std::uint64_t bytes = 0;
  std::vector<std::uint64_t> sizes;
  std::uint64_t sequence = 0;  ///< It numbers the messages in their order of arrival at this endpoint.

  Stage stage = Stage::offered;
  std::uint64_t filled = 0;  ///< How many bytes are known to have arrived.
  /// The receive that the message is matched with. If it is null, the message is in the unexpected queue.
  Receive* matched_by = nullptr;
  /// The receive whose buffers hold the data. If it is null, the data is in `memory`.
  Receive* holder = nullptr;
  /// Whether the sender may put into the holder's buffers by itself.
  bool is_direct = false;
  bool is_counted = false;  ///< Whether its sender has been given credit for it.
  /// Why the data could not be kept. The receive that takes the message fails with this.
  std::optional<Failure> loss;

 private:
  std::vector<std::byte> small_;
  Mapping large_;
};

/// A posted receive.
struct Receive final : ProgressedOp {
  /// Only the progress engine moves a receive out of `pending` or into `withdrawn`. A receive that has failed
  /// stays `pending`.
  enum class Stage {
    pending,
    ready,      ///< Its message is complete, but the match can still change.
    reported,   ///< It has succeeded, but a cancel still returns its message to the queue.
    taken,      ///< The program has been given its message.
    withdrawn,  ///< It was cancelled after it had been reported.
  };

  using ProgressedOp::ProgressedOp;
  void cancel() override;
  int descriptor() override;
  bool take_result() override;
  const farheap_message* message() override;

  /// Fills in what `message` returns from `matched`, and keeps the memory that it points to alive.
  void describe();

  std::uint64_t number = 0;  ///< It numbers the receives in their order of posting.
  farheap_peer from = FARHEAP_ANY_PEER;
  std::uint64_t tag = 0;
  std::uint64_t mask = 0;
  bool provides_memory = false;
  Parts parts;

  std::atomic<Stage> stage = Stage::pending;
  std::shared_ptr<RxMessage> matched;  ///< The message that it is matched with.
  std::shared_ptr<RxMessage> held;     ///< The message whose data is in its buffers.
  /// The receive fails with this as soon as nothing can write to its buffers.
  std::optional<Failure> pending_failure;
  bool has_descriptor = false;
  /// Whether a later receive has been given the same buffers. This receive then leaves the buffers alone
  /// until it is reported.
  bool is_superseded = false;
  /// The superseded receive whose data must leave the buffers before this receive uses them.
  std::weak_ptr<Receive> predecessor;

 private:
  bool poll() override;
  void note_abandoned_wait() override;

  std::shared_ptr<RxMessage> described_;
  std::vector<farheap_part> described_parts_;
  farheap_message message_{};
};

/// A wait for a counter to reach a value. A counter can only be polled.
struct PollOp final : ProgressedOp {
  /// The waits for one counter, ordered by `at_least`.
  using Queue = std::multimap<std::uint64_t, std::shared_ptr<PollOp>>;

  using ProgressedOp::ProgressedOp;
  void cancel() override;

  const void* counter = nullptr;
  std::uint64_t at_least = 0;
  std::function<bool()> is_over;  ///< It throws if the counter will never reach the value.
  Queue::iterator position;       ///< It is valid until the wait has finished.
};

}  // namespace farheap::client
