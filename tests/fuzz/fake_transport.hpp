// A transport with no network behind it. A fuzz target acts as the peer.
#pragma once

#include <set>

#include "common/failure.hpp"
#include "daemon/proxy/link/unaligned.hpp"
#include "proto/frame.hpp"
#include "tests/fuzz/targets.hpp"
#include "transports/transport.hpp"

namespace farheap::fuzz {

class FakeTransport final : public Transport {
 public:
  std::vector<Buffer> inbox;
  std::vector<frame::Header> sent;
  std::vector<std::shared_ptr<Rma>> in_flight;
  bool is_full = false;
  std::string failure;  ///< of every connection, until one is made

  /// Touches all of the local side, as a NIC would.
  void complete(std::size_t position) {
    const std::shared_ptr<Rma> transfer = in_flight.at(position);
    in_flight.erase(in_flight.begin() + static_cast<std::ptrdiff_t>(position));
    if (transfer->reads) {
      std::memset(transfer->local.data(), 1, transfer->local.size());
    } else {
      written_.assign(transfer->local.begin(), transfer->local.end());
    }
    transfer->state = Rma::State::done;
  }

  const Traits& traits() const override { return traits_; }
  std::string address() const override { return "fake"; }
  bool prepare_to_sleep(std::vector<int>& /*descriptors*/) override { return false; }
  std::unique_ptr<MemoryRegistration> register_memory(const MemoryDesc& /*memory*/) override {
    return std::make_unique<FakeRegistration>();
  }

  std::unique_ptr<TransportConnection> connect(const std::string& address) override {
    if (address.empty()) throw Failure(Code::unavailable, "the address is empty");
    failure.clear();
    return std::make_unique<FakeConnection>(*this, address);
  }

  bool progress(std::vector<Buffer>& arrivals) override {
    for (Buffer& frame : std::exchange(inbox, {})) arrivals.push_back(std::move(frame));
    return !arrivals.empty();
  }

 private:
  class FakeRegistration final : public MemoryRegistration {
    std::string_view key() const override { return "a key"; }
    std::uint64_t address_of(const std::byte* data) const override {
      return reinterpret_cast<std::uintptr_t>(data);
    }
    std::string_view method() const override { return "fake"; }
  };

  class FakeConnection final : public TransportConnection {
   public:
    FakeConnection(FakeTransport& nic, std::string address) : nic_(nic), address_(std::move(address)) {
      require(nic_.connected_.insert(address_).second, "two endpoints lead to ", quote(address_));
    }
    ~FakeConnection() override { nic_.connected_.erase(address_); }

    bool try_send(Buffer& message) override {
      require(message.size() >= sizeof(frame::Header) && message.size() <= frame::kMaxBytes, "a frame of ",
              message.size(), " bytes is sent");
      if (!nic_.is_full) nic_.sent.push_back(daemon::load<frame::Header>(std::exchange(message, {}).data()));
      return !nic_.is_full;
    }

    void try_start(const std::shared_ptr<Rma>& transfer) override {
      if (!nic_.is_full) nic_.in_flight.emplace_back(transfer)->state = Rma::State::in_flight;
    }

    const std::string& failure() const override { return nic_.failure; }

   private:
    FakeTransport& nic_;
    std::string address_;
  };

  Traits traits_;
  std::set<std::string> connected_;
  std::vector<std::byte> written_;
};

}  // namespace farheap::fuzz
