// Unix sockets that carry whole packets, each with at most one descriptor.
#pragma once

#include <sys/types.h>

#include <string>
#include <string_view>
#include <vector>

#include "common/descriptor.hpp"

namespace farheap {

inline constexpr std::size_t kMaxPacketBytes = 65536;

/// A received packet, and the descriptor that came with it, if any.
struct Packet {
  std::string bytes;
  Descriptor attachment;
  bool has_lost_attachment = false;

  /// Throws if a descriptor was sent with the packet, and this process had no room for it.
  void check_attachment() const;
};

/// The outcome of an attempt to send or receive.
enum class Delivery { done, would_block, closed };

/// Returns a non-blocking socket that is closed on `exec`.
Descriptor create_packet_socket();
/// Returns 0 or an errno value. A `path` that starts with '@' is in the abstract namespace. Throws if the
/// path is empty or too long.
int connect_packet_socket(const Descriptor& socket, const std::string& path);
/// Takes the same paths, and also returns 0 or an errno value.
int bind_packet_socket(const Descriptor& socket, const std::string& path);

/// Sends one packet without waiting, with the descriptor `attachment` unless that is negative.
Delivery send_packet(const Descriptor& socket, std::string_view bytes, int attachment = -1);
/// Receives one packet without waiting. If the packet is too long or has several descriptors, it throws and
/// leaves the packet in the socket. Whatever the outcome, a descriptor that has come is in `packet`.
Delivery receive_packet(const Descriptor& socket, Packet& packet);

// These two describe the process at the other end, as it was when it connected or listened.
uid_t peer_uid(const Descriptor& socket);
pid_t peer_pid(const Descriptor& socket);
/// Returns that process's groups, or only its primary group if the kernel does not give the others.
std::vector<gid_t> peer_groups(const Descriptor& socket);

}  // namespace farheap
