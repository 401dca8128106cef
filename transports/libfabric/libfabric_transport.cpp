#include "transports/libfabric/libfabric_transport.hpp"

#include <rdma/fi_cm.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>

#include <array>
#include <cstring>
#include <map>

#include "common/failure.hpp"
#include "common/units.hpp"
#include "transports/libfabric/domain.hpp"
#include "transports/object_pool.hpp"

namespace farheap::libfabric {
namespace {

/// Each posted receive can take the longest message. Messages beyond this number wait in the provider.
constexpr std::size_t kPostedReceives = 8;
/// A message up to this long is copied out, so that it does not hold a long buffer.
constexpr std::size_t kShortMessage = 8 * kKiB;
/// This is far fewer than a provider takes in all, so that a stalled peer leaves room for the others.
constexpr std::size_t kMostPostsToPeer = 256;

/// The state of one connection. Operations share it, since they can end after the connection is closed.
struct Peer {
  std::string name;
  fi_addr_t address = FI_ADDR_NOTAVAIL;
  std::size_t posts = 0;  ///< The operations that have been posted and have not ended.
  /// Whether the last post to this address, by any connection, was refused.
  bool was_refused = false;
  std::string failure;
};

/// Keeps what the provider is reading or writing.
struct Operation {
  fi_context2 context{};       // the provider's own; completions point to it, and so to the whole
  std::shared_ptr<Peer> peer;  // none for a receive
  Buffer message;
  std::shared_ptr<void> segment_owner;
  std::shared_ptr<Rma> transfer;
  std::unique_ptr<Registration> overflow;  // of a buffer from beyond the pool's arena
};

class FabricTransport final : public Transport {
 public:
  FabricTransport(const TransportRequest& request, BufferPool& pool)
      : pool_(pool), domain_(std::make_shared<Domain>(find_provider(request, pool.max_bytes()))) {
    if (domain_->needs(FI_MR_LOCAL)) arena_ = register_locally(pool.arena());
  }

  /// Registrations keep the rest of the domain open, and the endpoint too if they are bound to it.
  ~FabricTransport() override {
    if (!domain_->needs(FI_MR_ENDPOINT)) domain_->endpoint.reset();
  }

  const Traits& traits() const override { return domain_->provider.traits; }

  std::string address() const override {
    std::string name(FI_NAME_MAX, '\0');
    std::size_t bytes = name.size();
    check(fi_getname(&domain_->endpoint->fid, name.data(), &bytes), "name its endpoint");
    name.resize(bytes);
    return name;
  }

  std::unique_ptr<TransportConnection> connect(const std::string& address) override;

  std::unique_ptr<MemoryRegistration> register_memory(const MemoryDesc& memory) override {
    return std::make_unique<Registration>(domain_, memory, true);
  }

  bool progress(std::vector<Buffer>& arrivals) override {
    while (posted_ < kPostedReceives && post_receive()) ++posted_;
    std::array<fi_cq_msg_entry, 16> entries;
    const ssize_t count = fi_cq_read(domain_->completions.get(), entries.data(), entries.size());
    if (count == -FI_EAVAIL) take_error();
    for (ssize_t i = 0; i < count; ++i) {
      Operation& operation = *static_cast<Operation*>(entries[i].op_context);
      if (!operation.peer) arrivals.push_back(take_message(operation.message, entries[i].len));
      end(operation, 0);
    }
    return count > 0 || count == -FI_EAVAIL;
  }

  bool prepare_to_sleep(std::vector<int>& descriptors) override {
    // Errors in the event queue are dropped, because they also show as a link that falls silent.
    if (fi_eq_err_entry dropped{}; domain_->events) fi_eq_readerr(domain_->events.get(), &dropped, 0);
    fid* queue = &domain_->completions->fid;
    if (domain_->wakeup < 0 || posted_ < kPostedReceives || fi_trywait(domain_->fabric.get(), &queue, 1) != 0)
      return false;
    descriptors.push_back(domain_->wakeup);
    return true;
  }

