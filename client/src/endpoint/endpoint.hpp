// A process's attachment to its daemon outside any job: what stands behind `farheap_endpoint`. Its life and
// its peers are in endpoint.cpp, and the making and opening of regions in endpoint_regions.cpp.
#pragma once

#include "client/src/base/backoff.hpp"
#include "client/src/bootstrap/identity.hpp"
#include "client/src/endpoint/progress_engine.hpp"
#include "client/src/endpoint/region_memory.hpp"
#include "common/random.hpp"
#include "proto/limits.hpp"

namespace farheap::client {

/// A region of this node that the endpoint has made or opened, with all that a new daemon would need of it.
struct RegionRef {
  struct Offer {
    std::shared_ptr<const UninheritedDescriptor> memory;
    std::uint64_t bytes;
  };

  /// Returns false if the program needs the descriptors that are left.
  bool try_to_keep(const Descriptor& memory, std::uint64_t bytes);
  void keep(const Descriptor& memory, std::uint64_t bytes);

  std::uint64_t number = 0;
  wire::AddRegion request;    // changed only by a thread that has the turn
  std::vector<Offer> offers;  // a named region has none if the process is short of descriptors
  // Of an export.
  impl::Region local_region{};
  Mapping counter;
  /// Set once, before `has_ended`.
  std::optional<Failure> end;
  std::atomic<bool> has_ended = false;
};

/// What the endpoint has of a region that it has made or opened.
struct RegionAccess {
  wire::FoundRegion region;
  std::shared_ptr<RegionRef> ref;        ///< null for another's export, or a region of another node
  std::unique_ptr<RegionMemory> memory;  ///< null unless the library has mapped it
  void* own = nullptr;                   ///< memory that the program has exported
  std::shared_ptr<Session> session;
};

class Endpoint {
 public:
  Endpoint(Identity identity, std::string name);
  Endpoint(const Endpoint&) = delete;
  Endpoint& operator=(const Endpoint&) = delete;
  ~Endpoint() { detach(); }

  void detach();
  /// Throws unless it is attached, and this process's.
  void check() const;
  /// Whether this is a forked child's copy, of which nothing may be used or destroyed.
  bool is_inherited() const { return generation_ != process_generation(); }
  const Hooks& hooks() const { return identity_.hooks; }
  LocalMemory& memory() { return memory_; }
  ProgressEngine& engine() { return engine_; }

  RegionAccess create(const farheap_region_options& options);
  RegionAccess export_memory(const farheap_region_options& options, void* own);
  RegionAccess open(const wire::RegionQuery& query, std::uint64_t timeout_ns);
  void publish(RegionRef& ref, std::uint64_t time_to_live_ns);
  void remove(const std::string& name);
  /// For an export it returns once nothing touches the memory.
  void release(RegionRef& ref);
  std::shared_ptr<Session> open_session(const wire::RegionQuery& target, bool for_kernels);

  farheap_peer self();
  farheap_peer connect(const std::string& name, std::uint64_t timeout_ns);
  void set_ranks(std::vector<farheap_peer> ranks) { ranks_ = std::move(ranks); }
  farheap_peer peer_of(int rank) const;
  std::shared_ptr<Operation> send(farheap_peer to, std::uint64_t tag, std::span<const farheap_part> parts);
  /// `parts` has no data if the library is to provide memory.
  std::shared_ptr<Operation> receive(farheap_peer from, std::uint64_t tag, std::uint64_t mask,
                                     std::span<const farheap_part> parts);

 private:
  using RequestLock = EndpointConnection::RequestLock;

  std::shared_ptr<RegionRef> new_ref(wire::RegionRecord::Kind kind, const farheap_region_options& options);
  wire::FoundRegion add_region(const RequestLock& request_lock, const std::shared_ptr<RegionRef>& ref,
                               bool is_restored);
  RegionAccess add_new_region(const std::shared_ptr<RegionRef>& ref, const Shared& shared,
                              const GpuContext* gpu);
  RegionAccess try_to_open(const wire::RegionQuery& query);
  std::unique_ptr<RegionMemory> map(const RegionRef& ref, const wire::RegionRecord& record,
                                    const Descriptor& memory);
  /// Repeats `attempt` for as long as it finds no such name.
  template <class Attempt>
  auto retry_until_found(std::uint64_t timeout_ns, Attempt attempt) const;
  void end_ref(std::uint64_t number, const Failure& why);
  std::vector<std::shared_ptr<RegionRef>> refs();
  void restore(const RequestLock& request_lock);

  std::shared_ptr<Session> request_session(wire::Connect request);
  std::shared_ptr<Session> adopt_session(EndpointConnection::Response& response);
  /// Of all ties if `id` is empty.
  void end_sessions(std::optional<std::uint64_t> id, const Failure& why);
  void on_event(EndpointConnection::Response& news);
  /// Connects if need be. Returns why it could not.
  std::optional<Failure> try_to_connect(farheap_peer peer);
  Parts describe(std::span<const farheap_part> parts);

  Identity identity_;
  std::uint64_t generation_ = process_generation();
  std::string name_;
  std::vector<farheap_peer> ranks_;
  LocalMemory memory_;
  farheap_peer self_id_ = random_id();
  std::mutex self_mutex_;
  std::shared_ptr<RegionRef> self_;    // once others need to find it
  std::recursive_mutex detach_mutex_;  // so that no withdrawal is cut short
  std::atomic<bool> is_detached_ = false;

  std::mutex mutex_;  // for the next two
  std::map<std::uint64_t, std::shared_ptr<RegionRef>> refs_;
  std::multimap<std::uint64_t, std::weak_ptr<Session>>
      sessions_;  // an endpoint that calls itself has both ends
  std::atomic<std::uint64_t> last_ref_ = 0;
  std::shared_ptr<Doorbell> doorbell_;  // of the present daemon; only the link's thread uses it

  ProgressEngine engine_{memory_};
  EndpointConnection connection_;
};

template <class Attempt>
auto Endpoint::retry_until_found(std::uint64_t timeout_ns, Attempt attempt) const {
  for (const Backoff backoff(hooks(), Duration(std::min(timeout_ns, std::uint64_t{1} << 61U)));;) {
    try {
      return attempt();
    } catch (const Failure& failure) {
      const bool may_come = failure.code() == Code::not_found || failure.code() == Code::forbidden ||
                            failure.code() == Code::stale || failure.code() == Code::peer_lost;
      if (!may_come || !backoff.pause()) throw;
    }
  }
}

}  // namespace farheap::client
