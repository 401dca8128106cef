// Records the packets of a NIC of a `NetnsCluster`, as somebody who watches that link would.
#pragma once

#include <fcntl.h>
#include <linux/if_ether.h>
#include <net/if.h>
#include <netinet/in.h>
#include <netpacket/packet.h>
#include <sched.h>
#include <sys/socket.h>

#include "tests/harness/netns_cluster.hpp"

namespace farheap::testing {

/// It keeps up to 64 MiB, in both directions, from when it is made.
class Capture {
 public:
  Capture(const NetnsCluster& netns, int node, const std::string& nic) {
    const auto home =
        Descriptor::checked(open("/proc/self/ns/net", O_RDONLY | O_CLOEXEC), "open a namespace");
    netns.move_to(node);
    socket_ = Descriptor(socket(AF_PACKET, SOCK_RAW | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
    const sockaddr_ll link{.sll_family = AF_PACKET,
                           .sll_protocol = htons(ETH_P_ALL),
                           .sll_ifindex = static_cast<int>(if_nametoindex(nic.c_str()))};
    if (setns(home.get(), CLONE_NEWNET) != 0) throw_errno("return to the test's namespace");
    const int room = 64 << 20;
    if (setsockopt(socket_.get(), SOL_SOCKET, SO_RCVBUFFORCE, &room, sizeof room) != 0 ||
        bind(socket_.get(), reinterpret_cast<const sockaddr*>(&link), sizeof link) != 0)
      throw_errno("capture packets");
  }

  /// Returns the packets that have passed since the last call, one after another.
  std::string take() const {
    std::string all;
    std::string packet(256 << 10, '\0');
    for (ssize_t got = 0; (got = recv(socket_.get(), packet.data(), packet.size(), 0)) > 0;)
      all.append(packet, 0, got);
    return all;
  }

 private:
  Descriptor socket_;
};

}  // namespace farheap::testing
