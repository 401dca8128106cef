// The descriptor that came with a client's request. One that nobody takes is disposed of off the event loop.
#pragma once

#include "common/packet_socket.hpp"
#include "daemon/quota/quotas.hpp"

namespace farheap::daemon {

class Enclosure {
 public:
  Enclosure() = default;
  /// `disposal` is held for as long as closing takes.
  Enclosure(Packet& packet, Charge disposal) : packet_(&packet), disposal_(std::move(disposal)) {}
  Enclosure(const Enclosure&) = delete;
  Enclosure& operator=(const Enclosure&) = delete;
  ~Enclosure();

  /// These throw unless a descriptor has arrived and can be memory.
  const Descriptor& memory() const;
  Descriptor take();

 private:
  Packet* packet_ = nullptr;
  Charge disposal_;
};

}  // namespace farheap::daemon
