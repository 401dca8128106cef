#include "common/keeper_socket.hpp"

#include <sys/un.h>

#include <filesystem>

#include "common/auto_started_daemons.hpp"

namespace farheap {

/// Each spelling of one path gives the same result, whatever the working directory is later.
std::string keeper_socket_for(const std::string& daemon_socket) {
  namespace fs = std::filesystem;
  std::string path = daemon_socket;
  if (!path.starts_with('@')) {
    std::error_code error;
    const fs::path whole = fs::weakly_canonical(fs::absolute(path, error), error);
    if (!error) path = whole;
  }
  path += ".keeper";
  if (path.size() < sizeof(sockaddr_un::sun_path)) return path;
  return cat("@farheap-keeper-", geteuid(), '-', hex(fingerprint(path)));
}

}  // namespace farheap
