// Tagged messages: their data, their matching, cancellation and back-pressure.
#include <random>
#include <thread>

#include "tests/harness/endpoints.hpp"
#include "tests/harness/fabric.hpp"
#include "tests/harness/workload.hpp"

namespace farheap::testing {
namespace {

/// `bytes` from `start`, in one to four parts of which some may be empty.
std::vector<Part> cut_at_random(Byte* start, std::size_t bytes, std::minstd_rand& random) {
  std::vector<Part> parts;
  for (std::size_t cuts = random() % 4; cuts > 0; --cuts) {
    parts.push_back(part(start, random() % (bytes + 1)));
    start += parts.back().bytes;
    bytes -= parts.back().bytes;
  }
  parts.push_back(part(start, bytes));
  return parts;
}

std::string text_of(const Operation& receive) {
  const Message message = receive.message();
  return {static_cast<const char*>(message.parts[0].data), message.bytes};
}

Operation say(const Endpoint& from, Peer to, std::uint64_t tag, std::string_view literal) {
  return from.send(to, tag, {part(literal.data(), literal.size())});
}

class Messages : public FabricTest {};
ON_EVERY_FABRIC(Messages);

TEST_P(Messages, ArriveWholeFromAndIntoAnyMemoryHoweverTheyAreCut) {
  constexpr std::size_t kMost = 3 * kMiB;
  with_pair([](const Endpoint& near, const Endpoint& far) {
    const Peer to = near.connect("far");
    const std::array exports{near.export_new(kMost, memory()), far.export_new(kMost, memory())};
    const std::array plain{allocate_plainly(kMost, memory()), allocate_plainly(kMost, memory())};
    std::minstd_rand random(1);
    for (const std::size_t bytes : {0UL, 5UL, 8192UL, 8193UL, kMost}) {
      for (const int exported : {0, 1, 2, 3}) {
        SCOPED_TRACE(cat(bytes, " bytes, exported ", exported));
        Byte* source = exported % 2 != 0 ? exports[0].data<Byte>() : plain[0].get();
        Byte* destination = exported / 2 != 0 ? exports[1].data<Byte>() : plain[1].get();
        const Bytes data = noise(bytes, random());
        write_plainly(source, data);
        const std::vector<Part> parts = cut_at_random(source, bytes, random);
        std::optional<Operation> send;
        if (random() % 2 == 0) send = near.send(to, bytes, parts);
        const Operation receive = far.receive({bytes}, cut_at_random(destination, kMost, random));
        if (!send) send = near.send(to, bytes, parts);
        const Message message = receive.message();
        expect_bytes(destination, data, "the message");
        EXPECT_EQ(std::tuple(message.sender, message.tag, message.bytes, message.count),
                  std::tuple(near.self(), bytes, bytes, parts.size()));
        EXPECT_EQ(message.parts[0].bytes, parts[0].bytes);
        send->wait();
      }
    }
  });
}

TEST(Message, IsMatchedByTagMaskAndSenderInTheOrderOfSending) {
  const Cluster cluster(2);
  in_process([&] {
    const Endpoint inbox = attach_to(cluster, 0);
    const Endpoint a = attach_to(cluster, 1);
    const Endpoint b = attach_to(cluster, 0);
    say(a, inbox.self(), 0x11, "first").wait();
    say(a, inbox.self(), 0x22, "second").wait();
    say(a, inbox.self(), 0x11, "third").wait();
    say(b, inbox.self(), 0x11, "other").wait();
    say(inbox, inbox.self(), 0x11, "own").wait();
    EXPECT_EQ(text_of(inbox.receive({0x11, b.self()})), "other");
    EXPECT_EQ(text_of(inbox.receive({0x11, inbox.self()})), "own");
    EXPECT_FALSE(inbox.receive({0x20}).test());
    EXPECT_EQ(text_of(inbox.receive({0x20, kAnyPeer, 0xf0})), "second");
    EXPECT_EQ(text_of(inbox.receive({0x11})), "first");
    const Operation last = inbox.receive({0, kAnyPeer, 0});
    EXPECT_EQ(text_of(last), "third");
    say(inbox, last.message().sender, 1, "answer").wait();
    EXPECT_EQ(text_of(a.receive({1})), "answer");
  });
}

TEST(Message, ThatDoesNotFitStaysAndTheLibraryCanProvideMemory) {
  const Cluster cluster(1);
  in_process([&] {
    const Endpoint endpoint = attach_to(cluster, 0);
    for (const std::size_t bytes : {100UL, kMiB}) {
      const Bytes data = noise(bytes, 1);
      const Operation send =
          endpoint.send(endpoint.self(), 7, {part(data.data(), 10), part(&data[10], bytes - 10)});
      Bytes room(99);
      expect_error(FARHEAP_INVALID_ARGUMENT, {cat("has ", bytes, " bytes"), "room for 99", "still there"},
                   [&] { endpoint.receive({7}, {part(room.data(), room.size())}).wait(); });
      const Operation receive = endpoint.receive({7});
      expect_bytes(static_cast<Byte*>(receive.message().parts[1].data), {data.begin() + 10, data.end()},
                   "the second part");
    }
    expect_error(FARHEAP_INVALID_ARGUMENT, {"4096 parts"},
                 [&] { endpoint.send(endpoint.self(), 0, std::vector<Part>(4097)).wait(); });
    expect_error(FARHEAP_INVALID_ARGUMENT, {"0 is none"}, [&] { endpoint.send(kAnyPeer, 0).wait(); });
    expect_error(FARHEAP_PEER_LOST, {"no peer 0x7"}, [&] { endpoint.send(7, 0).wait(); });
    expect_error(FARHEAP_PEER_LOST, {"no peer 0x7"}, [&] { endpoint.receive({0, 7}).wait(); });
    expect_error(FARHEAP_NOT_FOUND, {"'nobody'"}, [&] { endpoint.connect("nobody"); });
  });
}

TEST(Message, GoesBetweenMemoryThatWasExportedWhenItWasPosted) {
  const Cluster cluster(1);
  in_process([&] {
    const Endpoint endpoint = attach_to(cluster, 0);
    const auto from = allocate_shareably(kMiB, Memory::host);
    const auto to = allocate_shareably(kMiB, Memory::host);
    write_plainly(from.get(), noise(kMiB, 1));
    std::optional exports =
        std::array{endpoint.export_own(from.get(), kMiB), endpoint.export_own(to.get(), kMiB)};
    const Operation send = endpoint.send(endpoint.self(), 1, {part(from.get(), kMiB)});
    const Operation receive = endpoint.receive({2}, {part(to.get(), kMiB)});
    exports.reset();
    const Operation relay = endpoint.receive({1});
    endpoint.send(endpoint.self(), 2, {relay.message().parts[0]}).wait();
    receive.wait();
    expect_bytes(to.get(), noise(kMiB, 1), "the message");
  });
}

TEST(Message, WaitsAtItsSenderWhileTooManyAreUnreceived) {
  const Cluster cluster(2);
  in_process([&] {
    const Endpoint sender = attach_to(cluster, 0);
    const Endpoint receiver = attach_to(cluster, 1);
    const Bytes data = noise(8 * kKiB, 1);
    std::vector<Operation> sends;
    for (std::uint64_t tag = 0; tag < 1000; ++tag)
      sends.push_back(sender.send(receiver.self(), tag, {part(data.data(), data.size())}));
    sends[255].wait();
    EXPECT_FALSE(sends[256].wait(100ms));
    sends[500].cancel();
    expect_error(FARHEAP_CANCELLED, {}, [&] { sends[500].wait(); });
    for (std::uint64_t tag = 0; tag < 1000; tag += tag == 499 ? 2 : 1) {
      const Operation receive = receiver.receive({0, kAnyPeer, 0});
      ASSERT_EQ(receive.message().tag, tag);
      expect_bytes(static_cast<Byte*>(receive.message().parts[0].data), data, "the message");
    }
    sends.back().wait();
  });
}

TEST(Message, IsEitherCancelledOrDeliveredAndAReceiveIsNeverLost) {
  const Cluster cluster(2);
  in_process([&] {
    const Endpoint sender = attach_to(cluster, 0);
    const Endpoint receiver = attach_to(cluster, 1);
    const Operation unwanted = receiver.receive({1});
    unwanted.cancel();
    expect_error(FARHEAP_CANCELLED, {}, [&] { unwanted.wait(); });

    const Bytes data = noise(64 * kKiB, 1);
    std::minstd_rand random(1);
    for (int round = 0; round < 300; ++round) {  // more than there is credit for, should one be kept
      std::optional<Operation> receive;
      if (round % 8 == 0) receive = receiver.receive({1});
      const Operation send = sender.send(receiver.self(), 1, {part(data.data(), data.size())});
      if (receive) send.wait(std::chrono::microseconds(random() % 2000));
      send.cancel();
      const bool is_cancelled = fails_with(FARHEAP_CANCELLED, [&] { send.wait(); });
      ASSERT_TRUE(is_cancelled || receive);
      if (!receive) continue;
      if (is_cancelled) say(sender, receiver.self(), 1, "instead").wait();
      ASSERT_EQ(receive->message().bytes, is_cancelled ? 7 : data.size());
    }
  });
}

TEST(Message, OfASenderThatHasDiedIsStillReceivedIfItWasSent) {
  const Cluster cluster(2);
  const SharedFlags shared;
  const cli::Process doomed(checked([&] {
    const Endpoint endpoint = attach_to(cluster, 1, "doomed");
    const Peer inbox = endpoint.connect("inbox", kTestTimeout);
    const Bytes data(kMiB);
    const Operation unsent = endpoint.send(inbox, 2, {part(data.data(), data.size())});
    say(endpoint, inbox, 1, "last words").wait();
    shared[0] = 1;
    pause();
  }));
  in_process([&] {
    const Endpoint inbox = attach_to(cluster, 0, "inbox");
    shared.await(0);
    const Peer sender = inbox.connect("doomed");
    freeze(doomed.id());
    const Operation from_anybody = inbox.receive({2});  // takes the large one, which will never come
    const Operation from_it = inbox.receive({3, sender});
    const Bytes data(kMiB);
    const Operation to_it = inbox.send(sender, 0, {part(data.data(), data.size())});
    doomed.signal(SIGKILL);
    expect_error(FARHEAP_PEER_LOST, {hex(sender), "node-1"}, [&] { from_it.wait(); });
    expect_error(FARHEAP_PEER_LOST, {}, [&] { to_it.wait(); });
    EXPECT_EQ(text_of(inbox.receive({1, sender})), "last words");
    say(attach_to(cluster, 1), inbox.self(), 2, "a successor").wait();
    EXPECT_EQ(text_of(from_anybody), "a successor");
  });
}

TEST(Message, GoesBetweenRanksAndADetachEndsEveryWait) {
  Cluster(2).run(3, [](Job& job) {
    const Endpoint endpoint = attach(job);
    const int rank = job.rank();
    int before = -1;
    const Operation send = endpoint.send(endpoint.peer_of((rank + 1) % 3), 0, {part(&rank, 1)});
    endpoint.receive({0, endpoint.peer_of((rank + 2) % 3)}, {part(&before, 1)}).wait();
    send.wait();
    EXPECT_EQ(before, (rank + 2) % 3);
    expect_error(FARHEAP_INVALID_ARGUMENT, {"no rank 3"}, [&] { endpoint.peer_of(3); });
    job.barrier();

    const Operation never = endpoint.receive({1});
    const std::jthread waiter([&] { expect_error(FARHEAP_CANCELLED, {"detached"}, [&] { never.wait(); }); });
    endpoint.detach();
  });
}

}  // namespace
}  // namespace farheap::testing
