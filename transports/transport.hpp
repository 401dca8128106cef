// What the proxy needs of a NIC: reliable messages between daemons, RMA where there is any, and a way to
// sleep.
//
// It asks for no more than the weakest provider gives. Messages and transfers may complete in any order, a
// call may be refused for now, a dead peer or a message lost with its connection may go unreported, and there
// may be nothing to sleep on. A transport and its endpoints belong to one thread, and no call but
// `register_memory` blocks.
#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "common/medium.hpp"
#include "common/units.hpp"
#include "transports/buffer_pool.hpp"

namespace farheap {

struct MemoryDesc {
  std::span<std::byte> bytes;
  std::optional<int> gpu;  ///< its ordinal, whose context is current
  int dma_buf = -1;        ///< of exactly those bytes, if the driver has made one
};

/// Memory that peers can read and write through one NIC if they are told its key. It may outlive its
/// transport, and any thread may destroy it.
class MemoryRegistration {
 public:
  virtual ~MemoryRegistration() = default;

  virtual std::string_view key() const = 0;
  /// What a peer calls the byte at `data`.
  virtual std::uint64_t address_of(const std::byte* data) const = 0;
  /// How the NIC reaches it, such as "dma-buf".
  virtual std::string_view method() const = 0;
};

/// One RMA operation. The transport shares it for as long as the NIC may touch the local side.
struct Rma {
  enum class State { waiting, in_flight, done, failed };

  bool reads;
  std::span<std::byte> local;
  const MemoryRegistration* registration;  ///< around `local`, or null if that is `staging`
  std::shared_ptr<void> owner;             ///< of the window
  Buffer staging;
  std::uint64_t remote;
  std::string key;
  State state;  ///< a write is `done` once it has reached the peer's memory
};

/// Bytes that belong in a message, but have not been copied into the room that it has for them.
struct GatherSegment {
  std::size_t at = 0;
  std::span<const std::byte> bytes;
  std::shared_ptr<void> owner;  ///< of those

  void copy_into(const Buffer& message) const { std::ranges::copy(bytes, message.data() + at); }
};

/// The sending side of a connection. It must not outlive its transport.
class TransportConnection {
 public:
  virtual ~TransportConnection() = default;

  /// Takes `message`, or leaves it and returns false if there is no room now.
  virtual bool try_send(Buffer& message) = 0;
  /// Likewise, but false also if the transport cannot gather. It keeps the splice's owner while it reads.
  virtual bool try_send_iov(Buffer& /*message*/, const GatherSegment& /*segment*/) { return false; }
  /// Leaves `transfer` waiting if there is no room now. One that fails breaks the connection.
  virtual void try_start(const std::shared_ptr<Rma>& transfer) = 0;
  /// Empty until the connection breaks. From then on messages are dropped.
  virtual const std::string& failure() const = 0;

  /// How many further connections it has, which long messages take by themselves.
  virtual std::size_t io_threads() const { return 0; }
  /// For a message that must take a certain one.
  virtual void send_on_io_thread(std::size_t /*io_thread*/, Buffer /*message*/) {}
};

struct Traits {
  std::string name;           ///< such as "libfabric 1.17 (tcp;ofi_rxm)"
  std::string library;        ///< the file that was loaded
  std::string wire_protocol;  ///< two transports can talk if theirs are equal
  std::string no_gpudirect;   ///< why `register_memory` cannot take GPU memory, if it cannot
  std::string no_reads;       ///< why RMA must only write, if it must
};

class Transport {
 public:
  virtual ~Transport() = default;

  virtual const Traits& traits() const = 0;
  /// Opaque bytes that another daemon passes to `connect`.
  virtual std::string address() const = 0;
  /// One endpoint at a time may lead to an address.
  virtual std::unique_ptr<TransportConnection> connect(const std::string& address) = 0;
  /// Needs `rma`. It is slow, so any thread may call it. Throws if the NIC cannot reach the memory.
  virtual std::unique_ptr<MemoryRegistration> register_memory(const MemoryDesc& memory) = 0;

  /// Moves work along and appends the messages that have arrived. Returns whether anything happened.
  virtual bool progress(std::vector<Buffer>& arrivals) = 0;
  /// Appends descriptors of which one becomes readable when `progress` has work, or returns false if it must
  /// be polled for now.
  virtual bool prepare_to_sleep(std::vector<int>& descriptors) = 0;
};

/// Until one is readable, or for `most`. Returns whether the first is.
bool sleep_on(std::span<const int> descriptors, Duration most);

enum class Library { ucx, libfabric };

struct TransportRequest {
  Library library;
  std::string library_path;  ///< a file or a prefix; empty for the system's
  Medium medium;
  std::string nic;
  unsigned nic_port;             ///< of an RDMA device
  std::string host;              ///< the NIC's IP address, for TCP
  std::uint16_t first_port = 0;  ///< of TCP; 0 for any
  std::uint16_t last_port = 0;
  bool rma = false;
};

using TransportFactory = std::function<std::unique_ptr<Transport>(const TransportRequest&, BufferPool&)>;

}  // namespace farheap
