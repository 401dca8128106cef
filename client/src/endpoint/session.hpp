// An endpoint's end of a tie: a ring of its own to one region or one other endpoint. A tie fails as a whole,
// as a job does, and so whatever dies takes only the operations that were for it.
#pragma once

#include "client/src/connection/endpoint_connection.hpp"
#include "client/src/endpoint/doorbell.hpp"
#include "client/src/endpoint/local_memory.hpp"
#include "client/src/rma/notifier.hpp"
#include "proto/regions.hpp"

namespace farheap::client {

class Session {
 public:
  /// An atomic whose old value the daemon writes to this side's inbox, at `result`. Nobody waits for it.
  struct Fetch {
    impl::Update update;
    std::uint64_t result;
    std::uint64_t expected = 0;
  };

  /// From a reply that is `tied` or `called`. `connection` outlives the tie. `doorbell` is that of the
  /// endpoint's present daemon; the first tie that needs it sets it.
  Session(EndpointConnection& connection, const Hooks& hooks, EndpointConnection::Response& response,
          std::shared_ptr<Doorbell>& doorbell);
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  ~Session();

  std::uint64_t id() const { return connected_.session(); }
  farheap_peer peer() const { return connected_.peer(); }
  const Descriptor& ring_file() const { return ring_file_; }
  // These three are only for a tie between endpoints.
  std::byte* inbox() const { return inbox_.data(); }
  const std::shared_ptr<Doorbell>& doorbell() const { return doorbell_; }
  std::size_t slot() const { return slot_; }

  // These only start an operation, unless they must copy its result. All throw if the tie fails.
  void put(impl::Address to, const LocalBuffer& from);
  void get(const LocalBuffer& to, impl::Address from);
  void update(const impl::Update& update);
  std::uint64_t fetch(const impl::Update& update, std::uint64_t expected);
  void start(const Fetch& fetch);
  /// The daemon finds the two at once, so they travel in one frame.
  void start(const Fetch& first, const impl::Update& second);
  void fence();

  /// Stands for all that has been started.
  impl::Ticket next_ticket() const { return impl::load_relaxed(&producer_.reserved); }
  bool has_completed(impl::Ticket end) const { return end <= impl::refresh_completed(context_); }
  /// Whether that many commands would go in without waiting, if no other thread adds any.
  bool has_room(std::uint64_t commands) const;
  int descriptor_for(impl::Ticket end) { return notifier_.watch(*context_.ring, end); }

  /// The daemon has dropped it, or is lost. Only the first reason counts.
  void end(const Failure& why);
  /// Fails it at once, and asks the daemon to drop it.
  void close(const Failure& why);
  bool has_failed() const { return impl::has_failed(context_); }
  /// Whether the daemon has finished with this side's memory. It has failed by then.
  bool has_ended() const { return has_ended_; }
  /// Only once it has failed.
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
