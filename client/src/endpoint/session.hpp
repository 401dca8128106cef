// An endpoint's end of a session, which is a command ring to one region or to one other endpoint. A session
// fails as a whole, as a job does. So the death of a process or a node fails only the operations that were
// addressed to it.
#pragma once

#include "client/src/connection/endpoint_connection.hpp"
#include "client/src/endpoint/doorbell.hpp"
#include "client/src/endpoint/local_memory.hpp"
#include "client/src/rma/notifier.hpp"
#include "proto/regions.hpp"

namespace farheap::client {

/// Any thread may call its functions.
class Session {
 public:
  /// An atomic that nobody waits for. The daemon writes the old value to this side's inbox, at the offset
  /// `result`.
  struct Fetch {
    impl::Update update;
    std::uint64_t result;
    std::uint64_t expected = 0;
  };

  /// Maps what came with a `connected` or `incoming` reply. If that fails, it closes the session and throws.
  /// `connection` must outlive the session. `doorbell` belongs to the current daemon, and the first session
  /// that needs a doorbell sets it.
  Session(EndpointConnection& connection, const Hooks& hooks, EndpointConnection::Response& response,
          std::shared_ptr<Doorbell>& doorbell);
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  /// Asks the daemon to close the session, unless it has ended.
  ~Session();

  std::uint64_t id() const { return connected_.session(); }
  /// The other endpoint, or 0 if the session is to a region.
  farheap_peer peer() const { return connected_.peer(); }
  /// The ring's memory. Only a session for kernels keeps it.
  const Descriptor& ring_file() const { return ring_file_; }
  // These three are only for a session between endpoints.
  std::byte* inbox() const { return inbox_.data(); }
  const std::shared_ptr<Doorbell>& doorbell() const { return doorbell_; }
  std::size_t slot() const { return slot_; }

  /// One of several transfers.
  struct Block {
    LocalBuffer local;
    impl::Address remote;
  };

  // The next seven throw if the session fails. They only start their operation, except that `fetch`, and a
  // `get` into memory that is not exported, wait for the result.
  void put(impl::Address to, const LocalBuffer& from);
  void get(std::span<const Block> blocks);
  void update(const impl::Update& update);
  std::uint64_t fetch(const impl::Update& update, std::uint64_t expected);
  void start(const Fetch& fetch);
  /// The daemon finds the two commands at the same time, so they travel in one frame.
  void start(const Fetch& first, const impl::Update& second);
  void fence();

  /// Once this ticket has completed, so has every command that was started before the call.
  impl::Ticket next_ticket() const { return impl::load_relaxed(&producer_.reserved); }
  bool has_completed(impl::Ticket end) const { return end <= impl::refresh_completed(context_); }
  /// Returns whether that many commands fit into the ring without waiting, if no other thread adds any.
  bool has_room(std::uint64_t commands) const;
  /// Returns a descriptor that becomes readable when the ticket has completed or the session has failed. The
  /// caller must close it.
  int descriptor_for(impl::Ticket end) { return notifier_.watch(*context_.ring, end); }

  /// Records that the daemon has closed the session, or is lost. Only the first reason is kept.
  void end(const Failure& why);
  /// Fails the session at once, and asks the daemon to close it.
  void close(const Failure& why);
  bool has_failed() const { return impl::has_failed(context_); }
  /// Returns whether the daemon has finished with this side's memory. The session has failed by then.
  bool has_ended() const { return has_ended_; }
  /// Returns why the session has failed. Call it only if it has.
  Failure failure() const;

 private:
  class Caller;

  Caller caller(const LocalBuffer& local) const;
  impl::Command command(impl::Opcode opcode, impl::Address remote, std::uint64_t bytes) const;
  impl::Command command(const impl::Update& update) const;
  impl::Command command(const Fetch& fetch) const;
  template <class Start>
  void attempt(Start start);
  void fail(const Failure& why);
  void send_close();

  impl::ProducerState producer_{};
  EndpointConnection& connection_;
  wire::Connected connected_;
  Descriptor ring_file_;  // kept for kernels
  Mapping ring_;
  std::shared_ptr<Doorbell> doorbell_;  // null for kernels
  std::size_t slot_ = 0;
  Mapping inbox_;
  std::array<impl::Peer, 2> peers_{};
  HostContext context_{};
  mutable std::mutex mutex_;
  std::optional<Failure> failure_;
  std::atomic<bool> has_ended_ = false;
  Notifier notifier_;
};

}  // namespace farheap::client
