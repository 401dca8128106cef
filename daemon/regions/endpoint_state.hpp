// What the daemon remembers about one endpoint between its requests.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <utility>

#include "daemon/attach/received_fd.hpp"
#include "daemon/context/node_context.hpp"
#include "daemon/regions/store/stored_region.hpp"

namespace farheap::daemon {

/// Holds an endpoint's offered memory and its references to regions, and enforces the rules for one endpoint.
class EndpointState {
 public:
  EndpointState(const NodeContext& node, wire::Credentials credentials)
      : node_(node), credentials_(std::move(credentials)) {}

  const wire::Credentials& credentials() const { return credentials_; }

  /// Adds a piece of memory for the next region. If it throws, the earlier pieces are dropped too.
  void offer(std::uint64_t bytes, ReceivedFd& memory);
  /// Returns the pieces that were offered since the last call, as a list that may be empty.
  Offers take_offers();
  /// Throws unless the endpoint may add a region with this owner, group and GPU. Its first export in GPU
  /// memory fixes the GPU for all later ones.
  void admit_region(const wire::AddRegion& request);

  /// Throws if the number `ref` is in use, or if the endpoint has too many references.
  void check_may_add_ref(std::uint64_t ref) const;
  /// Makes the same check, and records that `ref` refers to the region `key`.
  void add_ref(std::uint64_t ref, const RegionKey& key);
  /// Forgets a reference, and returns its region. It returns nothing if there is no such reference.
  std::optional<RegionKey> remove_ref(std::uint64_t ref);
  /// Returns the regions that the endpoint refers to, by the number of the reference.
  const std::map<std::uint64_t, RegionKey>& refs() const { return refs_; }

 private:
  const NodeContext& node_;
  wire::Credentials credentials_;
  Offers offers_;
  std::string gpu_;  // the UUID of its exports' GPU, since one stream must reach them all
  std::map<std::uint64_t, RegionKey> refs_;
};

}  // namespace farheap::daemon
