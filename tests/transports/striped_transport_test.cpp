// Striped transports over real ones: which of those carries what, and how a failure and a wake-up come
// through.
#include "transports/striped/striped_transport.hpp"

#include <atomic>

#include "tests/harness/bytes.hpp"
#include "tests/harness/traffic.hpp"
#include "transports/factory/open_transport.hpp"

namespace farheap::testing {
namespace {

constexpr std::size_t kLongMessage = 100 * kKiB;

/// Counts what arrives.
class Counted final : public Transport {
 public:
  Counted(std::unique_ptr<Transport> real, std::atomic<std::size_t>& count)
      : real_(std::move(real)), count_(count) {}

  const Traits& traits() const override { return real_->traits(); }
  std::string address() const override { return real_->address(); }
  std::unique_ptr<TransportConnection> connect(const std::string& address) override {
    return real_->connect(address);
  }
  std::unique_ptr<MemoryRegistration> register_memory(const MemoryDesc& memory) override {
    return real_->register_memory(memory);
  }
  bool prepare_to_sleep(std::vector<int>& descriptors) override {
    return real_->prepare_to_sleep(descriptors);
  }
  bool progress(std::vector<Buffer>& arrivals) override {
    const std::size_t before = arrivals.size();
    const bool happened = real_->progress(arrivals);
    count_ += arrivals.size() - before;
    return happened;
  }

 private:
  std::unique_ptr<Transport> real_;
  std::atomic<std::size_t>& count_;
};

struct End {
  End(Library library, std::size_t io_threads, Duration spin = {}) : counts(1 + io_threads) {
    const TransportRequest request{
        .library = library, .medium = Medium::tcp, .nic = "lo", .host = "127.0.0.1"};
    const auto open = [&](std::size_t part) {
      return std::make_unique<Counted>(open_transport(request, pool), counts[part]);
    };
    std::vector<std::unique_ptr<Transport>> others(io_threads);
    for (std::size_t i = 0; i < io_threads; ++i) others[i] = open(1 + i);
    transport = make_striped_transport(open(0), std::move(others), spin);
  }

  Buffer message(std::size_t bytes, std::uint64_t seed) {
    Buffer buffer = pool.take(bytes);
    std::ranges::copy(noise(bytes, seed), reinterpret_cast<Byte*>(buffer.data()));
    return buffer;
  }

