// Sealed transports, over a plain one whose messages the test can read, change, reorder and repeat.
#include "transports/sealed/sealed_transport.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>
#include <set>

#include "common/failure.hpp"
#include "tests/harness/seeds.hpp"
#include "transports/sealed/replay_window.hpp"

namespace farheap::testing {
namespace {

using Texts = std::vector<std::string>;

Buffer buffer_of(BufferPool& pool, std::string_view text) {
  Buffer buffer = pool.take(text.size());
  text.copy(reinterpret_cast<char*>(buffer.data()), text.size());
  return buffer;
}

std::string text_of(const Buffer& buffer) {
  return {reinterpret_cast<const char*>(buffer.data()), buffer.size()};
}

struct TappedWire {
  Texts sent;
  Texts arriving;
  bool is_full = false;
};

class TappedTransport final : public Transport {
 public:
  TappedTransport(TappedWire& wire, BufferPool& pool) : wire_(wire), pool_(pool) {}

  const Traits& traits() const override { return traits_; }
  std::string address() const override { return "port"; }
  std::unique_ptr<TransportConnection> connect(const std::string& address) override {
    EXPECT_EQ(address, "port");
    return std::make_unique<Connection>(wire_);
  }
  std::unique_ptr<MemoryRegistration> register_memory(const MemoryDesc& /*memory*/) override {
    return nullptr;
  }
  bool prepare_to_sleep(std::vector<int>& /*descriptors*/) override { return false; }
  bool progress(std::vector<Buffer>& arrivals) override {
    for (const std::string& text : std::exchange(wire_.arriving, {}))
      arrivals.push_back(buffer_of(pool_, text));
    return !arrivals.empty();
  }

 private:
  class Connection final : public TransportConnection {
   public:
    explicit Connection(TappedWire& wire) : wire_(wire) {}
    bool try_send(Buffer& message) override {
      if (!wire_.is_full) wire_.sent.push_back(text_of(std::exchange(message, {})));
      return !wire_.is_full;
    }
    void try_start(const std::shared_ptr<Rma>& /*transfer*/) override {
      ADD_FAILURE() << "RMA is not sealed";
    }
    const std::string& failure() const override { return failure_; }

   private:
    TappedWire& wire_;
    std::string failure_;
  };

  TappedWire& wire_;
  BufferPool& pool_;
  Traits traits_;
};

class Sealing : public ::testing::Test {
 protected:
  std::unique_ptr<Transport> make(std::uint64_t bytes_of_epoch = kBytesOfEpoch) {
    return make_sealed_transport(std::make_unique<TappedTransport>(wire_, pool_), pool_, rejected_,
                                 bytes_of_epoch);
  }

  /// Returns what goes over the wire.
  std::string seal(TransportConnection& connection, std::string_view text) {
    Buffer message = buffer_of(pool_, text);
    EXPECT_TRUE(connection.try_send(message));
    EXPECT_FALSE(message);
    return wire_.sent.back();
  }

  /// Returns what the transport makes of these arrivals.
  Texts open(Transport& transport, Texts arriving) {
    wire_.arriving = std::move(arriving);
    std::vector<Buffer> arrivals;
    transport.progress(arrivals);
    Texts texts;
    for (const Buffer& arrival : arrivals) texts.push_back(text_of(arrival));
    return texts;
  }

