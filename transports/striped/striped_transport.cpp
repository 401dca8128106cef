#include "transports/striped/striped_transport.hpp"

#include <charconv>

#include "common/failure.hpp"
#include "transports/sealed/sealed_transport.hpp"
#include "transports/striped/io_thread.hpp"

namespace farheap {
namespace {

// The address of a striped transport is that of its primary, followed by those of its I/O threads. Each part
// is preceded by its length in decimal and a colon.

std::string address_part(const Transport& transport) {
  const std::string address = transport.address();
  return cat(address.size(), ':', address);
}

/// Splits an address into its parts. Returns none if it is malformed.
std::vector<std::string_view> address_parts(std::string_view address) {
  std::vector<std::string_view> parts;
  while (!address.empty()) {
    std::size_t bytes = 0;
    const auto [end, error] = std::from_chars(address.data(), address.data() + address.size(), bytes);
    address.remove_prefix(end - address.data());
    if (error != std::errc() || !address.starts_with(':') || bytes == 0 || bytes >= address.size()) return {};
    parts.push_back(address.substr(1, bytes));
    address.remove_prefix(1 + bytes);
  }
  return parts;
}

class StripedConnection final : public TransportConnection {
 public:
  StripedConnection(std::unique_ptr<TransportConnection> primary, Duration spin)
      : primary_(std::move(primary)), spin_(spin) {}
  StripedConnection(const StripedConnection&) = delete;
  StripedConnection& operator=(const StripedConnection&) = delete;
  ~StripedConnection() override {
    for (auto& [io_thread, route] : routes_) io_thread->close(std::move(route));
  }

  void add_route(IoThread& io_thread, std::string_view address) {
    routes_.emplace_back(&io_thread, std::make_shared<IoThread::Route>(std::string(address)));
  }

  bool try_send(Buffer& message) override {
    return try_io_thread(message, {}) || primary_->try_send(message);
  }
  bool try_send_iov(Buffer& message, const GatherSegment& segment) override {
    return try_io_thread(message, segment) || primary_->try_send_iov(message, segment);
  }
  void try_start(const std::shared_ptr<Rma>& transfer) override { primary_->try_start(transfer); }
  std::size_t io_threads() const override { return routes_.size(); }
  void send_on_io_thread(std::size_t io_thread, Buffer message) override {
    send_through(io_thread, std::move(message), {});
  }

  const std::string& failure() const override {
    for (const auto& [io_thread, route] : routes_) {
      if (const std::string* cause = route->failure()) return *cause;
    }
    return primary_->failure();
  }

 private:
  /// After a pause, it starts again with the first thread. Sparse messages thus find that thread awake, where
  /// each in turn would have gone to sleep.
  std::size_t next_thread() {
    const Clock::time_point now = Clock::now();
    if (spin_ > Duration() && now - last_long_message_ > spin_ / 2) next_thread_ = 0;
    last_long_message_ = now;
    return next_thread_++ % routes_.size();
  }

  bool try_io_thread(Buffer& message, const GatherSegment& segment) {
    if (routes_.empty() || message.size() < IoThread::kLongMessage) return false;
    send_through(next_thread(), std::move(message), segment);
    return true;
  }

  void send_through(std::size_t index, Buffer message, const GatherSegment& segment) {
    const auto& [io_thread, route] = routes_.at(index);
    io_thread->send(route, std::move(message), segment);
  }

  std::unique_ptr<TransportConnection> primary_;
  Duration spin_;
  std::vector<std::pair<IoThread*, std::shared_ptr<IoThread::Route>>> routes_;
  std::size_t next_thread_ = 0;
  Clock::time_point last_long_message_;
};

class StripedTransport final : public Transport {
 public:
  StripedTransport(std::unique_ptr<Transport> primary, std::vector<std::unique_ptr<Transport>> io_threads,
                   Duration spin)
      : primary_(std::move(primary)), address_(address_part(*primary_)), spin_(spin) {
    for (std::unique_ptr<Transport>& transport : io_threads) {
      address_ += address_part(*transport);
      io_threads_.emplace_back(std::move(transport), arrivals_, spin);
    }
  }

  const Traits& traits() const override { return primary_->traits(); }
  std::string address() const override { return address_; }
  std::unique_ptr<MemoryRegistration> register_memory(const MemoryDesc& memory) override {
    return primary_->register_memory(memory);
  }

  std::unique_ptr<TransportConnection> connect(const std::string& address) override {
    const std::vector<std::string_view> parts = address_parts(address);
    if (parts.empty()) throw Failure(Code::unavailable, "the peer's address is malformed");
    auto connection =
        std::make_unique<StripedConnection>(primary_->connect(std::string(parts.front())), spin_);
    for (std::size_t i = 0; i < std::min(io_threads_.size(), parts.size() - 1); ++i)
      connection->add_route(io_threads_[i], parts[i + 1]);
    return connection;
  }

  bool progress(std::vector<Buffer>& arrivals) override {
    start_io_threads();
    const bool happened = primary_->progress(arrivals);
    return arrivals_.take(arrivals) || happened;
  }

  bool prepare_to_sleep(std::vector<int>& descriptors) override {
    start_io_threads();
    if (!io_threads_.empty()) descriptors.push_back(arrivals_.prepare_to_sleep());
    return primary_->prepare_to_sleep(descriptors);
  }

 private:
  void start_io_threads() {
    if (has_started_) return;
    has_started_ = true;
    for (IoThread& io_thread : io_threads_) io_thread.start();
  }

  std::unique_ptr<Transport> primary_;
  std::string address_;
  Duration spin_;
  MpscQueue<Buffer> arrivals_;
  std::deque<IoThread> io_threads_;
  bool has_started_ = false;
};

}  // namespace

std::unique_ptr<Transport> make_striped_transport(std::unique_ptr<Transport> primary,
                                                  std::vector<std::unique_ptr<Transport>> io_threads,
                                                  Duration spin) {
  return std::make_unique<StripedTransport>(std::move(primary), std::move(io_threads), spin);
}

bool share_a_connection(std::string_view first, std::string_view second) {
  const std::vector<std::string_view> ours = address_parts(first);
  const std::vector<std::string_view> theirs = address_parts(second);
  for (std::size_t i = 0; i < std::min(ours.size(), theirs.size()); ++i) {
    if (without_secret(ours[i]) == without_secret(theirs[i])) return true;
  }
  return first == second;
}

}  // namespace farheap
