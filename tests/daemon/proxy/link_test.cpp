// What a link and a job's lanes conclude from pongs and count checks that come late, or not at all.
#include "daemon/proxy/link/lanes.hpp"
#include "daemon/proxy/link/unaligned.hpp"
#include "tests/harness/cluster.hpp"

namespace farheap::daemon {
namespace {

/// Keeps the sequence of the last frame on each of its three connections.
class FakeStripedTransport final : public Transport {
 public:
  std::array<std::uint64_t, 3> last{};

  const Traits& traits() const override { return traits_; }
  std::string address() const override { return "here"; }
  std::unique_ptr<TransportConnection> connect(const std::string& /*address*/) override {
    return std::make_unique<End>(*this);
  }
  std::unique_ptr<MemoryRegistration> register_memory(const MemoryDesc& /*memory*/) override {
    return nullptr;
  }
  bool progress(std::vector<Buffer>& /*arrivals*/) override { return false; }
  bool prepare_to_sleep(std::vector<int>& /*descriptors*/) override { return false; }

 private:
  class End final : public TransportConnection {
   public:
    explicit End(FakeStripedTransport& transport) : last_(transport.last) {}

    bool try_send(Buffer& message) override {
      last_[0] = load<frame::Header>(message.data()).sequence;
      return true;
    }
    void try_start(const std::shared_ptr<Rma>& /*transfer*/) override {}
    const std::string& failure() const override { return failure_; }
    std::size_t io_threads() const override { return 2; }
    void send_on_io_thread(std::size_t io_thread, Buffer message) override {
      last_.at(1 + io_thread) = load<frame::Header>(message.data()).sequence;
    }

   private:
    std::array<std::uint64_t, 3>& last_;
    std::string failure_;
  };

  Traits traits_;
};

class LinkHealth : public ::testing::Test {
 protected:
  static std::vector<NicAddress> ports(const char* address) { return {{"nic", "network", address, true}}; }

  LinkHealth() { link_table_.set_local_nic(0, {&transport_, "here", true}); }

  Lane& lane() { return lanes_.lane(1, 0, 0); }
  void check_count(std::uint64_t sent) {
    lanes_.on_count_check({.kind = frame::Kind::count_reply, .sequence = sent}, lane());
  }

  BufferPool pool_{frame::kMaxBytes};
  FakeStripedTransport transport_;
  LinkTable link_table_{{Incarnation{1}, 0}, pool_, 1, std::chrono::seconds(1), nullptr};
  JobLayout layout_{JobId{1},
                    {{"a", {Incarnation{1}, 0}, ports("here")}, {"b", {Incarnation{2}, 0}, ports("there")}},
                    0,
                    {0, 1}};
  Lanes lanes_{layout_, pool_, link_table_};
};

TEST_F(LinkHealth, ALaneOpensOnceEveryConnectionHasAnswered) {
  Link& link = *lane().link;
  for (const std::size_t connection : {2, 0, 0, 1}) {
    EXPECT_FALSE(lane().is_open());
    link.on_pong(transport_.last.at(connection));
  }
  EXPECT_TRUE(lane().is_open());
}

TEST_F(LinkHealth, OneSilentIoThreadBreaksIt) {
  Link& link = *lane().link;
  for (int tick = 0; tick < Link::kSilentTicks; ++tick) {
    EXPECT_FALSE(link.is_broken());
    for (const std::size_t connection : {0, 1}) link.on_pong(transport_.last.at(connection));
    link.tick(true, Clock::now());
  }
  EXPECT_TRUE(link.is_broken());
}

TEST_F(LinkHealth, FramesThatCountChecksHaveOvertakenAreLostOnlyOnceNoMoreCome) {
  for (int checks = 0; checks < 99; ++checks) {
    ++lane().received;
    check_count(100);
  }
  for (int checks = 1; checks < 2 * Link::kSilentTicks; ++checks) check_count(100);
  EXPECT_THROW(check_count(100), Failure);
}

}  // namespace
}  // namespace farheap::daemon
