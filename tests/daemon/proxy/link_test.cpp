// What a link and a job's lanes conclude from echoes and audits that come late, or not at all.
#include "daemon/proxy/link/lanes.hpp"
#include "daemon/proxy/link/words.hpp"
#include "tests/harness/cluster.hpp"

namespace farheap::daemon {
namespace {

/// Keeps the sequence of the last frame on each of its three connections.
class Stranded final : public Transport {
 public:
  std::array<std::uint64_t, 3> last{};

  const Traits& traits() const override { return traits_; }
  std::string address() const override { return "here"; }
  std::unique_ptr<FarEnd> connect(const std::string& /*address*/) override {
    return std::make_unique<End>(*this);
  }
  std::unique_ptr<Window> expose(const Exposable& /*memory*/) override { return nullptr; }
  bool progress(std::vector<Buffer>& /*arrivals*/) override { return false; }
  bool prepare_to_sleep(std::vector<int>& /*descriptors*/) override { return false; }

 private:
  class End final : public FarEnd {
   public:
    explicit End(Stranded& transport) : last_(transport.last) {}

    bool try_send(Buffer& message) override {
      last_[0] = load<frame::Header>(message.data()).sequence;
      return true;
    }
    void try_start(const std::shared_ptr<Rma>& /*transfer*/) override {}
    const std::string& failure() const override { return failure_; }
    std::size_t strands() const override { return 2; }
    void send_by(std::size_t strand, Buffer message) override {
      last_.at(1 + strand) = load<frame::Header>(message.data()).sequence;
    }

   private:
    std::array<std::uint64_t, 3>& last_;
    std::string failure_;
  };

  Traits traits_;
};

class LinkHealth : public ::testing::Test {
 protected:
  static std::vector<Port> ports(const char* address) { return {{"nic", "network", address, true}}; }

  LinkHealth() { switchboard_.set_outlet(0, {&transport_, "here", true}); }

  Lane& lane() { return lanes_.lane(1, 0, 0); }
  void audit(std::uint64_t sent) {
    lanes_.take_audit({.kind = frame::Kind::counter_audit, .sequence = sent}, lane());
  }

  BufferPool pool_{frame::kMaxBytes};
  Stranded transport_;
  Switchboard switchboard_{{Incarnation{1}, 0}, pool_, 1, std::chrono::seconds(1), nullptr};
  JobLayout layout_{JobId{1},
                    {{"a", {Incarnation{1}, 0}, ports("here")}, {"b", {Incarnation{2}, 0}, ports("there")}},
                    0,
                    {0, 1}};
  Lanes lanes_{layout_, pool_, switchboard_};
};

TEST_F(LinkHealth, ALaneOpensOnceEveryConnectionHasEchoed) {
  Link& link = *lane().link;
  for (const std::size_t connection : {2, 0, 0, 1}) {
    EXPECT_FALSE(lane().is_open());
    link.take_echo(transport_.last.at(connection));
  }
  EXPECT_TRUE(lane().is_open());
}

TEST_F(LinkHealth, OneSilentStrandBreaksIt) {
  Link& link = *lane().link;
  for (int tick = 0; tick < Link::kSilentTicks; ++tick) {
    EXPECT_FALSE(link.is_broken());
    for (const std::size_t connection : {0, 1}) link.take_echo(transport_.last.at(connection));
    link.tick(true, Clock::now());
  }
  EXPECT_TRUE(link.is_broken());
}

TEST_F(LinkHealth, FramesThatAuditsHaveOvertakenAreLostOnlyOnceNoMoreCome) {
  for (int audits = 0; audits < 99; ++audits) {
    ++lane().received;
    audit(100);
  }
  for (int audits = 1; audits < 2 * Link::kSilentTicks; ++audits) audit(100);
  EXPECT_THROW(audit(100), Failure);
}

}  // namespace
}  // namespace farheap::daemon
