// The lanes between two nodes of 8 GPUs, each of which has a NIC of its own, on the usual kinds of network.
#include <gtest/gtest.h>

#include <array>
#include <deque>

#include "common/text.hpp"
#include "daemon/proxy/link/lane_selector.hpp"
#include "daemon/proxy/link/unaligned.hpp"

namespace farheap::daemon {
namespace {

constexpr Rail kRails = 8;

struct RailNetwork {
  const char* name;
  std::string (*subnet)(int node, Rail rail);
  bool is_routed = true;
};

/// Answers the pings to each address that it can reach. An address is a subnet, a space, and the digits of a
/// worker and a rail.
class AnsweringNic final : public Transport {
 public:
  AnsweringNic(std::string subnet, bool is_routed) : subnet_(std::move(subnet)), is_routed_(is_routed) {}

  const Traits& traits() const override { return traits_; }
  std::string address() const override { return subnet_; }
  std::unique_ptr<MemoryRegistration> register_memory(const MemoryDesc& /*memory*/) override {
    return nullptr;
  }
  bool prepare_to_sleep(std::vector<int>& /*descriptors*/) override { return false; }
  std::unique_ptr<TransportConnection> connect(const std::string& address) override {
    return std::make_unique<Connection>(*this, address);
  }
  bool progress(std::vector<Buffer>& arrivals) override {
    for (Buffer& pong : std::exchange(pongs_, {})) arrivals.push_back(std::move(pong));
    return !arrivals.empty();
  }

 private:
  class Connection final : public TransportConnection {
   public:
    Connection(AnsweringNic& nic, std::string address) : nic_(nic), address_(std::move(address)) {}

    bool try_send(Buffer& ping) override {
      auto header = load<frame::Header>(ping.data());
      header.kind = frame::Kind::pong;
      std::swap(header.sender, header.receiver);
      header.sender_worker = address_[address_.size() - 2] - '0';
      header.sender_rail = static_cast<Rail>(address_.back() - '0');
      store(ping.data(), header);
      if (nic_.is_routed_ || address_.starts_with(nic_.subnet_)) nic_.pongs_.push_back(std::move(ping));
      return true;
    }
    void try_start(const std::shared_ptr<Rma>& /*transfer*/) override {}
    const std::string& failure() const override { return failure_; }

   private:
    AnsweringNic& nic_;
    std::string address_;
    std::string failure_;
  };

  std::string subnet_;
  bool is_routed_;
  Traits traits_;
  std::vector<Buffer> pongs_;
};

/// One of the four workers. A node has two, and each is near half of its NICs.
class RailWorker {
 public:
  RailWorker(const RailNetwork& network, std::uint32_t own, BufferPool& pool)
      : layout_(layout_for(network, own)),
        table_(layout_.own().id, pool, kRails, std::chrono::hours(1), [](const Link&) {}),
        lanes_(layout_, pool, table_) {
    for (Rail rail = 0; rail < kRails; ++rail) {
      const NicAddress& nic = layout_.own().nics[rail];
      table_.set_local_nic(rail, {&nics_.emplace_back(nic.network, network.is_routed), nic.address, true});
    }
  }

  Lane& lane_of_frames(Rail own, std::uint32_t far_worker) {
    const Rails rails{{own}};
    LaneSelector selector(lanes_, rails, far_worker);
    take_pongs();
    return *selector.pick(false);
  }

  Rail rail_of_rma(Rail own, std::uint32_t far_worker, const Lane& sent_by) {
    Lane& arrival = lanes_.lane(far_worker, sent_by.far_rail, sent_by.rail);
    lanes_.nearest({{own}}, arrival);
    take_pongs();
    return lanes_.nearest({{own}}, arrival).rail;
  }

 private:
  static JobLayout layout_for(const RailNetwork& network, std::uint32_t own) {
    JobLayout layout{.own_index = own};
    for (const int node : {0, 1}) {
      for (const std::uint32_t worker : {0, 1}) {
        layout.workers.push_back({cat(node), {static_cast<Incarnation>(node + 1), worker}});
        for (Rail rail = 0; rail < kRails; ++rail) {
          const std::string subnet = network.subnet(node, rail);
          layout.workers.back().nics.push_back(
              {"nic", subnet, cat(subnet, ' ', worker, int{rail}), rail / 4U == worker});
        }
      }
    }
    return layout;
  }

  void take_pongs() {
    std::vector<Incoming> frames;
    table_.progress(frames, Clock::now());
  }

  JobLayout layout_;
  std::deque<AnsweringNic> nics_;
  LinkTable table_;
  Lanes lanes_;
};

struct AllPairs {
  std::array<int, kRails> arrivals{};
  int with_gpudirect = 0;
  int within_their_rail = 0;
};

/// A rank's memory is registered only with its own NIC, so GPUDirect needs that NIC at both ends.
AllPairs send_between_all_pairs(const RailNetwork& network) {
  BufferPool pool(frame::kMaxBytes);
  std::deque<RailWorker> workers;
  for (std::uint32_t index = 0; index < 4; ++index) workers.emplace_back(network, index, pool);
  AllPairs pairs;
  for (Rail origin = 0; origin < kRails; ++origin) {
    for (Rail target = 0; target < kRails; ++target) {
      const Lane& lane = workers[origin / 4].lane_of_frames(origin, 2 + target / 4);
      EXPECT_EQ(lane.rail, origin);
      ++pairs.arrivals.at(lane.far_rail);
      const Rail rma = workers[2 + target / 4].rail_of_rma(target, origin / 4, lane);
      pairs.with_gpudirect += rma == target ? 1 : 0;
      pairs.within_their_rail += rma == origin ? 1 : 0;
    }
  }
  return pairs;
}

std::string subnet_of_rail(int /*node*/, Rail rail) { return cat("10.0.", int{rail}, ".0/24"); }

TEST(LaneChoice, AllPairsKeepGpuDirectAndNicsCarryEqualLoads) {
  for (const RailNetwork& network : std::initializer_list<RailNetwork>{
           {"one subnet", [](int, Rail) { return std::string("10.0.0.0/24"); }},
           {"a subnet for each rail", subnet_of_rail},
           {"a /31 for each NIC",
            [](int node, Rail rail) { return cat("10.", node, '.', int{rail}, ".0/31"); }}}) {
    const AllPairs pairs = send_between_all_pairs(network);
    EXPECT_EQ(pairs.with_gpudirect, 64) << network.name;
    for (const int arrivals : pairs.arrivals) EXPECT_EQ(arrivals, 8) << network.name;
  }
}

TEST(LaneChoice, WithNoRouteBetweenRailsRmaKeepsToItsRail) {
  EXPECT_EQ(send_between_all_pairs({"unrouted", subnet_of_rail, false}).within_their_rail, 64);
}

}  // namespace
}  // namespace farheap::daemon
