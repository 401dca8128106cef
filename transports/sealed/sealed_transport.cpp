#include "transports/sealed/sealed_transport.hpp"

#include <cstring>
#include <unordered_map>

#include "common/random.hpp"
#include "transports/sealed/cipher.hpp"
#include "transports/sealed/replay_window.hpp"

namespace farheap {
namespace {

static_assert(sizeof(Seal) == kSealBytes);

/// An address is this, the secret, and the address of the plain transport.
constexpr std::string_view kSealedPrefix = "sealed:";
constexpr std::size_t kSecretBytes = 32;

std::string make_secret() {
  const std::array words{random_id(), random_id(), random_id(), random_id()};
  static_assert(sizeof words == kSecretBytes);
  return {reinterpret_cast<const char*>(words.data()), sizeof words};
}

/// All connections of a transport draw their epochs from this, so no key is ever used by two.
struct Epochs {
  std::uint64_t bytes_of_each;
  std::uint64_t sender = random_id();
  std::uint32_t last = 0;
};

class SealedConnection final : public TransportConnection {
 public:
  SealedConnection(std::unique_ptr<TransportConnection> plain, std::string_view secret, Epochs& epochs,
                   BufferPool& pool)
      : plain_(std::move(plain)), secret_(secret), epochs_(epochs), pool_(pool), cipher_(start_epoch()) {}

  bool try_send(Buffer& message) override { return try_send_iov(message, {}); }

  /// A message that is refused is left as it is, and sealed again under a new number.
  bool try_send_iov(Buffer& message, const GatherSegment& segment) override {
    if (used_bytes_ >= epochs_.bytes_of_each) cipher_ = start_epoch();
    Buffer sealed = pool_.take(message.size() + sizeof seal_);
    const std::span<const std::byte> whole(message.data(), message.size());
    cipher_.encrypt(
        sealed.data(),
        {whole.first(segment.at), segment.bytes, whole.subspan(segment.at + segment.bytes.size())}, seal_);
    std::memcpy(sealed.data() + message.size(), &seal_, sizeof seal_);
    ++seal_.number;
    used_bytes_ += sealed.size();  // which includes the seal, so the numbers cannot run out
    if (!plain_->try_send(sealed)) return false;
    message = {};
    return true;
  }

  void try_start(const std::shared_ptr<Rma>& transfer) override { transfer->state = Rma::State::failed; }
  const std::string& failure() const override { return plain_->failure(); }

 private:
  Cipher start_epoch() {
    seal_ = {.sender = epochs_.sender, .epoch = ++epochs_.last};
    used_bytes_ = 0;
    return {secret_, seal_};
  }

  std::unique_ptr<TransportConnection> plain_;
  std::string secret_;
  Epochs& epochs_;
  BufferPool& pool_;
  Seal seal_{};  // for the next message
  std::uint64_t used_bytes_ = 0;
  Cipher cipher_;
};

/// What a receiver knows of one epoch of one sender.
struct ReceivedEpoch {
  std::uint32_t number;
  Cipher cipher;
  ReplayWindow window = {};

  bool try_open(std::span<std::byte> message, const Seal& seal) {
    if (window.has_seen(seal.number) || !cipher.try_decrypt(message, seal)) return false;
    window.add(seal.number);
    return true;
  }
};

class SealedTransport final : public Transport {
 public:
  SealedTransport(std::unique_ptr<Transport> plain, BufferPool& pool, std::atomic<std::uint64_t>& rejected,
                  std::uint64_t bytes_of_epoch)
      : plain_(std::move(plain)),
        pool_(pool),
        rejected_(rejected),
        traits_(plain_->traits()),
        epochs_{bytes_of_epoch} {
    traits_.wire_protocol += " with seal_data";
  }

  const Traits& traits() const override { return traits_; }
  std::string address() const override { return cat(kSealedPrefix, secret_, plain_->address()); }

  std::unique_ptr<TransportConnection> connect(const std::string& address) override {
    const std::string_view plain = without_secret(address);
    if (plain.size() == address.size()) throw Failure(Code::unavailable, "the peer does not seal its data");
    const std::string_view secret = std::string_view(address).substr(kSealedPrefix.size(), kSecretBytes);
    return std::make_unique<SealedConnection>(plain_->connect(std::string(plain)), secret, epochs_, pool_);
  }

  std::unique_ptr<MemoryRegistration> register_memory(const MemoryDesc& /*memory*/) override {
    throw Failure(Code::unavailable, "RMA cannot be sealed");
  }

  bool progress(std::vector<Buffer>& arrivals) override {
    const bool happened = plain_->progress(sealed_);
    for (Buffer& message : sealed_) {
      if (try_open(message)) {
        arrivals.push_back(std::move(message));
      } else {
        rejected_.fetch_add(1, std::memory_order_relaxed);
      }
    }
    sealed_.clear();
    return happened;
  }

  bool prepare_to_sleep(std::vector<int>& descriptors) override {
    return plain_->prepare_to_sleep(descriptors);
  }

 private:
  /// Only an authentic message changes what is remembered, so a stranger cannot use up memory.
  bool try_open(Buffer& message) {
    Seal seal{};
    if (message.size() < sizeof seal) return false;
    message.shrink(message.size() - sizeof seal);
    std::memcpy(&seal, message.data() + message.size(), sizeof seal);
    const std::span bytes(message.data(), message.size());

    if (const auto known = senders_.find(seal.sender); known != senders_.end()) {
      std::vector<ReceivedEpoch>& epochs = known->second;
      const auto epoch = std::ranges::find(epochs, seal.epoch, &ReceivedEpoch::number);
      if (epoch != epochs.end()) return epoch->try_open(bytes, seal);
      if (epochs.size() == 2 && seal.epoch < epochs.front().number) return false;
    }
    ReceivedEpoch next{seal.epoch, Cipher(secret_, seal)};
    if (!next.try_open(bytes, seal)) return false;
    std::vector<ReceivedEpoch>& epochs = senders_[seal.sender];
    epochs.insert(std::ranges::upper_bound(epochs, seal.epoch, {}, &ReceivedEpoch::number), std::move(next));
    if (epochs.size() > 2) epochs.erase(epochs.begin());
    return true;
  }

  std::unique_ptr<Transport> plain_;
  BufferPool& pool_;
  std::atomic<std::uint64_t>& rejected_;
  Traits traits_;
  std::string secret_ = make_secret();
  Epochs epochs_;
  // The last two epochs of each sender, in order. A sender that was forgotten could be replayed, so none is.
  std::unordered_map<std::uint64_t, std::vector<ReceivedEpoch>> senders_;
  std::vector<Buffer> sealed_;
};

}  // namespace

std::unique_ptr<Transport> make_sealed_transport(std::unique_ptr<Transport> plain, BufferPool& pool,
                                                 std::atomic<std::uint64_t>& rejected,
                                                 std::uint64_t bytes_of_epoch) {
  return std::make_unique<SealedTransport>(std::move(plain), pool, rejected, bytes_of_epoch);
}

std::string_view without_secret(std::string_view address) {
  const std::size_t start = kSealedPrefix.size() + kSecretBytes;
  return address.starts_with(kSealedPrefix) && address.size() > start ? address.substr(start) : address;
}

}  // namespace farheap
