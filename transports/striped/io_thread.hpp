// A transport with a thread of its own. The thread sends the messages that it is given, and queues those that
// arrive.
#pragma once

#include <deque>
#include <thread>

#include "common/units.hpp"
#include "transports/striped/mpsc_queue.hpp"
#include "transports/transport.hpp"

namespace farheap {

/// No other thread touches the transport, so the transport needs no lock.
class IoThread {
 public:
  /// Except for pings, only messages of at least this size go to an I/O thread. A shorter one takes less time
  /// to send than the thread takes to wake.
  static constexpr std::size_t kLongMessage = 64 * kKiB;

  /// The thread's connection to one peer. It connects when it gets its first message.
  class Route {
   public:
    explicit Route(std::string address) : address_(std::move(address)) {}

    /// Why the connection has broken, or null if it has not. The acquire pairs with the release in `fail`.
    const std::string* failure() const {
      return has_failed_.load(std::memory_order_acquire) ? &failure_ : nullptr;
    }

   private:
    friend class IoThread;
    void fail(const std::string& cause);

    std::string address_;
    std::atomic<bool> has_failed_ = false;
    // Only the I/O thread changes the rest.
    std::string failure_;
    std::unique_ptr<TransportConnection> connection_;
    std::deque<std::pair<Buffer, GatherSegment>> queue_;
    Clock::time_point last_taken_;  // when the transport last took a message, or the queue began
    Clock::time_point next_offer_;
  };

  /// The thread puts what it receives in `arrivals`. After a long message it polls for `spin` before it
  /// sleeps.
  IoThread(std::unique_ptr<Transport> transport, MpscQueue<Buffer>& arrivals, Duration spin)
      : transport_(std::move(transport)), arrivals_(arrivals), spin_(spin) {}
  IoThread(const IoThread&) = delete;
  IoThread& operator=(const IoThread&) = delete;
  ~IoThread();

  /// Starts the thread, which may run on the same CPUs as the caller.
  void start();
  /// Queues a message for the route. It never blocks or refuses.
  void send(std::shared_ptr<Route> route, Buffer message, GatherSegment segment);
  /// Closes the route's connection. Messages that the transport has not yet taken are dropped.
  void close(std::shared_ptr<Route> route) { requests_.put({std::move(route)}); }

 private:
  /// A request without a message closes its route. A request without a route ends the thread.
  struct Request {
    std::shared_ptr<Route> route;
    Buffer message;
    GatherSegment segment;
  };

  void run();
  void handle(Request& request, Clock::time_point now);
  static bool progress_route(Route& route, Clock::time_point now);
  bool receive(Clock::time_point now);
  void extend_spin(const Buffer& message, Clock::time_point now);
  void sleep();

  std::unique_ptr<Transport> transport_;
  MpscQueue<Buffer>& arrivals_;
  Duration spin_;
  Clock::time_point spins_until_;
  MpscQueue<Request> requests_;
  std::vector<std::shared_ptr<Route>> routes_;  // those that have a connection
  std::vector<Buffer> received_;
  std::thread thread_;
};

}  // namespace farheap
