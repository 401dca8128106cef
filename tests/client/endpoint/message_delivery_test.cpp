// A message whose send has succeeded is received exactly once and in order, whatever a receive or a peer
// does.
#include <poll.h>

#include <cstring>
#include <list>
#include <random>
#include <thread>

#include "tests/harness/delay.hpp"
#include "tests/harness/endpoints.hpp"
#include "tests/harness/fabric.hpp"
#include "tests/harness/workload.hpp"

namespace farheap::testing {
namespace {

constexpr Match kAnything{0, kAnyPeer, 0};

void await_end_of(const Operation& operation) {
  const Descriptor descriptor(operation.descriptor());
  pollfd watched{descriptor.get(), POLLIN, 0};
  EXPECT_EQ(poll(&watched, 1, 120'000), 1);
}

void expect_message(const Operation& receive, const Bytes& expected) {
  ASSERT_TRUE(receive.wait(kTestTimeout));
  ASSERT_EQ(receive.message().bytes, expected.size());
  expect_bytes(static_cast<Byte*>(receive.message().parts[0].data), expected, "the message");
}

// This transport delays acknowledgements.
TEST(LastMessages, ASendSucceedsAlthoughItsReceiverDetachesAtOnce) {
  const Cluster cluster(2, {"--transport=ucx"}, "farheapd-chaos");
  in_process([&] {
    const Endpoint sender = attach_to(cluster, 0);
    for (int round = 0; round < 100; ++round) {
      const Bytes data = noise(round % 2 == 0 ? 100 : 100'000, round);
      const std::string name = cat("receiver-", round);
      std::optional<Endpoint> receiver = attach_to(cluster, 1, name);
      const Operation send =
          sender.send(sender.connect(name, kTestTimeout), 0, {part(data.data(), data.size())});
      expect_message(receiver->receive(kAnything), data);
      receiver.reset();
      send.wait();
    }
  });
}

class GivenUpReceives : public FabricTest {};
ON_EVERY_FABRIC(GivenUpReceives);

TEST_P(GivenUpReceives, PassTheirMessageOnAndAreWrittenNoMore) {
  constexpr std::size_t kMost = 3 * kMiB;
  with_pair([](const Endpoint& near, const Endpoint& far) {
    const Peer to = near.connect("far");
    const Region exported = far.export_new(kMost, memory());
    const auto plain = allocate_plainly(kMost, memory());
    for (const std::size_t bytes : {100UL, kMost}) {
      for (Byte* buffer : {plain.get(), exported.data<Byte>()}) {
        for (const Duration moment : {Duration(0), Duration(500us), Duration(kTestTimeout)}) {
          SCOPED_TRACE(cat(bytes, " bytes, exported ", buffer != plain.get(), ", after ", moment.count()));
          const Bytes data = noise(bytes, moment.count());
          const Operation send = near.send(to, 1, {part(data.data(), bytes)});
          near.send(to, 2).wait();
          far.receive({2}).wait();  // so the first has arrived
          {
            const Operation receive = far.receive({1}, {part(buffer, bytes)});
            if (moment == kTestTimeout) await_end_of(receive);
            send.wait(moment);
          }
          write_plainly(buffer, Bytes(bytes));
          expect_message(far.receive({1}), data);
          send.wait();
          expect_bytes(buffer, Bytes(bytes), "the buffer that was given up");
        }
      }
    }
    EXPECT_FALSE(far.receive(kAnything).test());
  });
}

TEST(GivenUpReceive, LeavesTheLaterReceivesTheMessagesInOrder) {
  const Cluster cluster(1);
  in_process([&] {
    const Endpoint endpoint = attach_to(cluster, 0);
    std::array<std::uint64_t, 4> words{};
    std::vector<Operation> receives;
    receives.reserve(words.size());
    for (std::uint64_t& word : words) receives.push_back(endpoint.receive({1}, {part(&word, 1)}));
    for (const std::uint64_t word : {1, 2, 3}) endpoint.send(endpoint.self(), 1, {part(&word, 1)}).wait();
    endpoint.send(endpoint.self(), 2).wait();
    endpoint.receive({2}).wait();
    receives[0].cancel();
    expect_error(FARHEAP_CANCELLED, {}, [&] { receives[0].wait(); });
    for (std::size_t i = 1; i < words.size(); ++i) {
      ASSERT_TRUE(receives[i].test());
      EXPECT_EQ(words.at(i), i);
      receives[i].cancel();  // it is too late
      EXPECT_TRUE(receives[i].test());
    }
    EXPECT_FALSE(endpoint.receive(kAnything).test());
  });
}

TEST(GivenUpReceive, KeepsItsMessageWhenTheNextIsPostedIntoTheSameBuffer) {
  const Cluster cluster(1);
  in_process([&] {
    const Endpoint endpoint = attach_to(cluster, 0);
    const std::array data{noise(kMiB, 1), noise(kMiB, 2)};
    Bytes buffer(kMiB);
    Operation receive = endpoint.receive({1}, {part(buffer.data(), kMiB)});
    ASSERT_FALSE(receive.wait(1ms));
    endpoint.send(endpoint.self(), 1, {part(data[0].data(), kMiB)}).wait();
    Operation next = endpoint.receive({1}, {part(buffer.data(), kMiB)});
    endpoint.send(endpoint.self(), 1, {part(data[1].data(), kMiB)}).wait();
    receive = std::move(next);
    receive.wait();
    expect_bytes(buffer.data(), data[0], "the first message");
    ASSERT_FALSE(::testing::Test::HasFailure());
    expect_message(endpoint.receive({1}), data[1]);
  });
}

TEST(GivenUpReceive, AmongManyThatAreUnderWayChangesNeitherTheOrderNorTheData) {
  constexpr std::size_t kMost = 400 * kKiB;
  constexpr std::size_t kBuffers = 8;
  constexpr std::uint64_t kMessages = 300;
  const Cluster cluster(1);
  in_process([&] {
    const Endpoint sender = attach_to(cluster, 0);
    const Endpoint receiver = attach_to(cluster, 0);
    const Region exported = receiver.export_new(kBuffers * kMost, Memory::host);
    Bytes plain(kBuffers * kMost);
    const Bytes data = noise(kMost + kMessages, 1);
    const auto size_of = [&](std::uint64_t number) {
      return number % 3 == 0 ? number : kMost / (1 + number % 7);
    };
    std::vector<Operation> sends;
    for (std::uint64_t number = 0; number < kMessages; ++number)
      sends.push_back(sender.send(receiver.self(), number, {part(&data[number], size_of(number))}));

    std::minstd_rand random(1);
    std::vector<Byte*> unused;
    for (std::size_t i = 0; i < kBuffers; ++i)
      unused.push_back((i % 2 == 0 ? exported.data<Byte>() : plain.data()) + i * kMost);
    std::list<std::pair<Operation, Byte*>> receives;
    for (std::uint64_t next = 0; next < kMessages;) {
      for (; !unused.empty(); unused.pop_back())
        receives.emplace_back(receiver.receive(kAnything, {part(unused.back(), kMost)}), unused.back());
      const bool gives_up = random() % 2 == 0;
      const auto chosen = std::next(receives.begin(), gives_up ? static_cast<int>(random() % kBuffers) : 0);
      Byte* buffer = unused.emplace_back(chosen->second);
      if (!gives_up) {
        ASSERT_TRUE(chosen->first.wait(kTestTimeout));
        ASSERT_EQ(chosen->first.message().tag, next);
        ASSERT_EQ(std::memcmp(buffer, &data[next], size_of(next)), 0) << "message " << next;
        ++next;
      }
      receives.erase(chosen);
      std::memset(buffer, 0, kMost);
    }
    for (const Operation& send : sends) send.wait();
  });
}

/// A process that starts to send `data` to the endpoint "inbox", on node 0, and can be paused at any point.
class PausableSender {
 public:
  PausableSender(const Cluster& cluster, const Bytes& data)
      : process_(checked([&] {
          const Endpoint endpoint = attach_to(cluster, cluster.size() - 1);
          const Peer inbox = endpoint.connect("inbox", kTestTimeout);
          const Operation send = endpoint.send(inbox, 1, {part(data.data(), data.size())});
          endpoint.send(inbox, kIsOffered).wait();
          shared_[0] = fails_with(FARHEAP_PEER_LOST, [&] { send.wait(); }) ? kLost : kSent;
        })) {}

  static void await_offer(const Endpoint& inbox) { inbox.receive({kIsOffered}).wait(); }
  void pause() const { freeze(process_.id()); }
  /// Returns whether the send has then succeeded.
  bool resume() const {
    process_.signal(SIGCONT);
    shared_.await(0);
    return shared_[0] == kSent;
  }

 private:
  static constexpr std::uint64_t kIsOffered = 99;
  enum Outcome { kSent = 1, kLost };

  SharedFlags shared_;
  cli::Process process_;
};

class PausedSender : public ::testing::TestWithParam<bool> {
 protected:
  static Byte* choose(const Region& exported, Bytes& plain) {
    return GetParam() ? exported.data<Byte>() : plain.data();
  }
};

INSTANTIATE_TEST_SUITE_P(Into, PausedSender, ::testing::Bool(),
                         [](const auto& test) { return test.param ? "exported" : "plain"; });

TEST_P(PausedSender, HoldsNeitherACancelledReceiveNorAnotherSendersMessage) {
  const Cluster cluster(2, {"--heartbeat-limit=2s"});
  const Bytes data = noise(kMiB, 1);
  const PausableSender sender(cluster, data);
  in_process([&] {
    const Endpoint inbox = attach_to(cluster, 0, "inbox");
    const Region exported = inbox.export_new(kMiB, Memory::host);
    Bytes plain(kMiB);
    Byte* buffer = choose(exported, plain);
    PausableSender::await_offer(inbox);
    sender.pause();

    const Operation held_up = inbox.receive({1}, {part(buffer, kMiB)});
    const Operation second = inbox.receive({1});
    const Endpoint healthy = attach_to(cluster, 0);
    const std::array words{noise(8, 1), noise(8, 2)};
    for (const Bytes& word : words) healthy.send(inbox.self(), 1, {part(word.data(), 8)}).wait();
    ASSERT_TRUE(held_up.wait(kTestTimeout));
    expect_bytes(buffer, words[0], "the healthy sender's first message");
    expect_message(second, words[1]);

    const Operation cancelled = inbox.receive({1}, {part(buffer, kMiB)});
    cancelled.cancel();
    expect_error(FARHEAP_CANCELLED, {}, [&] { cancelled.wait(kTestTimeout); });
    write_plainly(buffer, Bytes(kMiB));
    EXPECT_TRUE(sender.resume());
    expect_message(inbox.receive({1}), data);
    expect_bytes(buffer, Bytes(kMiB), "the buffer that was given up");
  });
}

TEST_P(PausedSender, InTheMiddleOfAMessageLetsACancelEndTheReceive) {
  constexpr std::size_t kBytes = 64 * kMiB;
  const Cluster cluster(1);
  const Bytes data(kBytes, 1);
  const PausableSender sender(cluster, data);
  in_process([&] {
    const Endpoint inbox = attach_to(cluster, 0, "inbox");
    const Region exported = inbox.export_new(kBytes, Memory::host);
    Bytes plain(kBytes);
    Byte* buffer = choose(exported, plain);
    PausableSender::await_offer(inbox);
    const Operation receive = inbox.receive({1}, {part(buffer, kBytes)});
    while (*static_cast<volatile Byte*>(buffer) == 0) std::this_thread::yield();
    sender.pause();
    receive.cancel();
    expect_error(FARHEAP_CANCELLED, {}, [&] { receive.wait(kTestTimeout); });
    std::memset(buffer, 0, kBytes);
    const bool is_sent = sender.resume();
    EXPECT_TRUE(is_sent || GetParam());
    if (is_sent) expect_message(inbox.receive({1}), data);
    EXPECT_EQ(std::memchr(buffer, 1, kBytes), nullptr);
  });
}

TEST(PausedReceiver, LetsACancelEndASendThatItHasBegunToTake) {
  const Cluster cluster(1);
  const SharedFlags shared;
  cli::Process receiver(checked([&] {
    const Endpoint inbox = attach_to(cluster, 0, "inbox");
    const Peer sender = inbox.receive({2}).message().sender;
    shared[0] = 1;
    shared.await(1);
    const Operation receive = inbox.receive({1});
    inbox.send(sender, 2).wait();  // it follows the grant
    shared[2] = 1;
    EXPECT_EQ(receive.message().bytes, 0);
  }));
  cli::Process sender(checked([&] {
    const Endpoint endpoint = attach_to(cluster, 0);
    const Peer inbox = endpoint.connect("inbox", kTestTimeout);
    const Bytes data(16 * kMiB);
    const Operation send = endpoint.send(inbox, 1, {part(data.data(), data.size())});
    endpoint.send(inbox, 2).wait();
    endpoint.receive({2}).wait();
    send.cancel();
    expect_error(FARHEAP_CANCELLED, {}, [&] { send.wait(kTestTimeout); });
    shared[3] = 1;
    endpoint.send(inbox, 1).wait();
  }));
  shared.await(0);
  freeze(sender.id());
  shared[1] = 1;
  shared.await(2);
  freeze(receiver.id());
  sender.signal(SIGCONT);
  shared.await(3);
  receiver.signal(SIGCONT);
  expect_success(sender);
  expect_success(receiver);
}

/// The receiver has given its daemon up, but that finds the message before it finds out.
TEST(Send, DoesNotSucceedIntoAnInboxThatItsReceiverHasGivenUp) {
  Cluster cluster(1, {"--heartbeat-limit=500ms"});
  const SharedFlags shared;
  enum Word { kIsConnected, kMayStart, kHasStarted, kHasGivenUp, kSent };
  constexpr std::uint64_t kLast = 99;
  cli::Process receiver(checked([&] {
    const Endpoint inbox = attach_to(cluster, 0, "inbox");
    const Peer sender = inbox.receive({0}).message().sender;
    const Operation never = inbox.receive({kLast + 1, sender});
    ++shared[kIsConnected];
    EXPECT_ANY_THROW(never.wait());
    shared[kHasGivenUp] = 1;
    std::uint64_t received = 0;
    while (inbox.receive(kAnything).message().tag != kLast) ++received;
    EXPECT_GE(received, shared[kSent]);
  }));
  cli::Process sender(checked([&] {
    const Endpoint endpoint = attach_to(cluster, 0);
    const Peer inbox = endpoint.connect("inbox", kTestTimeout);
    endpoint.send(inbox, 0).wait();
    ++shared[kIsConnected];
    shared.await(kMayStart);
    const Operation send = endpoint.send(inbox, 1);
    shared[kHasStarted] = 1;
    const auto succeeds = [](const Operation& operation) {
      return farheap_operation_wait(operation.handle(), FARHEAP_FOREVER) == FARHEAP_OK;
    };
    shared[kSent] = succeeds(send) ? 1 : 0;
    EXPECT_TRUE(eventually([&] { return succeeds(endpoint.send(inbox, kLast)); }));
  }));
  shared.await(kIsConnected, 2);
  freeze(cluster.daemon(0).id());
  shared[kMayStart] = 1;
  shared.await(kHasStarted);
  freeze(sender.id());
  shared.await(kHasGivenUp);
  cluster.daemon(0).signal(SIGCONT);
  sender.signal(SIGCONT);
  expect_success(sender);
  expect_success(receiver);
}

TEST(Endpoint, ThatIsSuspendedTogetherWithItsDaemonGoesOn) {
  Cluster cluster(1, {"--heartbeat-limit=1s"});
  const SharedFlags shared;
  cli::Process process(checked([&] {
    const Endpoint endpoint = attach_to(cluster, 0);
    const Operation receive = endpoint.receive({1, endpoint.self()});
    shared[0] = 1;
    shared.await(1);
    endpoint.send(endpoint.self(), 1).wait();
    receive.wait();
  }));
  shared.await(0);
  freeze(cluster.daemon(0).id());
  freeze(process.id());
  let_time_pass(1200ms);
  process.signal(SIGCONT);
  let_time_pass(20ms);
  cluster.daemon(0).signal(SIGCONT);
  shared[1] = 1;
  expect_success(process);
}

}  // namespace
}  // namespace farheap::testing
