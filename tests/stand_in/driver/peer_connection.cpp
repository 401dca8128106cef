// Each pair of GPUs has a byte in one file, and whoever uses the pair holds a read lock on that byte. So the
// connections of a process that dies go with it.
#include "tests/stand_in/driver/peer_connection.hpp"

#include <fcntl.h>
#include <sys/file.h>

#include <algorithm>

#include "tests/stand_in/driver/errors.hpp"

namespace farheap::stand_in {
namespace {

Descriptor open_pairs(const Node& node) {
  return Descriptor::checked(open((node.folder / "peers").c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666),
                             "open the table of peers");
}

struct flock lock_on_pair(const Node& node, int one, int other, short type) {
  return {.l_type = type,
          .l_whence = SEEK_SET,
          .l_start = std::min(one, other) * node.gpus() + std::max(one, other),
          .l_len = 1};
}

/// Counts the peers of `gpu`, other than `except`.
int count_peers(const Node& node, const Descriptor& pairs, int gpu, int except) {
  int peers = 0;
  for (int other = 0; other < node.gpus(); ++other) {
    struct flock lock = lock_on_pair(node, gpu, other, F_WRLCK);
    fcntl(pairs.get(), F_OFD_GETLK, &lock);
    if (other != except && lock.l_type != F_UNLCK) ++peers;
  }
  return peers;
}

}  // namespace

Descriptor connect_peers(const Node& node, int one, int other) {
  if (node.peer_limit >= node.gpus()) return {};
  const Descriptor turn = open_pairs(node);
  flock(turn.get(), LOCK_EX);
  require(count_peers(node, turn, one, other) < node.peer_limit &&
              count_peers(node, turn, other, one) < node.peer_limit,
          kTooManyPeers);
  Descriptor connection = open_pairs(node);
  const struct flock lock = lock_on_pair(node, one, other, F_RDLCK);
  fcntl(connection.get(), F_OFD_SETLK, &lock);
  return connection;
}

}  // namespace farheap::stand_in
