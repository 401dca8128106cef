// Seeded rounds in which daemons are upgraded, killed and stopped under checked traffic between endpoints.
// Any call may fail meanwhile, but nothing is lost, repeated or written late, and all traffic goes on
// afterwards.
//
// One process has the endpoints of a round, and a thread for each `Activity`. To check something more, add
// one.
#include <algorithm>
#include <cstring>
#include <random>
#include <span>
#include <thread>

#include "tests/harness/delay.hpp"
#include "tests/harness/endpoints.hpp"
#include "tests/harness/seeds.hpp"
#include "tests/harness/workload.hpp"

namespace farheap::testing {
namespace {

constexpr std::array kEndpointNodes{0, 1, 1, 2};
constexpr Duration kShortHeartbeatLimit = 300ms;
constexpr std::size_t kLongestTransfer = 600 * kKiB;
constexpr Byte kPoison = 0xa5;

using Random = std::mt19937_64;

/// Runs `action`, and returns false if it fails as a call may while daemons come and go.
bool survives(const std::function<void()>& action) {
  try {
    action();
    return true;
  } catch (const Error& error) {
    constexpr std::array kExpected{FARHEAP_UNAVAILABLE, FARHEAP_PEER_LOST, FARHEAP_STALE};
    EXPECT_NE(std::ranges::find(kExpected, error.status()), kExpected.end()) << error.what();
    let_time_pass(2ms);  // so that the caller does not try again at once
    return false;
  }
}

void insist_on(const std::function<void()>& action) {
  EXPECT_TRUE(eventually([&] { return survives(action) || ::testing::Test::HasFailure(); }));
}

/// Bytes that depend on `key`, and are quick to get.
std::span<const Byte> content(std::uint64_t key, std::size_t bytes) {
  static const Bytes pool = noise(2 * kLongestTransfer, 1);
  return std::span(pool).subspan(key * 7919 % kLongestTransfer, bytes);
}

/// Memory that can be exported, and that shows whether anything has written to it since it was given up.
class Canary {
 public:
  Byte* data() const { return memory_.get(); }
  void poison() {
    std::memset(data(), kPoison, kLongestTransfer);
    is_poisoned_ = true;
  }
  void expect_untouched(std::string_view since) {
    static const Bytes poison(kLongestTransfer, kPoison);
    EXPECT_TRUE(!is_poisoned_ || std::ranges::equal(poison, std::span(data(), kLongestTransfer)))
        << "memory was written after " << since;
    is_poisoned_ = false;
  }

 private:
  std::shared_ptr<Byte> memory_ = allocate_shareably(kLongestTransfer, Memory::host);
  bool is_poisoned_ = false;
};

/// Has a thread of its own.
class Activity {
 public:
  virtual ~Activity() = default;
  /// Does a little work, and returns whether that went well.
  virtual bool step() = 0;
  /// Comes after every thread has ended.
  virtual void verify() = 0;
};

/// Messages of all sizes from one endpoint to another. Their tag is the sender and a serial number.
class Sender final : public Activity {
 public:
  Sender(const Endpoint& own, Peer to, std::uint64_t number, std::uint64_t seed)
      : own_(own), to_(to), next_tag_(number << 32U), random_(seed) {
    insist_on([&] { source_ = own.export_new(2 * kLongestTransfer, Memory::host); });
    std::ranges::copy(content(0, 2 * kLongestTransfer), source_->data<Byte>());
  }

  static std::size_t size_of(std::uint64_t tag) {
    constexpr std::array kSizes{0UL, 8UL, 100UL, 100UL, 8 * kKiB, 9000UL, 70 * kKiB, kLongestTransfer};
    return kSizes.at(Random(tag)() % kSizes.size());
  }

  bool step() override {
    std::vector<std::pair<std::uint64_t, Operation>> sends;
    for (std::size_t count = 1 + random_() % 6; count > 0; --count) {
      const std::uint64_t tag = ++next_tag_;
      const std::span<const Byte> data = content(tag, size_of(tag));
      const Byte* exported = source_->data<Byte>() + (data.data() - content(0, 0).data());
      sends.emplace_back(
          tag, own_.send(to_, tag, {part(random_() % 2 == 0 ? data.data() : exported, data.size())}));
    }
    if (random_() % 8 == 0) sends.at(random_() % sends.size()).second.cancel();
    const std::size_t before = succeeded.size();
    for (const auto& send : sends) {
      if (fails_with(FARHEAP_CANCELLED, [&] { send.second.wait(); })) {
        cancelled.push_back(send.first);
      } else if (survives([&] { send.second.wait(); })) {
        succeeded.push_back(send.first);
      }
    }
    return succeeded.size() > before;
  }
  void verify() override {}

