#include "daemon/keeper/protocol.hpp"

#include <sys/socket.h>
#include <sys/stat.h>

#include <cerrno>

#include "common/packet_socket.hpp"
#include "daemon/base/log.hpp"

namespace farheap::daemon {

Descriptor listen_as_keeper(const std::string& path) {
  const bool is_file = !path.starts_with('@');
  struct stat status {};
  if (is_file && lstat(path.c_str(), &status) == 0 && S_ISSOCK(status.st_mode) &&
      connect_packet_socket(create_packet_socket(), path) == ECONNREFUSED) {
    unlink(path.c_str());
  }
  Descriptor socket = create_packet_socket();
  if (const int error = bind_packet_socket(socket, path); error != 0)
    throw Failure(Code::unavailable, "cannot listen on ", quote(path), ": ", describe_errno(error));
  if (is_file && chmod(path.c_str(), 0600) != 0) throw_errno(cat("set the mode of ", quote(path)));
  if (listen(socket.get(), SOMAXCONN) != 0) throw_errno(cat("listen on ", quote(path)));
  return socket;
}

void log_dropped_regions(std::string_view cause, const std::vector<std::string>& descriptions) {
  constexpr std::size_t kMaxNamed = 100;
  const std::size_t named = std::min(descriptions.size(), kMaxNamed);
  for (std::size_t i = 0; i < named; ++i) log::warning(cause, ", and drops ", descriptions[i]);
  if (named < descriptions.size())
    log::warning(cause, ", and drops ", descriptions.size() - named, " more regions");
}

}  // namespace farheap::daemon
