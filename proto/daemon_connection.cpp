#include "proto/daemon_connection.hpp"

#include <poll.h>

#include <cerrno>
#include <thread>

#include "farheap/impl/commands.hpp"
#include "proto/wire_error.hpp"

namespace farheap {

DaemonConnection::DaemonConnection(const Descriptor& socket, std::string path,
                                   const std::function<void()>& check_interrupt)
    : socket_(socket), path_(std::move(path)) {
  int error = connect_packet_socket(socket_, path_);
  for (const auto start = Clock::now(); error == EAGAIN && Clock::now() - start < heartbeat_limit_;) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));  // its backlog is full
    if (check_interrupt) check_interrupt();
    error = connect_packet_socket(socket_, path_);
  }
  if (error != 0) {
    throw Failure(Code::unavailable, "no daemon answers at ", quote(path_), " (", describe_errno(error),
                  "); start farheapd, point FARHEAP_SOCKET at it, or launch with `farheap run`");
  }

  wire::Request request;
  request.mutable_hello()->set_attach_version(kAttachVersion);
  request.mutable_hello()->set_layout_version(impl::kLayoutVersion);
  request.mutable_hello()->set_release(FARHEAP_RELEASE);
  send_packet(socket_,
              request.SerializeAsString());  // if the daemon has closed already, its reason is waiting
  await(POLLIN, check_interrupt);
  const wire::Reply reply = receive().reply;
  if (reply.has_refused()) throw to_failure(reply.refused());
  if (!reply.has_welcome()) throw_lost("is not a farheap daemon");
  heartbeat_limit_ = Duration(reply.welcome().heartbeat_limit_ns());
  awaits_restart_ = reply.welcome().awaits_restart();
}

void DaemonConnection::send(const wire::Request& request, int attachment) const {
  const std::string bytes = request.SerializeAsString();
  for (;;) {
    const Delivery result = send_packet(socket_, bytes, attachment);
    if (result == Delivery::done) return;
    if (result == Delivery::closed) throw_lost("has closed the connection");
    await(POLLOUT);
  }
}

Received DaemonConnection::receive(const std::function<void()>& on_heartbeat) {
  for (;;) {
    const Delivery result = receive_packet(socket_, packet_);
    if (result == Delivery::closed) throw_lost("has closed the connection");
    if (result == Delivery::would_block) {
      await(POLLIN);
      continue;
    }
    packet_.check_attachment();
    Received received{{}, std::move(packet_.attachment)};
    if (!received.reply.ParseFromString(packet_.bytes)) throw_lost("is not a farheap daemon");
    if (!received.reply.has_heartbeat()) return received;
    if (on_heartbeat) on_heartbeat();
  }
}

/// It counts polling steps instead of reading the clock. So a suspension, which the daemon may have shared,
/// counts as one step at most.
void DaemonConnection::await(short event, const std::function<void()>& check_interrupt) const {
  pollfd socket{.fd = socket_.get(), .events = event};
  const auto limit = static_cast<int>(std::chrono::ceil<std::chrono::milliseconds>(heartbeat_limit_).count());
  const int step = check_interrupt ? 10 : (limit + 3) / 4;
  for (int waited = 0; waited < limit;) {
    const int ready = poll(&socket, 1, step);
    if (ready > 0 || (ready < 0 && !check_interrupt)) return;
    if (ready == 0) waited += step;
    if (check_interrupt) check_interrupt();
  }
  has_timed_out_ = true;
  throw_lost(cat("has been silent for ", format_duration(heartbeat_limit_)));
}

void DaemonConnection::throw_lost(const std::string& how) const {
  throw Failure(Code::unavailable, "the daemon at ", quote(path_), ' ', how);
}

}  // namespace farheap
