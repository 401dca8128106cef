// The file descriptor that came with a client's request.
#pragma once

#include "common/packet_socket.hpp"
#include "daemon/quota/quotas.hpp"

namespace farheap::daemon {

/// Gives a request's handler access to the descriptor. If the handler does not take it, the descriptor is
/// closed off the event loop.
class ReceivedFd {
 public:
  ReceivedFd() = default;
  /// `reservation` is held for as long as closing the descriptor takes.
  ReceivedFd(Packet& packet, QuotaReservation reservation)
      : packet_(&packet), reservation_(std::move(reservation)) {}
  ReceivedFd(const ReceivedFd&) = delete;
  ReceivedFd& operator=(const ReceivedFd&) = delete;
  ~ReceivedFd();

  /// Returns the descriptor. It throws if none has arrived, or if the descriptor cannot be memory.
  const Descriptor& memory() const;
  /// Makes the same checks as `memory`, and moves the descriptor to the caller.
  Descriptor take();

 private:
  Packet* packet_ = nullptr;
  QuotaReservation reservation_;
};

}  // namespace farheap::daemon
