// What the proxy needs of a NIC: reliable messages between daemons, RMA where there is any, and a way to
// sleep.
//
// The interface promises no more than the weakest provider gives. Messages and RMA may complete in any order.
// A call may be refused and must then be repeated. A dead peer, or a message that is lost with its
// connection, may go unreported. There may be no descriptor to sleep on. A transport and its connections
// belong to one thread, and only `register_memory` blocks.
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

/// Memory that is to be registered with a NIC.
struct MemoryDesc {
  std::span<std::byte> bytes;
  /// The ordinal of the GPU that has the memory. Its context must be current.
  std::optional<int> gpu;
  int dma_buf = -1;  ///< A dma-buf of exactly those bytes, if the driver has made one.
};

/// Memory that peers can read and write through one NIC if they know its key. A registration may outlive its
/// transport, and any thread may destroy it.
class MemoryRegistration {
 public:
  virtual ~MemoryRegistration() = default;

  /// The opaque bytes that a peer puts in `Rma::key`.
  virtual std::string_view key() const = 0;
  /// The address that a peer puts in `Rma::remote` to reach the byte at `data`.
  virtual std::uint64_t address_of(const std::byte* data) const = 0;
  /// How the NIC reaches the memory, such as "dma-buf".
  virtual std::string_view method() const = 0;
};

/// One RMA operation. The transport shares it for as long as the NIC may touch the local side.
struct Rma {
  enum class State { waiting, in_flight, done, failed };

  bool reads;  ///< True if data moves from the peer to `local`.
  std::span<std::byte> local;
  /// It covers `local`. It is null if `local` is in `staging`.
  const MemoryRegistration* registration;
  std::shared_ptr<void> owner;  ///< It keeps the registration and its memory alive.
  Buffer staging;
  std::uint64_t remote;
  std::string key;
  State state;  ///< A write is `done` once it has reached the peer's memory.
};

/// A payload for a zero-copy send. The message has room for it at offset `at`, but it has not been copied
/// there.
struct GatherSegment {
  std::size_t at = 0;
  std::span<const std::byte> bytes;
  std::shared_ptr<void> owner;  ///< It keeps `bytes` mapped.

  /// Copies the payload to its place in the message, for a transport that cannot gather.
  void copy_into(const Buffer& message) const { std::ranges::copy(bytes, message.data() + at); }
};

/// The sending side of a connection to one peer. It must not outlive its transport.
class TransportConnection {
 public:
  virtual ~TransportConnection() = default;

  /// Takes `message` and returns true, or leaves it and returns false if there is no room at present.
  virtual bool try_send(Buffer& message) = 0;
  /// Like `try_send`, but reads the segment from where it is, and keeps the segment's owner until it has done
  /// so. It also returns false if the transport cannot gather.
  virtual bool try_send_iov(Buffer& /*message*/, const GatherSegment& /*segment*/) { return false; }
  /// Starts the RMA, or leaves it `waiting` if there is no room at present. RMA that fails breaks the
  /// connection.
  virtual void try_start(const std::shared_ptr<Rma>& transfer) = 0;
  /// Why the connection has broken, or empty if it has not. A broken connection drops all messages.
  virtual const std::string& failure() const = 0;

  /// How many I/O threads have a connection of their own to the same peer. Long messages use those
  /// automatically.
  virtual std::size_t io_threads() const { return 0; }
  /// Sends a message through a certain I/O thread, as a ping must.
  virtual void send_on_io_thread(std::size_t /*io_thread*/, Buffer /*message*/) {}
};

/// What a transport is, and what it cannot do.
struct Traits {
  std::string name;           ///< For example "libfabric 1.17 (tcp;ofi_rxm)".
  std::string library;        ///< The file that was loaded.
  std::string wire_protocol;  ///< Two transports can talk only if this is equal.
  std::string no_gpudirect;   ///< Why GPU memory cannot be registered, if it cannot.
  std::string no_reads;       ///< Why RMA may only write, if that is so.
};

/// One library's access to one NIC.
class Transport {
 public:
  virtual ~Transport() = default;

  virtual const Traits& traits() const = 0;
  /// Opaque bytes that another daemon passes to `connect`.
  virtual std::string address() const = 0;
  /// Opens a connection to the peer at `address`, or throws. Only one connection to an address may exist at a
  /// time.
  virtual std::unique_ptr<TransportConnection> connect(const std::string& address) = 0;
  /// Registers memory for RMA, or throws if the NIC cannot reach it. The transport must have been opened with
  /// `rma`. Any thread may call this, since it is too slow for the thread that drives the transport.
  virtual std::unique_ptr<MemoryRegistration> register_memory(const MemoryDesc& memory) = 0;

  /// Moves work along and appends the messages that have arrived. Returns whether anything happened.
  virtual bool progress(std::vector<Buffer>& arrivals) = 0;
  /// Appends descriptors, one of which becomes readable when `progress` has work. Returns false if the caller
  /// must keep polling instead.
  virtual bool prepare_to_sleep(std::vector<int>& descriptors) = 0;
};

/// Sleeps until one of the descriptors is readable, or for `most`. Returns whether the first one is readable.
bool sleep_on(std::span<const int> descriptors, Duration most);

/// The libraries that implement `Transport`.
enum class Library { ucx, libfabric };

/// Says which transport to open, and on which NIC.
struct TransportRequest {
  Library library;
  std::string library_path;  ///< A file or a prefix, or empty for the system's library.
  Medium medium;
  std::string nic;
  unsigned nic_port;             ///< The port of an RDMA device.
  std::string host;              ///< The NIC's IP address, for TCP.
  std::uint16_t first_port = 0;  ///< The range of TCP ports to listen on, or 0 for any.
  std::uint16_t last_port = 0;
  bool rma = false;
};

/// The type of `open_transport`. Tests put a function of their own in its place.
using TransportFactory = std::function<std::unique_ptr<Transport>(const TransportRequest&, BufferPool&)>;

}  // namespace farheap
