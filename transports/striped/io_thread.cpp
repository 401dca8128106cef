#include "transports/striped/io_thread.hpp"

#include <sched.h>

#include "common/failure.hpp"

namespace farheap {
namespace {

/// Beyond this many that nobody has taken, messages wait in the network.
constexpr std::size_t kMostArrivals = 64;
/// For a transport that has nothing to sleep on.
constexpr Duration kNap = std::chrono::microseconds(50);

bool try_send_spliced(TransportConnection& far_end, Buffer& message, GatherSegment& splice) {
  if (!splice.bytes.empty() && far_end.try_send_iov(message, splice)) return true;
  std::exchange(splice, {}).copy_into(message);
  return far_end.try_send(message);
}

}  // namespace

void IoThread::Route::fail(const std::string& cause) {
  if (failure() != nullptr) return;
  failure_ = cause;
  has_failed_.store(true, std::memory_order_release);
}

IoThread::~IoThread() {
  orders_.put({});
  if (thread_.joinable()) thread_.join();
}

void IoThread::start() {
  thread_ = std::thread([this] { run(); });
}

void IoThread::send(std::shared_ptr<Route> route, Buffer message, GatherSegment splice) {
  orders_.put({std::move(route), std::move(message), std::move(splice)});
}

void IoThread::run() {
  pthread_setname_np(pthread_self(), "farheap-tcp");
  for (std::vector<Order> orders;; orders.clear()) {
    const Clock::time_point now = Clock::now();
    bool worked = orders_.take(orders);
    for (Order& order : orders) {
      if (!order.route) return;
      obey(order, now);
    }
    worked |= receive(now);
    for (const std::shared_ptr<Route>& route : routes_) worked |= tend(*route, now);
    if (worked) continue;
    if (now < spins_until_) {
      sched_yield();
    } else {
      sleep();
    }
  }
}

void IoThread::obey(Order& order, Clock::time_point now) {
  Route& route = *order.route;
  if (!order.message) {
    route.far_end_.reset();
    std::erase(routes_, order.route);
    return;
  }
  try {
    if (!route.far_end_) {
      route.far_end_ = transport_->connect(route.address_);
      routes_.push_back(order.route);
    }
  } catch (const Failure& failure) {
    return route.fail(failure.what());
  }
  if (route.queue_.empty()) route.last_taken_ = route.next_offer_ = now;
  note(order.message, now);
  route.queue_.emplace_back(std::move(order.message), std::move(order.splice));
  tend(route, now);
}

/// Offers the queue to the transport. Where nobody listens each offer is a new attempt to connect, so they
/// thin out.
bool IoThread::tend(Route& route, Clock::time_point now) {
  if (const std::string& cause = route.far_end_->failure(); !cause.empty()) route.fail(cause);
  auto& queue = route.queue_;
  if (queue.empty() || now < route.next_offer_) return false;
  const std::size_t before = queue.size();
  while (!queue.empty() && try_send_spliced(*route.far_end_, queue.front().first, queue.front().second))
    queue.pop_front();
  if (queue.size() != before) route.last_taken_ = now;
  route.next_offer_ = now + (now - route.last_taken_) / 8;
  return queue.size() != before;
}

bool IoThread::receive(Clock::time_point now) {
  if (arrivals_.size() >= kMostArrivals || !transport_->progress(received_)) return false;
  for (Buffer& message : received_) {
    note(message, now);
    arrivals_.put(std::move(message));
  }
  received_.clear();
  return true;
}

void IoThread::note(const Buffer& message, Clock::time_point now) {
  if (message.size() >= kLongMessage) spins_until_ = now + spin_;
}

void IoThread::sleep() {
  std::vector<int> descriptors{orders_.prepare_to_sleep()};
  const Clock::time_point now = Clock::now();
  const bool is_heard = arrivals_.size() < kMostArrivals && transport_->prepare_to_sleep(descriptors);
  Duration nap = is_heard ? std::chrono::hours(1) : kNap;
  for (const std::shared_ptr<Route>& route : routes_) {
    if (!route->queue_.empty()) nap = std::min(nap, std::max(route->next_offer_ - now, kNap));
  }
  sleep_on(descriptors, nap);
}

}  // namespace farheap