  /// Only TCP gathers, because other providers would need the segment's memory to be registered.
  bool supports_iov() const {
    return domain_->provider.medium == Medium::tcp && !arena_ &&
           domain_->provider.info->tx_attr->iov_limit >= 3;
  }

  bool try_send(const std::shared_ptr<Peer>& peer, Buffer& message, const GatherSegment& segment = {}) {
    if (peer->posts == kMostPostsToPeer) return false;
    Operation& operation = operations_.take();
    operation = {.peer = peer, .message = std::move(message), .segment_owner = segment.owner};
    const Buffer& sent = operation.message;
    const bool is_taken = attempt(operation, [&] {
      fid_ep* endpoint = domain_->endpoint.get();
      if (segment.bytes.empty()) {
        return fi_send(endpoint, sent.data(), sent.size(), describe_buffer(sent, operation), peer->address,
                       &operation);
      }
      const std::size_t end = segment.at + segment.bytes.size();
      const std::array<iovec, 3> parts{{{sent.data(), segment.at},
                                        {const_cast<std::byte*>(segment.bytes.data()), segment.bytes.size()},
                                        {sent.data() + end, sent.size() - end}}};
      return fi_sendv(endpoint, parts.data(), nullptr, end < sent.size() ? 3 : 2, peer->address, &operation);
    });
    if (is_taken) return true;
    message = std::move(operation.message);
    operations_.give_back(operation);
    return false;
  }

  void try_start(const std::shared_ptr<Peer>& peer, const std::shared_ptr<Rma>& transfer) {
    if (peer->posts == kMostPostsToPeer) return;
    Operation& operation = operations_.take();
    operation = {.peer = peer, .transfer = transfer};
    transfer->state = Rma::State::in_flight;
    const bool is_taken = attempt(operation, [&] {
      const iovec local{transfer->local.data(), transfer->local.size()};
      fi_rma_iov remote{.addr = transfer->remote, .len = local.iov_len};
      transfer->key.copy(reinterpret_cast<char*>(&remote.key), sizeof remote.key);
      void* descriptor = transfer->registration != nullptr
                             ? static_cast<const Registration*>(transfer->registration)->descriptor()
                             : describe_buffer(transfer->staging, operation);
      const fi_msg_rma message{&local, &descriptor, 1, peer->address, &remote, 1, &operation, 0};
      return transfer->reads
                 ? fi_readmsg(domain_->endpoint.get(), &message, FI_COMPLETION)
                 : fi_writemsg(domain_->endpoint.get(), &message, FI_COMPLETION | FI_DELIVERY_COMPLETE);
    });
    if (is_taken) return;
    transfer->state = Rma::State::waiting;
    operations_.give_back(operation);
  }

  std::shared_ptr<Peer> insert(std::string name) {
    name.resize(FI_NAME_MAX);  // the provider decides how much it reads
    auto peer = std::make_shared<Peer>(Peer{name});
    if (const auto kept = kept_addresses_.extract(name)) {
      peer->address = kept.mapped();
      peer->was_refused = true;
    } else if (fi_av_insert(domain_->addresses.get(), name.data(), 1, &peer->address, 0, nullptr) != 1) {
      throw Failure(Code::unavailable, "libfabric cannot use the peer's address");
    }
    return peer;
  }

  /// Removing an address closes its connection. In two cases the address is kept instead. The rxm provider
  /// crashes if it has tried to connect and has no connection, and a refused post is the only sign of that.
  /// EFA would number the peer's messages from 0 again without telling the peer.
  void remove(Peer& peer) {
    if (peer.was_refused || domain_->provider.medium == Medium::efa) {
      kept_addresses_[peer.name] = peer.address;
    } else {
      fi_av_remove(domain_->addresses.get(), &peer.address, 1, 0);
    }
  }

 private:
  std::unique_ptr<Registration> register_locally(std::span<std::byte> bytes) const {
    return std::make_unique<Registration>(domain_, MemoryDesc{bytes}, false);
  }

  void* describe_buffer(const Buffer& buffer, Operation& operation) const {
    if (!arena_) return nullptr;
    if (pool_.is_in_arena(buffer)) return arena_->descriptor();
    operation.overflow = register_locally({buffer.data(), buffer.size()});
    return operation.overflow->descriptor();
  }

