#include "daemon/attach/listening_socket.hpp"

#include <sys/socket.h>
#include <sys/stat.h>

#include <cerrno>

#include "common/environment.hpp"
#include "common/packet_socket.hpp"

namespace farheap::daemon {

ListeningSocket::ListeningSocket(std::string path) : path_(std::move(path)), socket_(create_packet_socket()) {
  if (path_ == default_socket_path()) claim_runtime_directory();
  if (!is_abstract()) remove_if_stale();
  const int error = bind_packet_socket(socket_, path_);
  if (error == EADDRINUSE) {
    throw Failure(Code::unavailable, "another daemon is listening on ", quote(path_),
                  "; stop it, or choose another --socket");
  }
  if (error != 0) {
    throw Failure(Code::unavailable, "cannot listen on ", quote(path_), ": ", describe_errno(error),
                  "; choose a --socket in a directory that exists and is writable");
  }
  file_ = named_file();
  // Nobody can connect before `listen`, so the mode is right from the start. Only root can give a daemon the
  // directory of the system's socket.
  const bool serves_all = geteuid() == 0 || path_ == system_socket_path();
  if (!is_abstract() && chmod(path_.c_str(), serves_all ? 0666 : 0600) != 0)
    throw_errno("set the socket's mode");
  if (listen(socket_.get(), SOMAXCONN) != 0) throw_errno(cat("listen on ", quote(path_)));
}

/// If the file was removed, the name may be another daemon's by now.
ListeningSocket::~ListeningSocket() {
  if (!is_abstract() && named_file() == file_) unlink(path_.c_str());
}

std::pair<dev_t, ino_t> ListeningSocket::named_file() const {
  struct stat status {};
  lstat(path_.c_str(), &status);
  return {status.st_dev, status.st_ino};
}

void ListeningSocket::remove_if_stale() const {
  struct stat status {};
  if (lstat(path_.c_str(), &status) != 0) return;
  if (!S_ISSOCK(status.st_mode)) {
    throw Failure(Code::invalid_argument, quote(path_),
                  " exists and is not a socket; choose another --socket");
  }
  if (connect_packet_socket(create_packet_socket(), path_) == ECONNREFUSED) unlink(path_.c_str());
}

}  // namespace farheap::daemon
