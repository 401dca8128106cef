// Creates, exports, opens and releases an endpoint's regions, and restores them to a new daemon.
#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "client/src/endpoint/region_memory.hpp"
#include "client/src/endpoint/session_table.hpp"

namespace farheap::client {

/// A reference to a region of this node that the endpoint has made or opened. It has all that a new daemon
/// needs to restore the region.
struct RegionRef {
  /// A piece of the region's memory.
  struct Offer {
    std::shared_ptr<const UninheritedDescriptor> memory;
    std::uint64_t bytes;
  };

  /// Adds a copy of `memory` to `offers`. Returns false instead if the program needs the descriptors that are
  /// left.
  bool try_to_keep(const Descriptor& memory, std::uint64_t bytes);
  /// Adds a copy of `memory` to `offers`, and throws if the process has no descriptor left at all.
  void keep(const Descriptor& memory, std::uint64_t bytes);
  bool is_export() const { return local_region != impl::Region::none; }

  std::uint64_t number = 0;
  wire::AddRegion request;    ///< Only a thread that holds the request lock changes it.
  std::vector<Offer> offers;  ///< A named region has none if the process is short of descriptors.
  // Only an export has these two.
  impl::Region local_region{};
  Mapping counter;
  /// Why the reference has ended. It is set once, before `has_ended`.
  std::optional<Failure> end;
  std::atomic<bool> has_ended = false;
};

/// The means by which this process reaches a region that it has made or opened.
struct RegionAccess {
  wire::FoundRegion region;
  std::shared_ptr<RegionRef> ref;        ///< Null for another endpoint's export, or another node's region.
  std::unique_ptr<RegionMemory> memory;  ///< Null unless the library has mapped the region.
  void* own = nullptr;                   ///< The memory that the program has exported, if any.
  std::shared_ptr<Session> session;      ///< Null until something has to go through the daemon.
};

/// Any thread may call its functions. Unless its comment says otherwise, each throws if the daemon refuses or
/// is lost.
class EndpointRegions {
 public:
  /// The four must be alive whenever a function of this class is called.
  EndpointRegions(EndpointConnection& connection, SessionTable& sessions, LocalMemory& memory,
                  const Identity& identity)
      : connection_(connection), sessions_(sessions), memory_(memory), identity_(identity) {}

  /// Creates a named region of zeroed memory. Others can open it once it has been published.
  RegionAccess create(const farheap_region_options& options);
  /// Exports the program's memory at `own`, or new zeroed memory if `own` is null.
  RegionAccess export_memory(const farheap_region_options& options, void* own);
  /// Opens a region of any node. Waits up to `timeout_ns` for its name to appear.
  RegionAccess open(const wire::RegionQuery& query, std::uint64_t timeout_ns);
  /// Lets peers find this endpoint by `id`, and by `name` unless that is empty. The daemon lists an endpoint
  /// as a region without memory.
  std::shared_ptr<RegionRef> add_endpoint(const std::string& name, farheap_peer id);
  /// Makes a named region visible to others. A time to live of 0 means no limit.
  void publish(RegionRef& ref, std::uint64_t time_to_live_ns);
  /// Removes this user's named region.
  void remove(const std::string& name);
  /// Ends the reference, and does not throw if the daemon refuses or is lost. For an export, it returns only
  /// once nothing touches the memory.
  void release(RegionRef& ref);
  /// Releases every export.
  void withdraw_exports();
  /// Waits for the exports that other threads are releasing, and holds back further ones. Hold the lock while
  /// closing the connection, so that no withdrawal is cut short.
  std::unique_lock<std::recursive_mutex> lock_withdrawals() { return std::unique_lock(withdrawal_mutex_); }

  /// Ends a reference without telling the daemon. Does nothing if the reference has ended already.
  void end(std::uint64_t number, const Failure& why);
  /// Gives every region to a new daemon, and does not throw if that daemon refuses or is lost. Only the
  /// connection's `on_reconnect` may call it.
  void restore(const EndpointConnection::RequestLock& request_lock);

 private:
  using RequestLock = EndpointConnection::RequestLock;
  using Response = EndpointConnection::Response;

  std::shared_ptr<RegionRef> new_ref(wire::RegionRecord::Kind kind, const farheap_region_options& options);
  wire::FoundRegion add_region(const RequestLock& request_lock, const std::shared_ptr<RegionRef>& ref,
                               bool is_restored);
  RegionAccess add_new_region(const std::shared_ptr<RegionRef>& ref, const Shared& shared,
                              const GpuContext* gpu);
  RegionAccess try_to_open(const wire::RegionQuery& query);
  std::unique_ptr<RegionMemory> map(const RegionRef& ref, const wire::RegionRecord& record,
                                    const Descriptor& memory);
  void send_close(std::uint64_t number);
  std::vector<std::shared_ptr<RegionRef>> refs();

  EndpointConnection& connection_;
  SessionTable& sessions_;
  LocalMemory& memory_;
  const Identity& identity_;
  std::recursive_mutex withdrawal_mutex_;
  std::atomic<std::uint64_t> last_ref_ = 0;
  std::mutex mutex_;  // guards `refs_`
  std::map<std::uint64_t, std::shared_ptr<RegionRef>> refs_;
};

}  // namespace farheap::client