  /// Returns false if the provider has no room now. An operation that it rejects outright is ended.
  template <class Post>
  bool attempt(Operation& operation, Post post) {
    ssize_t result = 0;
    try {
      result = post();
    } catch (const Failure&) {
      result = -FI_EAGAIN;  // no more can be registered until buffers come back
    }
    if (Peer* peer = operation.peer.get()) {
      peer->was_refused = result != 0;
      if (result != -FI_EAGAIN) ++peer->posts;
    }
    if (result != -FI_EAGAIN && result != 0) end(operation, result);
    return result != -FI_EAGAIN;
  }

  bool post_receive() {
    Operation& operation = operations_.take();
    operation.message = pool_.take(pool_.max_bytes());
    const Buffer& buffer = operation.message;
    const bool is_taken = attempt(operation, [&] {
      const ssize_t result = fi_recv(domain_->endpoint.get(), buffer.data(), buffer.size(),
                                     describe_buffer(buffer, operation), FI_ADDR_UNSPEC, &operation);
      return result == 0 ? 0 : -FI_EAGAIN;
    });
    if (!is_taken) operations_.give_back(operation);
    return is_taken;
  }

  Buffer take_message(Buffer& received, std::size_t bytes) {
    received.shrink(bytes);
    if (bytes > kShortMessage) return std::move(received);
    Buffer copy = pool_.take(bytes);
    std::memcpy(copy.data(), received.data(), bytes);
    return copy;
  }

  void take_error() {
    struct {
      fi_cq_err_entry known{};
      std::array<std::uint64_t, 4> newer{};  // the library may be newer than its headers
    } entry;
    if (fi_cq_readerr(domain_->completions.get(), &entry.known, 0) == 1 && entry.known.op_context != nullptr)
      end(*static_cast<Operation*>(entry.known.op_context),
          entry.known.err != 0 ? entry.known.err : FI_EOTHER);
  }

  void end(Operation& operation, long error) {
    if (operation.peer) {
      --operation.peer->posts;
    } else {
      --posted_;
    }
    if (error != 0 && operation.peer && operation.peer->failure.empty())
      operation.peer->failure = describe(error);
    if (operation.transfer) operation.transfer->state = error == 0 ? Rma::State::done : Rma::State::failed;
    operations_.give_back(operation);
  }

  BufferPool& pool_;
  ObjectPool<Operation> operations_;  // the provider may point to them until its endpoint is closed
  std::shared_ptr<Domain> domain_;
  std::unique_ptr<Registration> arena_;
  std::size_t posted_ = 0;
  std::map<std::string, fi_addr_t> kept_addresses_;
};

class FabricConnection final : public TransportConnection {
 public:
  FabricConnection(FabricTransport& transport, const std::string& address)
      : transport_(transport), peer_(transport.insert(address)) {}
  FabricConnection(const FabricConnection&) = delete;
  FabricConnection& operator=(const FabricConnection&) = delete;
  ~FabricConnection() override { transport_.remove(*peer_); }

  bool try_send(Buffer& message) override {
    if (peer_->failure.empty()) return transport_.try_send(peer_, message);
    message = {};
    return true;
  }

  bool try_send_iov(Buffer& message, const GatherSegment& segment) override {
    return peer_->failure.empty() && transport_.supports_iov() &&
           transport_.try_send(peer_, message, segment);
  }

  void try_start(const std::shared_ptr<Rma>& transfer) override {
    if (peer_->failure.empty()) transport_.try_start(peer_, transfer);
  }

  const std::string& failure() const override { return peer_->failure; }

 private:
  FabricTransport& transport_;
  std::shared_ptr<Peer> peer_;
};

std::unique_ptr<TransportConnection> FabricTransport::connect(const std::string& address) {
  return std::make_unique<FabricConnection>(*this, address);
}

}  // namespace
}  // namespace farheap::libfabric

std::unique_ptr<farheap::Transport> farheap::open_libfabric_transport(const TransportRequest& request,
                                                                      BufferPool& pool) {
  return std::make_unique<libfabric::FabricTransport>(request, pool);
}