  BufferPool pool{2 * kLongMessage, 4};
  std::vector<std::atomic<std::size_t>> counts;  // the primary's, and then each I/O thread's
  std::unique_ptr<Transport> transport;
  std::vector<Buffer> arrivals;
};

/// Sends one message, and returns once it has come whole.
void pass(End& from, TransportConnection& connection, End& to, std::size_t bytes, std::uint64_t seed) {
  Buffer message = from.message(bytes, seed);
  ASSERT_TRUE(eventually([&] {
    if (message) connection.try_send(message);
    from.transport->progress(from.arrivals);
    to.transport->progress(to.arrivals);
    return !to.arrivals.empty();
  }));
  ASSERT_EQ(to.arrivals.size(), 1);
  ASSERT_EQ(to.arrivals[0].size(), bytes);
  expect_bytes(reinterpret_cast<Byte*>(to.arrivals[0].data()), noise(bytes, seed), "the message");
  to.arrivals.clear();
}

class StripedTransports : public ::testing::TestWithParam<std::string> {
 protected:
  /// In a process of its own, since the libraries change the environment and start threads.
  static void run(const std::function<void(Library)>& body) {
    cli::Process process(checked([&] { body(GetParam() == "ucx" ? Library::ucx : Library::libfabric); }));
    expect_success(process);
  }
};

TEST_P(StripedTransports, LongMessagesTakeTheIoThreadsThatBothHaveInTurn) {
  run([](Library library) {
    End sender(library, 2);
    for (const std::vector<std::size_t>& expected : {std::vector<std::size_t>{12}, {6, 6}, {6, 3, 3, 0}}) {
      End receiver(library, expected.size() - 1);
      const auto connection = sender.transport->connect(receiver.transport->address());
      for (std::uint64_t seed = 0; seed < 12; ++seed)
        pass(sender, *connection, receiver, seed < 6 ? 300 : kLongMessage, seed);
      EXPECT_EQ(std::vector<std::size_t>(receiver.counts.begin(), receiver.counts.end()), expected);
    }
  });
}

TEST_P(StripedTransports, SparseLongMessagesAllTakeTheFirstIoThread) {
  run([](Library library) {
    constexpr Duration kSpin = std::chrono::milliseconds(1);
    End sender(library, 2, kSpin);
    End receiver(library, 2);
    const auto connection = sender.transport->connect(receiver.transport->address());
    for (std::uint64_t seed = 0; seed < 4; ++seed) {
      pass(sender, *connection, receiver, kLongMessage, seed);
      std::this_thread::sleep_for(kSpin);
    }
    EXPECT_EQ(std::vector<std::size_t>(receiver.counts.begin(), receiver.counts.end()),
              (std::vector<std::size_t>{0, 4, 0}));
  });
}

TEST_P(StripedTransports, AnIoThreadSendsAGatherSegmentAndWakesTheReceiver) {
  run([](Library library) {
    End sender(library, 1);
    End receiver(library, 1);
    const auto source = std::make_shared<Bytes>(noise(kLongMessage, 1));
    Buffer message = sender.pool.take(kLongMessage);
    const auto connection = sender.transport->connect(receiver.transport->address());
    ASSERT_TRUE(connection->try_send_iov(message, {0, std::as_bytes(std::span(*source)), source}));
    sender.transport->progress(sender.arrivals);

    for (const auto start = Clock::now(); receiver.arrivals.empty();) {
      std::vector<int> descriptors;
      if (receiver.transport->prepare_to_sleep(descriptors)) sleep_on(descriptors, kTestTimeout);
      ASSERT_LT(Clock::now() - start, kTestTimeout);
      receiver.transport->progress(receiver.arrivals);
    }
    ASSERT_EQ(receiver.arrivals.size(), 1);
    expect_bytes(reinterpret_cast<Byte*>(receiver.arrivals[0].data()), *source, "the message");
    EXPECT_TRUE(eventually([&] { return source.use_count() == 1; }));
  });
}

TEST_P(StripedTransports, AnAddressThatIsCutShortIsRefused) {
  run([](Library library) {
    const End end(library, 0);
    const std::string whole = end.transport->address();
    for (std::size_t bytes = 0; bytes < whole.size(); ++bytes)
      EXPECT_THROW(end.transport->connect(whole.substr(0, bytes)), Failure) << bytes;
    EXPECT_THROW(end.transport->connect("99999999999999999999:x"), Failure);
  });
}

INSTANTIATE_TEST_SUITE_P(Over, StripedTransports, ::testing::Values("ucx", "libfabric"), own_name);

// libfabric would connect again and again.
TEST(StripedTransport, FailsWhenAnIoThreadAloneCannotReachItsPeer) {
  cli::Process process(checked([] {
    End sender(Library::ucx, 1);
    End receiver(Library::ucx, 0);
    const std::string gone = End(Library::ucx, 0).transport->address();
    const auto connection = sender.transport->connect(receiver.transport->address() + gone);
    pass(sender, *connection, receiver, 300, 0);
    EXPECT_EQ(connection->failure(), "");
    Buffer message = sender.message(kLongMessage, 1);
    connection->try_send(message);
    EXPECT_TRUE(eventually([&] { return !connection->failure().empty(); }));
  }));
  expect_success(process);
}

TEST(StripedTransport, AddressesShareAConnectionIfAnyTransportOfOursWouldMeetOnePeerTwice) {
  EXPECT_TRUE(share_a_connection("1:a1:b", "1:a1:c"));
  EXPECT_TRUE(share_a_connection("1:a1:b", "2:cd1:b1:e"));
  EXPECT_FALSE(share_a_connection("1:a1:b", "1:b1:a"));
  EXPECT_FALSE(share_a_connection("1:a", "1:b1:a"));
}

TEST(TcpThreads, DaemonsWithDifferentNumbersTalkAndSayWhatTheyHave) {
  const Cluster cluster(3, {}, "farheapd", [](int node, cli::Launch& launch) {
    launch.command.push_back(cat("--tcp-threads=", std::array{3, 2, 0}.at(node)));
  });
  cluster.run(3, go_round_once);
  EXPECT_EQ(status_of(cluster)["tcp_threads"], 3);
}

}  // namespace
}  // namespace farheap::testing
