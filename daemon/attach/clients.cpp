#include "daemon/attach/clients.hpp"

#include <linux/sockios.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <cerrno>

#include "common/packet_socket.hpp"
#include "daemon/attach/async_close.hpp"
#include "daemon/base/log.hpp"
#include "farheap/impl/commands.hpp"
#include "proto/wire_error.hpp"

namespace farheap::daemon {
namespace {

wire::Reply refusal(const Failure& failure) {
  wire::Reply reply;
  *reply.mutable_refused() = to_wire_error(failure);
  return reply;
}

int accept_one(const Descriptor& socket) {
  return accept4(socket.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK);
}

/// The client sees the end at once, however long the descriptors that are still in the socket take to close.
void hang_up(Descriptor socket, QuotaReservation reservation = {}) {
  shutdown(socket.get(), SHUT_RDWR);
  async_close(std::move(socket), std::move(reservation));
}

/// Returns false if the socket is full. The connection of a client that has closed stays, because the client
/// may have sent a reason that the daemon has yet to read.
bool try_send(const Descriptor& socket, const std::string& bytes, const Attachment& attachment) {
  const Delivery result = send_packet(socket, bytes, attachment ? attachment->get() : -1);
  if (result == Delivery::closed) shutdown(socket.get(), SHUT_RDWR);
  return result != Delivery::would_block;
}

}  // namespace

Clients::Connection::~Connection() {
  watch.reset();
  hang_up(std::move(socket), std::move(reservation));
}

Clients::Clients(EventLoop& loop, const Settings& settings, Quotas quotas, Listener listener)
    : loop_(loop),
      heartbeat_limit_(settings.heartbeat_limit),
      awaits_restart_(settings.restart_grace > Duration()),
      quotas_(std::move(quotas)),
      listener_(std::move(listener)),
      socket_(settings.socket),
      watch_(loop, socket_.descriptor().get(), [this] { accept(); }),
      spare_(create_packet_socket()) {}

void Clients::accept() {
  const int number = accept_one(socket_.descriptor());
  if (number < 0 && errno != EMFILE && errno != ENFILE) return;
  Descriptor socket;
  try {
    socket = Descriptor::checked(number, "accept a client in the daemon");
    const uid_t uid = peer_uid(socket);
    if (!socket_.admits(uid))
      throw Failure(Code::unavailable, "this daemon serves only uid ", geteuid(), "; start one of your own");
    const ClientId id{++last_id_};
    QuotaReservation reservation = quotas_.reserve(uid, {.connections = 1});
    auto watch = std::make_unique<EventLoop::Watch>(loop_, number, [this, id] { serve(id); });
    Connection& connection = connections_[id];
    connection.socket = std::move(socket);
    connection.reservation = std::move(reservation);
    connection.uid = uid;
    connection.watch = std::move(watch);
  } catch (const Failure& failure) {
    ++refusals_[failure.code()];
    if (!socket) return refuse_with_spare_descriptor(failure);
    send_packet(socket, refusal(failure).SerializeAsString());
    hang_up(std::move(socket));
  }
}

void Clients::refuse_with_spare_descriptor(const Failure& failure) {
  log::warning(failure.what());
  const InterruptGuard interrupt_guard;
  spare_ = {};
  send_packet(Descriptor(accept_one(socket_.descriptor())), refusal(failure).SerializeAsString());
  spare_ = Descriptor(dup(socket_.descriptor().get()));
}

void Clients::serve(ClientId id) {
  Connection& connection = connections_.at(id);
  if (!connection.unsent.empty()) return flush(connection);
  bool healthy = false;
  try {
    healthy = read(id, connection);
  } catch (const Failure& failure) {
    log::warning("dropping a client of uid ", connection.uid, ": ", failure.what());
    refuse(id, failure);
  }
  if (healthy) return;
  connections_.erase(id);
  listener_.on_closed(id);
}

/// Throws if the client breaks the protocol, and returns false if it has gone.
bool Clients::read(ClientId id, Connection& connection) {
  ReceivedFd received_fd(packet_, quotas_.reserve(connection.uid, {.pending_closes = 1}));
  const Delivery result = [&] {
    const InterruptGuard interrupt_guard;
    return receive_packet(connection.socket, packet_);
  }();
  if (result != Delivery::done) return result == Delivery::would_block;
  wire::Request request;
  if (!request.ParseFromString(packet_.bytes))
    throw Failure(Code::invalid_argument, "a message is not a farheap request");
  if (!connection.has_sent_hello) {
    answer_hello(id, connection, request);
    return true;
  }
  // These requests may arrive while another is open, and the client would take an answer to them for the
  // answer to that one.
  const bool is_answered = !request.has_abandon() && !request.has_close() && !request.has_released() &&
                           !request.has_allocate() && !request.has_mapping_failed();
  if (is_answered) {
    if (connection.request_open)
      throw Failure(Code::invalid_argument, "a request came before the last one was answered");
    connection.request_open = true;
  }
  try {
    listener_.on_request(id, connection.uid, request, received_fd);
  } catch (const Failure& failure) {
    if (is_answered) refuse(id, failure);
    if (request.has_allocate()) {
      wire::Reply reply = refusal(failure);
      reply.set_allocation(request.allocate().id());
      send(id, reply);
    }
  }
  return true;
}

void Clients::answer_hello(ClientId id, Connection& connection, const wire::Request& request) {
  if (!request.has_hello()) throw Failure(Code::invalid_argument, "the first message must be a Hello");
  if (!accepts_hellos_) throw Failure(Code::unavailable, "the daemon is stopping; try again once it is back");
  const wire::Hello& hello = request.hello();
  if (hello.attach_version() != kAttachVersion || hello.layout_version() != impl::kLayoutVersion) {
    throw Failure(Code::incompatible, "the client (release ", quote(hello.release()), ") speaks protocol ",
                  hello.attach_version(), " with ring layout ", hello.layout_version(),
                  ", and the daemon (release '" FARHEAP_RELEASE "') protocol ", kAttachVersion,
                  " with ring layout ", impl::kLayoutVersion, "; upgrade the older one");
  }
  connection.has_sent_hello = true;
  wire::Reply reply;
  reply.mutable_welcome()->set_heartbeat_limit_ns(heartbeat_limit_.count());
  reply.mutable_welcome()->set_awaits_restart(awaits_restart_);
  send(id, reply);
}

void Clients::flush(Connection& connection) {
  for (; !connection.unsent.empty(); connection.unsent.pop_front()) {
    const auto& [bytes, attachment] = connection.unsent.front();
    if (!try_send(connection.socket, bytes, attachment)) return;
  }
  connection.watch->wait_for(true, false);
}

void Clients::send(ClientId id, const wire::Reply& reply, Attachment attachment) {
  if (reply.has_refused()) ++refusals_[to_failure(reply.refused()).code()];
  const auto entry = connections_.find(id);
  if (entry == connections_.end()) return;
  Connection& connection = entry->second;
  std::string bytes = reply.SerializeAsString();
  if (connection.unsent.empty()) {
    if (try_send(connection.socket, bytes, attachment)) return;
    connection.watch->wait_for(false, true);
  }
  connection.unsent.emplace_back(std::move(bytes), std::move(attachment));
}

void Clients::answer(ClientId id, const wire::Reply& reply, Attachment attachment) {
  if (const auto entry = connections_.find(id); entry != connections_.end())
    entry->second.request_open = false;
  send(id, reply, std::move(attachment));
}

void Clients::answer_done(ClientId id, Attachment attachment) {
  wire::Reply reply;
  reply.mutable_done();
  answer(id, reply, std::move(attachment));
}

void Clients::refuse(ClientId id, const Failure& failure) { answer(id, refusal(failure)); }

bool Clients::is_flushed(ClientId id) const {
  const auto entry = connections_.find(id);
  return entry == connections_.end() || entry->second.unsent.empty();
}

bool Clients::is_caught_up(ClientId id) const {
  const auto entry = connections_.find(id);
  if (entry == connections_.end()) return true;
  const auto is_empty = [socket = entry->second.socket.get()](unsigned long queue) {
    int bytes = 0;
    return ioctl(socket, queue, &bytes) != 0 || bytes == 0;
  };
  return entry->second.unsent.empty() && is_empty(SIOCOUTQ) && is_empty(SIOCINQ);
}

wire::Credentials Clients::credentials(ClientId id) const {
  const Connection& connection = connections_.at(id);
  wire::Credentials credentials;
  credentials.set_uid(connection.uid);
  for (const gid_t group : peer_groups(connection.socket)) credentials.add_groups(group);
  return credentials;
}

void Clients::send_heartbeats(const std::function<bool(ClientId)>& can_serve) {
  wire::Reply reply;
  reply.mutable_heartbeat();
  for (const auto& [id, connection] : connections_) {
    if (connection.has_sent_hello && connection.unsent.empty() && can_serve(id)) send(id, reply);
  }
  std::erase_if(connections_, [&](const auto& entry) {
    return !entry.second.has_sent_hello && Clock::now() - entry.second.since > heartbeat_limit_;
  });
}

}  // namespace farheap::daemon
