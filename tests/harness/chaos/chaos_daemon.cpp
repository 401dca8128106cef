// farheapd with the worst transport that the interface allows. Over a real one it refuses sends, starts
// transfers late and out of order, cannot register some memory, and holds back, reorders and repeats what
// arrives. A signal makes its GPU fault.
#include <algorithm>
#include <atomic>
#include <random>

#include "common/environment.hpp"
#include "common/failure.hpp"
#include "daemon/app/program.hpp"
#include "tests/harness/chaos/gpu_fault.hpp"
#include "transports/factory/open_transport.hpp"

namespace farheap {
namespace {

struct LateRma {
  std::weak_ptr<TransportConnection> connection;
  std::shared_ptr<Rma> transfer;
};

class ChaosConnection final : public TransportConnection {
 public:
  ChaosConnection(std::unique_ptr<TransportConnection> real, std::minstd_rand& random,
                  std::vector<LateRma>& late)
      : real_(std::move(real)), random_(random), late_(late) {}

  bool try_send(Buffer& message) override { return random_() % 3 != 0 && real_->try_send(message); }
  void try_start(const std::shared_ptr<Rma>& transfer) override {
    if (random_() % 3 == 0) return;
    transfer->state = Rma::State::in_flight;
    late_.push_back({real_, transfer});
  }
  const std::string& failure() const override { return real_->failure(); }

 private:
  std::shared_ptr<TransportConnection> real_;
  std::minstd_rand& random_;
  std::vector<LateRma>& late_;
};

class ChaosTransport final : public Transport {
 public:
  ChaosTransport(const TransportRequest& request, BufferPool& pool)
      : real_(open_transport(request, pool)), pool_(pool) {}

  const Traits& traits() const override { return real_->traits(); }
  std::string address() const override { return real_->address(); }
  std::unique_ptr<TransportConnection> connect(const std::string& address) override {
    return std::make_unique<ChaosConnection>(real_->connect(address), random_, late_);
  }

  /// Daemons differ in which registrations they refuse, so that registered memory meets memory that is not.
  std::unique_ptr<MemoryRegistration> register_memory(const MemoryDesc& memory) override {
    if (++registrations_ % 3 == 0) throw Failure(Code::exhausted, "the NIC is full");
    return real_->register_memory(memory);
  }

  bool progress(std::vector<Buffer>& arrivals) override {
    if (!late_.empty() && random_() % 8 == 0) start_any();
    const bool happened = real_->progress(held_);
    if (held_.empty() || random_() % 24 != 0) return happened;
    std::swap(held_[random_() % held_.size()], held_.back());
    const Buffer& message = arrivals.emplace_back(std::move(held_.back()));
    held_.pop_back();
    if (random_() % 16 == 0)
      std::copy_n(message.data(), message.size(), held_.emplace_back(pool_.take(message.size())).data());
    return true;
  }

  bool prepare_to_sleep(std::vector<int>& descriptors) override {
    return held_.empty() && late_.empty() && real_->prepare_to_sleep(descriptors);
  }

 private:
  void start_any() {
    std::swap(late_[random_() % late_.size()], late_.back());
    const auto& [weak, transfer] = late_.back();
    if (const auto connection = weak.lock()) connection->try_start(transfer);
    late_.pop_back();
  }

  std::unique_ptr<Transport> real_;
  BufferPool& pool_;
  std::minstd_rand random_{2027};
  std::vector<Buffer> held_;
  std::vector<LateRma> late_;
  std::atomic<int> registrations_ = variable("FARHEAP_NODE").value_or("0").back();
};

}  // namespace
}  // namespace farheap

int main(int argc, char** argv) {
  farheap::testing::fault_gpu_on_signal();
  return farheap::daemon::run_program(
      argc, argv, [](const farheap::TransportRequest& request, farheap::BufferPool& pool) {
        return std::make_unique<farheap::ChaosTransport>(request, pool);
      });
}
