#include "common/packet_socket.hpp"

#include <sys/socket.h>
#include <sys/un.h>

#include <array>
#include <cerrno>
#include <cstring>

#include "common/standard_descriptors.hpp"

namespace farheap {
namespace {

struct alignas(cmsghdr) Control {
  std::array<char, CMSG_SPACE(sizeof(int))> bytes{};
};

template <class Call>
int with_address(const Descriptor& socket, const std::string& path, Call call) {
  sockaddr_un address{};
  address.sun_family = AF_UNIX;
  if (path.empty() || path.size() >= sizeof address.sun_path || path.find('\0') != std::string::npos) {
    throw Failure(Code::invalid_argument, "the socket path ", quote(path), " must be 1 to ",
                  sizeof address.sun_path - 1, " bytes of text; choose another");
  }
  path.copy(address.sun_path, path.size());
  if (path[0] == '@') address.sun_path[0] = '\0';
  const auto length = static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + path.size());
  return call(socket.get(), reinterpret_cast<const sockaddr*>(&address), length) == 0 ? 0 : errno;
}

ssize_t receive(const Descriptor& socket, msghdr& header, int flags) {
  const msghdr fresh = header;
  const ssize_t size = recvmsg(socket.get(), &header, flags);
  // A peer's end can be reported before its last packets: as a reset if it had not read all of ours, and as
  // the end itself if it sent them and closed during the call.
  const bool has_ended = size < 0 ? errno == ECONNRESET : size == 0 && header.msg_controllen == 0;
  if (!has_ended) return size;
  header = fresh;
  return recvmsg(socket.get(), &header, flags);
}

ucred peer_credentials(const Descriptor& socket) {
  ucred credentials{};
  socklen_t size = sizeof credentials;
  if (getsockopt(socket.get(), SOL_SOCKET, SO_PEERCRED, &credentials, &size) != 0) {
    throw_errno("learn who is connected");
  }
  return credentials;
}

}  // namespace

/// This reserves the standard descriptors, since a client's socket is the first descriptor that it keeps.
Descriptor create_packet_socket() {
  reserve_standard_descriptors();
  return Descriptor::checked(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0),
                             "create a socket");
}

int connect_packet_socket(const Descriptor& socket, const std::string& path) {
  return with_address(socket, path, connect);
}

int bind_packet_socket(const Descriptor& socket, const std::string& path) {
  return with_address(socket, path, bind);
}

Delivery send_packet(const Descriptor& socket, std::string_view bytes, int attachment) {
  iovec data{const_cast<char*>(bytes.data()), bytes.size()};
  msghdr header{};
  header.msg_iov = &data;
  header.msg_iovlen = 1;
  Control control;
  if (attachment >= 0) {
    header.msg_control = control.bytes.data();
    header.msg_controllen = control.bytes.size();
    cmsghdr* rights = CMSG_FIRSTHDR(&header);
    rights->cmsg_level = SOL_SOCKET;
    rights->cmsg_type = SCM_RIGHTS;
    rights->cmsg_len = CMSG_LEN(sizeof attachment);
    std::memcpy(CMSG_DATA(rights), &attachment, sizeof attachment);
  }
  if (sendmsg(socket.get(), &header, MSG_NOSIGNAL) >= 0) return Delivery::done;
  return errno == EAGAIN || errno == EINTR ? Delivery::would_block : Delivery::closed;
}

/// It peeks first, because taking a packet makes the kernel close any further descriptors in it on this
/// thread.
Delivery receive_packet(const Descriptor& socket, Packet& packet) {
  packet.bytes.resize(kMaxPacketBytes);
  iovec data{packet.bytes.data(), packet.bytes.size()};
  Control control;
  msghdr header{};
  header.msg_iov = &data;
  header.msg_iovlen = 1;
  header.msg_control = control.bytes.data();
  header.msg_controllen = CMSG_LEN(sizeof(int));
  const ssize_t size = receive(socket, header, MSG_CMSG_CLOEXEC | MSG_PEEK);
  if (size < 0) return errno == EAGAIN || errno == EINTR ? Delivery::would_block : Delivery::closed;
  int attachment = -1;
  if (const cmsghdr* rights = CMSG_FIRSTHDR(&header); rights != nullptr && rights->cmsg_type == SCM_RIGHTS) {
    std::memcpy(&attachment, CMSG_DATA(rights), sizeof attachment);
  }
  packet.attachment = Descriptor(attachment);
  if (size == 0) return Delivery::closed;
  if ((header.msg_flags & MSG_TRUNC) != 0) {
    throw Failure(Code::invalid_argument, "a message is longer than the limit of ", kMaxPacketBytes,
                  " bytes");
  }
  const bool is_cut_short = (header.msg_flags & MSG_CTRUNC) != 0;
  if (is_cut_short && packet.attachment)
    throw Failure(Code::invalid_argument, "a message has several descriptors");
  packet.has_lost_attachment = is_cut_short;
  packet.bytes.resize(static_cast<std::size_t>(size));
  data.iov_len = 1;  // with no room at all, some sandboxes would leave the packet there
  header.msg_control = nullptr;
  header.msg_controllen = 0;
  receive(socket, header, 0);
  return Delivery::done;
}

void Packet::check_attachment() const {
  if (!has_lost_attachment) return;
  errno = EMFILE;
  throw_errno("receive a descriptor");
}

pid_t peer_pid(const Descriptor& socket) { return peer_credentials(socket).pid; }

uid_t peer_uid(const Descriptor& socket) { return peer_credentials(socket).uid; }

std::vector<gid_t> peer_groups(const Descriptor& socket) {
  socklen_t size = 0;
  getsockopt(socket.get(), SOL_SOCKET, SO_PEERGROUPS, nullptr, &size);  // fails, and says how much it needs
  std::vector<gid_t> groups(size / sizeof(gid_t));
  if (getsockopt(socket.get(), SOL_SOCKET, SO_PEERGROUPS, groups.data(), &size) != 0) groups.clear();
  groups.push_back(peer_credentials(socket).gid);
  return groups;
}

}  // namespace farheap
