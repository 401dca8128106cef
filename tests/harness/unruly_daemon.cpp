// farheapd with the worst transport that the interface allows. Over real UCX it refuses sends, and holds
// back, reorders and repeats what arrives.
#include <algorithm>
#include <random>

#include "daemon/program.hpp"
#include "transports/ucx/ucx_transport.hpp"

namespace farheap {
namespace {

class UnrulyEndpoint final : public Endpoint {
 public:
  UnrulyEndpoint(std::unique_ptr<Endpoint> real, std::minstd_rand& random)
      : real_(std::move(real)), random_(random) {}

  bool try_send(Buffer& message) override { return random_() % 3 != 0 && real_->try_send(message); }
  const std::string& failure() const override { return real_->failure(); }

 private:
  std::unique_ptr<Endpoint> real_;
  std::minstd_rand& random_;
};

class UnrulyTransport final : public Transport {
 public:
  UnrulyTransport(const std::string& interface, BufferPool& pool)
      : real_(open_ucx_transport(interface, pool)), pool_(pool) {}

  std::string name() const override { return "unruly " + real_->name(); }
  std::string address() const override { return real_->address(); }
  std::unique_ptr<Endpoint> connect(const std::string& address) override {
    return std::make_unique<UnrulyEndpoint>(real_->connect(address), random_);
  }

  bool progress(std::vector<Buffer>& arrivals) override {
    const bool happened = real_->progress(held_);
    if (held_.empty() || random_() % 24 != 0) return happened;
    std::swap(held_[random_() % held_.size()], held_.back());
    const Buffer& message = arrivals.emplace_back(std::move(held_.back()));
    held_.pop_back();
    if (random_() % 16 == 0)
      std::copy_n(message.data(), message.size(), held_.emplace_back(pool_.take(message.size())).data());
    return true;
  }

  std::optional<int> prepare_to_sleep() override {
    return held_.empty() ? real_->prepare_to_sleep() : std::nullopt;
  }

 private:
  std::unique_ptr<Transport> real_;
  BufferPool& pool_;
  std::minstd_rand random_{2027};
  std::vector<Buffer> held_;
};

}  // namespace
}  // namespace farheap

int main(int argc, char** argv) {
  return farheap::daemon::run_program(argc, argv,
                                      [](const std::string& interface, farheap::BufferPool& pool) {
                                        return std::make_unique<farheap::UnrulyTransport>(interface, pool);
                                      });
}
