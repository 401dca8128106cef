#include "transports/striped/striped_transport.hpp"

#include <charconv>

#include "common/failure.hpp"
#include "transports/striped/io_thread.hpp"

namespace farheap {
namespace {

// A braid's address is the core's and then the strands', each after its length in decimal and a colon.

std::string address_part(const Transport& transport) {
  const std::string address = transport.address();
  return cat(address.size(), ':', address);
}

/// Empty if it is malformed.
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
  explicit StripedConnection(std::unique_ptr<TransportConnection> core) : core_(std::move(core)) {}
  StripedConnection(const StripedConnection&) = delete;
  StripedConnection& operator=(const StripedConnection&) = delete;
  ~StripedConnection() override {
    for (auto& [strand, route] : routes_) strand->close(std::move(route));
  }

  void add_route(IoThread& strand, std::string_view address) {
    routes_.emplace_back(&strand, std::make_shared<IoThread::Route>(std::string(address)));
  }

  bool try_send(Buffer& message) override { return try_strand(message, {}) || core_->try_send(message); }
  bool try_send_iov(Buffer& message, const GatherSegment& splice) override {
    return try_strand(message, splice) || core_->try_send_iov(message, splice);
  }
  void try_start(const std::shared_ptr<Rma>& transfer) override { core_->try_start(transfer); }
  std::size_t io_threads() const override { return routes_.size(); }
  void send_on_io_thread(std::size_t strand, Buffer message) override {
    hand_over(strand, std::move(message), {});
  }

  const std::string& failure() const override {
    for (const auto& [strand, route] : routes_) {
      if (const std::string* cause = route->failure()) return *cause;
    }
    return core_->failure();
  }

 private:
  bool try_strand(Buffer& message, const GatherSegment& splice) {
    if (routes_.empty() || message.size() < IoThread::kLongMessage) return false;
    hand_over(turn_++ % routes_.size(), std::move(message), splice);
    return true;
  }

  void hand_over(std::size_t index, Buffer message, const GatherSegment& splice) {
    const auto& [strand, route] = routes_.at(index);
    strand->send(route, std::move(message), splice);
  }

  std::unique_ptr<TransportConnection> core_;
  std::vector<std::pair<IoThread*, std::shared_ptr<IoThread::Route>>> routes_;
  std::size_t turn_ = 0;
};

class StripedTransport final : public Transport {
 public:
  StripedTransport(std::unique_ptr<Transport> core, std::vector<std::unique_ptr<Transport>> io_threads,
                   Duration spin)
      : core_(std::move(core)), address_(address_part(*core_)) {
    for (std::unique_ptr<Transport>& transport : io_threads) {
      address_ += address_part(*transport);
      strands_.emplace_back(std::move(transport), arrivals_, spin);
    }
  }

  const Traits& traits() const override { return core_->traits(); }
  std::string address() const override { return address_; }
  std::unique_ptr<MemoryRegistration> register_memory(const MemoryDesc& memory) override {
    return core_->register_memory(memory);
  }

  std::unique_ptr<TransportConnection> connect(const std::string& address) override {
    const std::vector<std::string_view> parts = address_parts(address);
    if (parts.empty()) throw Failure(Code::unavailable, "the peer's address is malformed");
    auto far_end = std::make_unique<StripedConnection>(core_->connect(std::string(parts.front())));
    for (std::size_t i = 0; i < std::min(strands_.size(), parts.size() - 1); ++i)
      far_end->add_route(strands_[i], parts[i + 1]);
    return far_end;
  }

  bool progress(std::vector<Buffer>& arrivals) override {
    start_strands();
    const bool happened = core_->progress(arrivals);
    return arrivals_.take(arrivals) || happened;
  }

  bool prepare_to_sleep(std::vector<int>& descriptors) override {
    start_strands();
    if (!strands_.empty()) descriptors.push_back(arrivals_.prepare_to_sleep());
    return core_->prepare_to_sleep(descriptors);
  }

 private:
  void start_strands() {
    if (std::exchange(has_started_, true)) return;
    for (IoThread& strand : strands_) strand.start();
  }

  std::unique_ptr<Transport> core_;
  std::string address_;
  MpscQueue<Buffer> arrivals_;
  std::deque<IoThread> strands_;
  bool has_started_ = false;
};

}  // namespace

std::unique_ptr<Transport> make_striped_transport(std::unique_ptr<Transport> core,
                                                  std::vector<std::unique_ptr<Transport>> io_threads,
                                                  Duration spin) {
  return std::make_unique<StripedTransport>(std::move(core), std::move(io_threads), spin);
}

bool share_a_connection(std::string_view first, std::string_view second) {
  const std::vector<std::string_view> ours = address_parts(first);
  const std::vector<std::string_view> theirs = address_parts(second);
  for (std::size_t i = 0; i < std::min(ours.size(), theirs.size()); ++i) {
    if (ours[i] == theirs[i]) return true;
  }
  return first == second;
}

}  // namespace farheap