  BufferPool pool_{64 * kKiB};
  TappedWire wire_;
  std::atomic<std::uint64_t> rejected_ = 0;
  std::unique_ptr<Transport> sender_ = make();
  std::unique_ptr<Transport> receiver_ = make();
  std::unique_ptr<TransportConnection> connection_ = sender_->connect(receiver_->address());
};

TEST_F(Sealing, TheSameTextNeverLooksTheSameTwice) {
  const std::string text(1000, 'x');
  const auto other_sender = make();
  std::set<std::string> starts{text.substr(0, 16)};
  for (int connection = 0; connection < 4; ++connection) {
    connection_ = (connection < 2 ? sender_ : other_sender)->connect(receiver_->address());
    for (int message = 0; message < 2; ++message) {
      const std::string sealed = seal(*connection_, text);
      EXPECT_EQ(sealed.size(), text.size() + kSealBytes);
      EXPECT_TRUE(starts.insert(sealed.substr(0, 16)).second);
      EXPECT_EQ(open(*receiver_, {sealed}), Texts{text});
    }
  }
  EXPECT_EQ(rejected_, 0);
}

TEST_F(Sealing, AChangeToAnyBitOrToTheLengthDropsTheMessageAndNoOther) {
  const std::string sealed = seal(*connection_, "forty-two bytes of a rank's precious data.");
  Texts damaged{sealed + '\0'};
  for (std::size_t bit = 0; bit < 8 * sealed.size(); ++bit) {
    char& byte = damaged.emplace_back(sealed)[bit / 8];
    byte = static_cast<char>(byte ^ (1 << bit % 8));
  }
  for (std::size_t cut = 1; cut < sealed.size(); ++cut)
    damaged.insert(damaged.end(), {sealed.substr(cut), sealed.substr(0, cut)});
  EXPECT_EQ(open(*receiver_, damaged), Texts());
  EXPECT_EQ(rejected_, damaged.size());
  EXPECT_EQ(open(*receiver_, {sealed}).size(), 1);
}

TEST_F(Sealing, OnlyItsReceiverOpensAMessage) {
  const std::string sealed = seal(*connection_, "text");
  EXPECT_EQ(open(*sender_, {sealed}), Texts());
  EXPECT_EQ(open(*make(), {sealed}), Texts()) << "as after a restart on the same port";
  EXPECT_EQ(without_secret(receiver_->address()), "port");
  EXPECT_THROW(sender_->connect("port"), Failure);
}

TEST_F(Sealing, ARefusedMessageStaysAsItWasAndASegmentTakesItsPlace) {
  Buffer message = buffer_of(pool_, "one ....... three");
  const std::string_view middle = "and two";
  const GatherSegment segment{4, std::as_bytes(std::span(middle))};
  wire_.is_full = true;
  EXPECT_FALSE(connection_->try_send_iov(message, segment));
  EXPECT_EQ(text_of(message), "one ....... three");
  wire_.is_full = false;
  EXPECT_TRUE(connection_->try_send_iov(message, segment));
  EXPECT_EQ(open(*receiver_, wire_.sent), Texts{"one and two three"});
}

TEST_F(Sealing, ReorderedMessagesArriveOnceAcrossEpochsAndReplaysNever) {
  for_each_seed(1, 5, [&](std::uint64_t seed) {
    std::mt19937_64 random(seed);
    const auto sender = make(20 * (kSealBytes + 4));
    const auto connection = sender->connect(receiver_->address());
    Texts history;
    for (int round = 0; round < 40; ++round) {
      Texts texts;
      Texts arriving;
      for (std::size_t left = 1 + random() % 15; left > 0; --left) {
        history.push_back(seal(*connection, texts.emplace_back(cat(1000 + history.size()))));
        arriving.insert(arriving.end(), 1 + random() % 2, history.back());
      }
      std::ranges::shuffle(arriving, random);
      Texts opened = open(*receiver_, arriving);
      std::ranges::sort(opened);
      ASSERT_EQ(opened, texts);
      ASSERT_EQ(open(*receiver_, history), Texts());
    }
  });
}

TEST(ReplayWindows, AgreeWithASetOfNumbers) {
  for_each_seed(1, 10, [](std::uint64_t seed) {
    std::mt19937_64 random(seed);
    ReplayWindow window;
    std::set<std::uint64_t> seen;
    std::uint64_t highest = 0;
    for (int step = 0; step < 20000; ++step) {
      const std::uint64_t distance = random() % (std::uint64_t{1} << random() % 15);
      const std::uint64_t number =
          random() % 8 == 0 ? highest + distance : highest - std::min(distance, highest);
      const bool is_old = number + ReplayWindow::kSize <= highest;
      ASSERT_EQ(window.has_seen(number), is_old || seen.contains(number));
      if (window.has_seen(number)) continue;
      window.add(number);
      seen.insert(number);
      highest = std::max(highest, number);
    }
  });
}

}  // namespace
}  // namespace farheap::testing