  std::vector<std::uint64_t> succeeded;
  std::vector<std::uint64_t> cancelled;

 private:
  const Endpoint& own_;
  Peer to_;
  std::uint64_t next_tag_;
  Random random_;
  std::optional<Region> source_;
};

/// Receives from any sender into each kind of memory, and gives up on many receives in each way.
class Receiver final : public Activity {
 public:
  Receiver(const Endpoint& own, std::uint64_t seed) : own_(own), random_(seed) {
    for (std::size_t i = 0; i < buffers_.size(); i += 2)
      insist_on([&] { exports_.push_back(own.export_own(buffers_.at(i).data(), kLongestTransfer)); });
  }

  bool step() override {
    Canary& buffer = buffers_.at(++steps_ % buffers_.size());
    buffer.expect_untouched("its receive had ended");
    const bool provides = random_() % 4 == 0;
    std::vector<Part> parts;
    const std::size_t cut = random_() % 1000;
    if (!provides) parts = {part(buffer.data(), cut), part(buffer.data() + cut, kLongestTransfer - cut)};
    std::optional<Operation> receive = own_.receive({0, kAnyPeer, 0}, parts);

    const std::chrono::microseconds moment(random_() % 500);
    const bool gives_up = random_() % 3 == 0;
    if (gives_up) let_time_pass(moment);
    if (!gives_up && receive->wait(random_() % 2 == 0 ? moment : 20ms)) {
      const Message message = receive->message();
      take(message, provides ? static_cast<const Byte*>(message.parts[0].data) : buffer.data());
    } else if (random_() % 2 == 0) {
      receive->cancel();
      EXPECT_TRUE(fails_with(FARHEAP_CANCELLED, [&] { receive->wait(); }));
    }
    receive.reset();
    buffer.poison();
    return true;
  }

  /// Small messages may still be waiting.
  void verify() override {
    for (const Sender* sender : senders) {
      if (sender->succeeded.empty()) continue;
      const std::uint64_t last = sender->succeeded.back();
      EXPECT_TRUE(eventually([&] {
        return received_.contains(last) || (step() && ::testing::Test::HasFailure());
      })) << "message "
          << hex(last) << " is lost";
      for (const std::uint64_t tag : sender->succeeded)
        ASSERT_TRUE(received_.contains(tag)) << "message " << hex(tag) << " is lost";
      for (const std::uint64_t tag : sender->cancelled)
        ASSERT_FALSE(received_.contains(tag)) << "message " << hex(tag) << " was cancelled, and has arrived";
    }
    for (Canary& buffer : buffers_) buffer.expect_untouched("its receive had ended");
  }

  std::vector<const Sender*> senders;

 private:
  void take(const Message& message, const Byte* data) {
    std::uint64_t& last = last_tags_[message.sender];
    EXPECT_GT(message.tag, last) << "a message is repeated, or out of order";
    last = message.tag;
    received_.insert(message.tag);
    EXPECT_TRUE(std::ranges::equal(std::span(data, message.bytes),
                                   content(message.tag, Sender::size_of(message.tag))))
        << "message " << hex(message.tag) << " is wrong";
  }

  const Endpoint& own_;
  Random random_;
  std::array<Canary, 4> buffers_;
  std::vector<Region> exports_;
  std::size_t steps_ = 0;
  std::map<Peer, std::uint64_t> last_tags_;
  std::set<std::uint64_t> received_;
};

/// One endpoint exports memory, another puts into it with signals and gets it back, and the export is closed.
class Transfers final : public Activity {
 public:
  Transfers(const Endpoint& owner, const Endpoint& user, std::uint64_t seed)
      : owner_(owner), user_(user), random_(seed) {}

  bool step() override {
    Canary& target = targets_.at(++steps_ % targets_.size());
    target.expect_untouched("its export had been closed");
    const bool went_well = survives([&] { transfer_to(owner_.export_own(target.data(), kLongestTransfer)); });
    target.poison();
    return went_well;
  }

  void verify() override {
    for (Canary& target : targets_) target.expect_untouched("its export had been closed");
  }

 private:
  void transfer_to(const Region& cache) {
    const Region opened = user_.open_handle(cache.handle());
    for (std::uint64_t signals = 1; signals <= 8; ++signals) {
      const std::span<const Byte> data = content(random_() % 1000, 1 + random_() % kLongestTransfer);
      opened.put(0, data.data(), data.size(), 1);
      EXPECT_EQ(cache.count(), signals);
      EXPECT_TRUE(std::ranges::equal(data, std::span(cache.data<Byte>(), data.size()))) << "a put is wrong";
      Bytes back(data.size());
      opened.get(back.data(), 0, back.size());
      EXPECT_TRUE(std::ranges::equal(data, back)) << "a get is wrong";
    }
  }

