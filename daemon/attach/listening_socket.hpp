// The socket on which the daemon listens for clients.
#pragma once

#include <sys/types.h>

#include <string>
#include <utility>

#include "common/descriptor.hpp"

namespace farheap::daemon {

/// Owns the socket and its file, which the destructor removes.
class ListeningSocket {
 public:
  /// Listens on `path`. It replaces the socket file of a dead daemon, and throws if a live daemon listens
  /// there.
  explicit ListeningSocket(std::string path);
  ListeningSocket(const ListeningSocket&) = delete;
  ListeningSocket& operator=(const ListeningSocket&) = delete;
  ~ListeningSocket();

  /// Returns whether a user who has connected may stay. For a socket file the mode has decided that already:
  /// everyone may use root's daemon and the system's, and only the owner may use any other. An abstract
  /// socket has no mode, so it admits only the daemon's own user.
  bool admits(uid_t uid) const { return !is_abstract() || uid == geteuid(); }
  const Descriptor& descriptor() const { return socket_; }

 private:
  bool is_abstract() const { return path_.starts_with('@'); }
  void remove_if_stale() const;
  /// Returns the device and inode of the file at the path, or zeros if there is none.
  std::pair<dev_t, ino_t> named_file() const;

  std::string path_;
  Descriptor socket_;
  std::pair<dev_t, ino_t> file_;
};

}  // namespace farheap::daemon
