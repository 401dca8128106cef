// A process's attachment to its daemon outside any job, which is what stands behind `farheap_endpoint`. It
// owns the parts that do the work, finds peers, and starts sends and receives.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "client/src/bootstrap/identity.hpp"
#include "client/src/endpoint/endpoint_regions.hpp"
#include "client/src/endpoint/progress_engine.hpp"
#include "client/src/endpoint/session_table.hpp"
#include "common/random.hpp"

namespace farheap::client {

/// Any thread may call its functions.
class Endpoint {
 public:
  /// Connects to the daemon at `identity.socket`. If `name` is not empty, peers can connect by that name, and
  /// the constructor throws if the name is taken.
  Endpoint(Identity identity, std::string name);
  Endpoint(const Endpoint&) = delete;
  Endpoint& operator=(const Endpoint&) = delete;
  ~Endpoint() { detach(); }

  /// Withdraws every export, disconnects from the daemon, and ends every operation. A second call does
  /// nothing.
  void detach();
  /// Throws if the endpoint has been detached, or if it belongs to this process's parent.
  void check() const;
  /// Returns whether this is a forked child's copy. Nothing of such a copy may be used or destroyed.
  bool is_inherited() const { return generation_ != process_generation(); }
  const Hooks& hooks() const { return identity_.hooks; }
  LocalMemory& memory() { return memory_; }
  ProgressEngine& engine() { return engine_; }
  SessionTable& sessions() { return sessions_; }
  EndpointRegions& regions() { return regions_; }

  // These four call `check`, and then do the same as in `EndpointRegions`.
  RegionAccess create(const farheap_region_options& options);
  RegionAccess export_memory(const farheap_region_options& options, void* own);
  RegionAccess open(const wire::RegionQuery& query, std::uint64_t timeout_ns);
  void remove(const std::string& name);

  /// Returns the id by which peers address this endpoint. The first call makes it known to the daemon.
  farheap_peer self();
  /// Connects to this user's endpoint of that name, and returns its id. Waits up to `timeout_ns` for the name
  /// to appear.
  farheap_peer connect(const std::string& name, std::uint64_t timeout_ns);
  /// Gives the endpoint of each rank of a job. Call it before other threads use this endpoint.
  void set_ranks(std::vector<farheap_peer> ranks) { ranks_ = std::move(ranks); }
  /// Returns the endpoint of a rank that `set_ranks` has listed, and throws for any other rank.
  farheap_peer peer_of(int rank) const;
  /// Starts a send, and connects to the peer first if need be. If the peer cannot be reached, the returned
  /// operation fails.
  std::shared_ptr<Operation> send(farheap_peer to, std::uint64_t tag, std::span<const farheap_part> parts);
  /// Posts a receive. If `parts.data()` is null, the library provides the memory.
  std::shared_ptr<Operation> receive(farheap_peer from, std::uint64_t tag, std::uint64_t mask,
                                     std::span<const farheap_part> parts);

 private:
  EndpointConnection::Listener listener();
  void on_event(EndpointConnection::Response& event);
  /// Connects to the peer unless there is a channel to it. Returns the reason if that fails.
  std::optional<Failure> try_to_connect(farheap_peer peer);
  Parts describe(std::span<const farheap_part> parts);

  Identity identity_;
  std::uint64_t generation_ = process_generation();
  std::string name_;
  std::vector<farheap_peer> ranks_;
  LocalMemory memory_;
  farheap_peer self_id_ = random_id();
  std::mutex self_mutex_;
  std::shared_ptr<RegionRef> self_;  // null until peers need to find this endpoint
  std::atomic<bool> is_detached_ = false;

  ProgressEngine engine_{memory_};
  SessionTable sessions_{connection_, engine_, identity_};
  EndpointRegions regions_{connection_, sessions_, memory_, identity_};
  EndpointConnection connection_;  // it comes last, since its thread uses the members above
};

}  // namespace farheap::client
