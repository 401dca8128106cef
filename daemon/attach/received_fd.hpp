// The descriptor that came with a client's request. One that nobody takes is disposed of off the event loop.
#pragma once

#include "common/packet_socket.hpp"
#include "daemon/quota/quotas.hpp"

namespace farheap::daemon {

class ReceivedFd {
 public:
  ReceivedFd() = default;
  /// `reservation` is held for as long as closing takes.
  ReceivedFd(Packet& packet, QuotaReservation reservation)
      : packet_(&packet), reservation_(std::move(reservation)) {}
  ReceivedFd(const ReceivedFd&) = delete;
  ReceivedFd& operator=(const ReceivedFd&) = delete;
  ~ReceivedFd();

  /// These throw unless a descriptor has arrived and can be memory.
  const Descriptor& memory() const;
  Descriptor take();

 private:
  Packet* packet_ = nullptr;
  QuotaReservation reservation_;
};

}  // namespace farheap::daemon
