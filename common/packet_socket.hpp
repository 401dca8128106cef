// Unix sockets that carry whole packets, each with at most one descriptor.
#pragma once

#include <sys/types.h>

#include <string>
#include <string_view>
#include <vector>

#include "common/descriptor.hpp"

namespace farheap {

inline constexpr std::size_t kMaxPacketBytes = 65536;

struct Packet {
  std::string bytes;
  Descriptor attachment;
  bool has_lost_attachment = false;

  /// Throws if a descriptor was sent with it, and this process had no room for that.
  void check_attachment() const;
};

enum class Delivery { done, would_block, closed };

/// Every socket here is non-blocking. A `path` that starts with '@' is in the abstract namespace.
Descriptor create_packet_socket();
/// These two return 0 or an errno value.
int connect_packet_socket(const Descriptor& socket, const std::string& path);
int bind_packet_socket(const Descriptor& socket, const std::string& path);

Delivery send_packet(const Descriptor& socket, std::string_view bytes, int attachment = -1);
/// Throws, and leaves it in the socket, if the packet is too long or has several descriptors. Whatever the
/// outcome, a descriptor that has come is in `packet`.
Delivery receive_packet(const Descriptor& socket, Packet& packet);

uid_t peer_uid(const Descriptor& socket);
pid_t peer_pid(const Descriptor& socket);
/// Only the primary one where the kernel tells no others.
std::vector<gid_t> peer_groups(const Descriptor& socket);

}  // namespace farheap
