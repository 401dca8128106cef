// What the proxy needs of a network: reliable messages between daemons, and a way to sleep.
//
// It asks for no more than the weakest provider gives. Messages may arrive in any order, a send may be
// refused for now, a dead peer may go unreported, and there may be nothing to sleep on. A transport and its
// endpoints belong to one thread, and no call blocks.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "transports/buffer_pool.hpp"

namespace farheap {

/// The sending side of a connection. It must not outlive its transport.
class Endpoint {
 public:
  virtual ~Endpoint() = default;

  /// Takes `message`, or leaves it and returns false if there is no room now.
  virtual bool try_send(Buffer& message) = 0;
  /// Empty until the connection breaks. From then on messages are dropped.
  virtual const std::string& failure() const = 0;
};

class Transport {
 public:
  virtual ~Transport() = default;

  virtual std::string name() const = 0;
  /// Opaque bytes that another daemon passes to `connect`.
  virtual std::string address() const = 0;
  virtual std::unique_ptr<Endpoint> connect(const std::string& address) = 0;

  /// Moves sends along and appends the messages that have arrived. Returns whether anything happened.
  virtual bool progress(std::vector<Buffer>& arrivals) = 0;
  /// A descriptor that becomes readable when `progress` has work, or nothing if it must be polled for now.
  virtual std::optional<int> prepare_to_sleep() = 0;
};

/// Opens a transport that uses the network interface `interface` and no other.
using TransportFactory = std::function<std::unique_ptr<Transport>(const std::string& interface, BufferPool&)>;

}  // namespace farheap
