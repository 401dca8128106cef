// A transport with a thread of its own, which sends what it is handed and hands over what arrives.
#pragma once

#include <deque>
#include <thread>

#include "common/units.hpp"
#include "transports/striped/mpsc_queue.hpp"
#include "transports/transport.hpp"

namespace farheap {

class IoThread {
 public:
  /// A shorter one takes less time to send than a strand takes to wake.
  static constexpr std::size_t kLongMessage = 64 * kKiB;

  /// The way to one peer. It connects when it first has a message.
  class Route {
   public:
    explicit Route(std::string address) : address_(std::move(address)) {}

    /// Null until the connection breaks. The acquire pairs with the release in `fail`.
    const std::string* failure() const {
      return has_failed_.load(std::memory_order_acquire) ? &failure_ : nullptr;
    }

   private:
    friend class IoThread;
    void fail(const std::string& cause);

    std::string address_;
    std::atomic<bool> has_failed_ = false;
    // The rest is the thread's.
    std::string failure_;
    std::unique_ptr<TransportConnection> connection_;
    std::deque<std::pair<Buffer, GatherSegment>> queue_;
    Clock::time_point last_taken_;  // or when the queue began
    Clock::time_point next_offer_;
  };

  /// The thread goes on polling for `spin` after a long message.
  IoThread(std::unique_ptr<Transport> transport, MpscQueue<Buffer>& arrivals, Duration spin)
      : transport_(std::move(transport)), arrivals_(arrivals), spin_(spin) {}
  IoThread(const IoThread&) = delete;
  IoThread& operator=(const IoThread&) = delete;
  ~IoThread();

  /// The thread may run on the CPUs that the caller may.
  void start();
  void send(std::shared_ptr<Route> route, Buffer message, GatherSegment segment);
  void close(std::shared_ptr<Route> route) { requests_.put({std::move(route)}); }

 private:
  /// With no message it closes the route, and with no route it ends the thread.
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
  std::vector<std::shared_ptr<Route>> routes_;  // that have a far end
  std::vector<Buffer> received_;
  std::thread thread_;
};

}  // namespace farheap
