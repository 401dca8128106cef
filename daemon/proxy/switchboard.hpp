// A worker's connections: carries frames to other nodes, or straight back for a target on this one.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <tuple>
#include <vector>

#include "daemon/proxy/queue.hpp"
#include "proto/frame.hpp"
#include "transports/transport.hpp"

namespace farheap::daemon {

/// A node of a job.
struct Route {
  std::string name;
  Incarnation incarnation;
  std::string transport_address;
};

class Switchboard {
 public:
  /// `transport` is null on a daemon with no peers.
  Switchboard(Incarnation self, std::unique_ptr<Transport> transport)
      : self_(self), transport_(std::move(transport)) {}

  /// Connects on first need, and queues what the transport pushes back.
  void send(const Route& route, Buffer frame);
  /// Replaces `arrivals` with the frames that have come. Returns whether anything happened.
  bool progress(std::vector<Buffer>& arrivals);

  struct Breakage {
    Incarnation node;
    std::string cause;
  };
  /// Forgets one connection that has failed, if any has.
  std::optional<Breakage> take_breakage();

  /// A descriptor to sleep on (-1 if none is needed), or nothing if there is work that only polling finds.
  std::optional<int> prepare_to_sleep();

  Incarnation self() const { return self_; }

 private:
  struct Link {
    std::unique_ptr<Endpoint> endpoint;
    Queue<Buffer> refused;
  };

  Incarnation self_;
  std::unique_ptr<Transport> transport_;
  // By daemon and worker. They are kept between jobs, so that the next starts at once.
  std::map<std::tuple<Incarnation, std::string>, Link, std::less<>> links_;
  std::size_t refused_ = 0;
  std::vector<Buffer> looped_back_;
};

}  // namespace farheap::daemon
