#include "transports/striped/io_thread.hpp"

#include <sched.h>

#include "common/failure.hpp"

namespace farheap {
namespace {

/// While this many arrivals have not been taken, further messages wait in the network.
constexpr std::size_t kMostArrivals = 64;
/// How long the thread sleeps if its transport has no descriptor to wake it.
constexpr Duration kPollPeriod = std::chrono::microseconds(50);

bool try_send_with_segment(TransportConnection& connection, Buffer& message, GatherSegment& segment) {
  if (!segment.bytes.empty() && connection.try_send_iov(message, segment)) return true;
  segment.copy_into(message);
  segment = {};
  return connection.try_send(message);
}

}  // namespace

void IoThread::Route::fail(const std::string& cause) {
  if (failure() != nullptr) return;
  failure_ = cause;
  has_failed_.store(true, std::memory_order_release);
}

IoThread::~IoThread() {
  requests_.put({});
  if (thread_.joinable()) thread_.join();
}

void IoThread::start() {
  thread_ = std::thread([this] { run(); });
}

void IoThread::send(std::shared_ptr<Route> route, Buffer message, GatherSegment segment) {
  requests_.put({std::move(route), std::move(message), std::move(segment)});
}

void IoThread::run() {
  pthread_setname_np(pthread_self(), "farheap-tcp");
  for (std::vector<Request> requests;; requests.clear()) {
    const Clock::time_point now = Clock::now();
    bool worked = requests_.take(requests);
    for (Request& request : requests) {
      if (!request.route) return;
      handle(request, now);
    }
    worked |= receive(now);
    for (const std::shared_ptr<Route>& route : routes_) worked |= progress_route(*route, now);
    if (worked) continue;
    if (now < spins_until_) {
      sched_yield();
    } else {
      sleep();
    }
  }
}

void IoThread::handle(Request& request, Clock::time_point now) {
  Route& route = *request.route;
  if (!request.message) {
    route.connection_.reset();
    std::erase(routes_, request.route);
    return;
  }
  try {
    if (!route.connection_) {
      route.connection_ = transport_->connect(route.address_);
      routes_.push_back(request.route);
    }
  } catch (const Failure& failure) {
    return route.fail(failure.what());
  }
  if (route.queue_.empty()) route.last_taken_ = route.next_offer_ = now;
  extend_spin(request.message, now);
  route.queue_.emplace_back(std::move(request.message), std::move(request.segment));
  progress_route(route, now);
}

/// Offers the route's queued messages to the transport. If nobody listens at the peer's address, each offer
/// is a new attempt to connect, so the offers become rarer the longer they fail.
bool IoThread::progress_route(Route& route, Clock::time_point now) {
  if (const std::string& cause = route.connection_->failure(); !cause.empty()) route.fail(cause);
  auto& queue = route.queue_;
  if (queue.empty() || now < route.next_offer_) return false;
  const std::size_t before = queue.size();
  while (!queue.empty() &&
         try_send_with_segment(*route.connection_, queue.front().first, queue.front().second))
    queue.pop_front();
  if (queue.size() != before) route.last_taken_ = now;
  route.next_offer_ = now + (now - route.last_taken_) / 8;
  return queue.size() != before;
}

bool IoThread::receive(Clock::time_point now) {
  if (arrivals_.size() >= kMostArrivals || !transport_->progress(received_)) return false;
  for (Buffer& message : received_) {
    extend_spin(message, now);
    arrivals_.put(std::move(message));
  }
  received_.clear();
  return true;
}

void IoThread::extend_spin(const Buffer& message, Clock::time_point now) {
  if (message.size() >= kLongMessage) spins_until_ = now + spin_;
}

void IoThread::sleep() {
  std::vector<int> descriptors{requests_.prepare_to_sleep()};
  const Clock::time_point now = Clock::now();
  const bool can_wake_us = arrivals_.size() < kMostArrivals && transport_->prepare_to_sleep(descriptors);
  Duration sleep_time = can_wake_us ? std::chrono::hours(1) : kPollPeriod;
  for (const std::shared_ptr<Route>& route : routes_) {
    if (!route->queue_.empty())
      sleep_time = std::min(sleep_time, std::max(route->next_offer_ - now, kPollPeriod));
  }
  sleep_on(descriptors, sleep_time);
}

}  // namespace farheap
