/// @file
/// The C++ interface for named regions, exports and messages. endpoint.h has the details of each call.
#pragma once

#include "farheap/farheap.hpp"
#include "farheap/region.hpp"

namespace farheap {

/// Identifies an endpoint on any node. It is a plain number, so you can send it in any way.
using Peer = farheap_peer;
/// Makes a receive accept a message from any sender.
inline constexpr Peer kAnyPeer = FARHEAP_ANY_PEER;
/// One buffer of a message, in host or GPU memory.
using Part = farheap_part;

/// Describes a buffer of `count` elements.
template <class T>
Part part(T* data, std::size_t count) {
  return {const_cast<std::remove_const_t<T>*>(data), impl::bytes_of<T>(count)};
}

/// Says which messages a receive accepts.
struct Match {
  std::uint64_t tag = 0;                   ///< The tag that the message must have.
  Peer from = kAnyPeer;                    ///< The endpoint that must have sent it.
  std::uint64_t mask = ~std::uint64_t{0};  ///< The bits of the tag that are compared.
};

/// The options of `attach`.
struct EndpointOptions {
  std::string socket{};  ///< The path of the daemon's socket, or empty for the default.
  std::string name{};    ///< The name under which other endpoints find this one, if any.
};

/// A process's attachment to its daemon. Destroying it withdraws its exports, and fails its unfinished
/// operations.
class Endpoint {
 public:
  /// Takes ownership of a handle from the C interface.
  explicit Endpoint(farheap_endpoint* handle) : endpoint_(handle, farheap_endpoint_close) {}

  /// Reserves `name`, and maps zeroed memory that no other process sees until `Region::publish`. Members of
  /// `group` may also use the region.
  Region create(const std::string& name, std::size_t bytes, Memory memory,
                const std::string& group = {}) const {
    const farheap_region_options options = describe(name, bytes, memory, group);
    return region_by(farheap_region_create, &options);
  }
  /// Offers new, zeroed memory and a counter to other processes, until the result is destroyed.
  Region export_new(std::size_t bytes, Memory memory, const std::string& name = {},
                    const std::string& group = {}) const {
    const farheap_region_options options = describe(name, bytes, memory, group);
    return region_by(farheap_region_export, &options, nullptr);
  }
  /// Like `export_new`, for the program's own memory. `farheap_register` says which memory qualifies.
  Region export_own(void* own, std::size_t bytes, const std::string& name = {},
                    const std::string& group = {}) const {
    if (own == nullptr) throw Error(FARHEAP_INVALID_ARGUMENT, "the memory to export is null");
    const farheap_region_options options = describe(name, bytes, Memory::host, group);
    return region_by(farheap_region_export, &options, own);
  }
  /// Opens a named region or an export on any node, and waits up to `timeout` for it to be published. `owner`
  /// is the user who made it, or empty for this user.
  Region open(const std::string& name, std::chrono::nanoseconds timeout = {},
              const std::string& owner = {}) const {
    return region_by(farheap_region_open, name.c_str(), owner.c_str(), impl::nanoseconds_of(timeout));
  }
  /// Opens the region whose `Region::handle` returned this text.
  Region open_handle(const std::string& region) const {
    return region_by(farheap_region_open_handle, region.c_str());
  }
  /// Removes a named region, and frees its name. Processes that have it open keep their mappings, but their
  /// calls throw.
  void remove(const std::string& name) const { impl::check(farheap_region_remove(handle(), name.c_str())); }

  /// Returns the number by which other endpoints can send to this one.
  Peer self() const { return peer_by(farheap_self); }
  /// Finds the endpoint that has this name, and connects to it. It waits up to `timeout` for such an
  /// endpoint.
  Peer connect(const std::string& name, std::chrono::nanoseconds timeout = {}) const {
    return peer_by(farheap_connect, name.c_str(), impl::nanoseconds_of(timeout));
  }
  /// Returns the endpoint of `rank`. This endpoint must come from `attach(job)`.
  Peer peer_of(int rank) const { return peer_by(farheap_peer_of_rank, rank); }

  /// Starts to send a message that consists of `parts`. If the send succeeds and the peer stays alive, the
  /// peer can receive the message exactly once.
  Operation send(Peer to, std::uint64_t tag, const std::vector<Part>& parts = {}) const {
    return impl::started_by(farheap_send, handle(), to, tag, parts.data(), parts.size());
  }
  /// Starts to receive the first message that matches, which fills `parts` in order. With no parts, the
  /// library provides host memory.
  Operation receive(const Match& match, const std::vector<Part>& parts = {}) const {
    return impl::started_by(farheap_receive, handle(), match.from, match.tag, match.mask,
                            parts.empty() ? nullptr : parts.data(), parts.size());
  }

  /// Withdraws the endpoint's exports, fails its unfinished operations, and wakes the threads that wait for
  /// them.
  void detach() const noexcept { farheap_detach(handle()); }
  /// Returns the handle for the C interface. This object still owns it.
  farheap_endpoint* handle() const noexcept { return endpoint_.get(); }

 private:
  static farheap_region_options describe(const std::string& name, std::size_t bytes, Memory memory,
                                         const std::string& group) {
    return {sizeof(farheap_region_options), name.c_str(), bytes, static_cast<farheap_memory>(memory),
            group.c_str()};
  }
  template <class Make, class... Arguments>
  Region region_by(Make make, Arguments... arguments) const {
    return impl::made_by<Region, farheap_region>(make, handle(), arguments...);
  }
  template <class Find, class... Arguments>
  Peer peer_by(Find find, Arguments... arguments) const {
    Peer peer = kAnyPeer;
    impl::check(find(handle(), arguments..., &peer));
    return peer;
  }

  std::unique_ptr<farheap_endpoint, void (*)(farheap_endpoint*)> endpoint_;
};

/// Attaches this process to its daemon.
inline Endpoint attach(const EndpointOptions& options = {}) {
  const farheap_endpoint_options plain{sizeof plain, options.socket.c_str(), options.name.c_str(), {}};
  return impl::made_by<Endpoint, farheap_endpoint>(farheap_attach, &plain);
}

/// Gives each rank an endpoint that knows the other ranks' endpoints through `peer_of`. Every rank must call
/// it.
inline Endpoint attach(const Job& job) {
  return impl::made_by<Endpoint, farheap_endpoint>(farheap_attach_ranks, job.handle(), nullptr);
}

}  // namespace farheap