  const Endpoint& owner_;
  const Endpoint& user_;
  Random random_;
  std::array<Canary, 8> targets_;
  std::size_t steps_ = 0;
};

class EndpointRound {
 public:
  EndpointRound(Cluster& cluster, std::uint64_t seed) : cluster_(cluster), random_(seed) {}

  void play() {
    cli::Process traffic(checked([this] { run_traffic(); }));
    EXPECT_TRUE(eventually([&] { return shared_[kIsRunning] != 0 || traffic.wait(); }));
    for (std::size_t faults = random_() % 4 == 0 ? 2 : 1; faults > 0; --faults) {
      let_time_pass(std::chrono::microseconds(random_() % 20'000));
      cause_fault();
    }
    shared_[kFaultsAreOver] = 1;
    expect_success(traffic);
  }

 private:
  enum Word { kIsRunning, kFaultsAreOver };

  void cause_fault() {
    const int node = static_cast<int>(random_() % cluster_.size());
    const std::uint64_t kind = random_() % 8;
    if (kind < 6) return cluster_.restart_daemon(node, kind < 3 ? SIGTERM : SIGKILL);
    cluster_.daemon(node).signal(SIGSTOP);
    let_time_pass(kShortHeartbeatLimit * (80 + random_() % 80) / 100);
    cluster_.daemon(node).signal(SIGCONT);
  }

  void run_traffic() {
    std::deque<Endpoint> endpoints;
    std::vector<Peer> peers;
    for (const int node : kEndpointNodes) {
      insist_on([&] { endpoints.push_back(attach_to(cluster_, node)); });
      insist_on([&] { peers.push_back(endpoints.back().self()); });
    }
    const auto any = [&] { return random_() % endpoints.size(); };
    std::vector<std::unique_ptr<Activity>> workloads;
    const std::size_t inbox = any();
    Receiver receiver(endpoints.at(inbox), random_());
    for (std::size_t i = 1; i < endpoints.size(); ++i) {
      const std::size_t from = (inbox + i) % endpoints.size();
      auto sender = std::make_unique<Sender>(endpoints.at(from), peers.at(inbox), i, random_());
      receiver.senders.push_back(sender.get());
      workloads.push_back(std::move(sender));
    }
    const Endpoint& owner = endpoints.at(any());
    const Endpoint& user = endpoints.at(any());
    workloads.push_back(std::make_unique<Transfers>(owner, user, random_()));

    {
      const std::jthread receiving([&](const std::stop_token& stop) {
        while (!stop.stop_requested()) receiver.step();
      });
      run(workloads);
    }
    receiver.verify();
    for (const auto& workload : workloads) workload->verify();
  }

  /// Each goes well once before the faults, and once after them.
  void run(const std::vector<std::unique_ptr<Activity>>& workloads) const {
    std::atomic<std::size_t> started = 0;
    std::vector<std::jthread> threads;
    threads.reserve(workloads.size());
    for (const auto& workload : workloads) {
      threads.emplace_back([&, &own = *workload] {
        const auto goes_well = [&] { return own.step() || ::testing::Test::HasFailure(); };
        EXPECT_TRUE(eventually(goes_well));
        if (++started == workloads.size()) shared_[kIsRunning] = 1;
        while (shared_[kFaultsAreOver] == 0 && !::testing::Test::HasFailure()) own.step();
        EXPECT_TRUE(eventually(goes_well));
      });
    }
  }

  Cluster& cluster_;
  Random random_;
  SharedFlags shared_;
};

class RandomDaemonFaults : public ::testing::TestWithParam<std::string> {};

TEST_P(RandomDaemonFaults, LoseRepeatAndWriteLateNothingOfEndpoints) {
  Cluster cluster(
      3, {"--transport=" + GetParam(), "--heartbeat-limit=" + format_duration(kShortHeartbeatLimit)});
  for_each_seed(GetParam() == "ucx" ? 1'000'000 : 0, 3,
                [&](std::uint64_t seed) { EndpointRound(cluster, seed).play(); });
  for (int node = 0; node < cluster.size() && !HasFailure(); ++node)
    EXPECT_TRUE(eventually([&] { return memory_held_by(cluster.daemon(node).id()) == 0; }))
        << "node " << node;
}

INSTANTIATE_TEST_SUITE_P(Over, RandomDaemonFaults, ::testing::Values("libfabric", "ucx"),
                         [](const auto& test) { return test.param; });

}  // namespace
}  // namespace farheap::testing
