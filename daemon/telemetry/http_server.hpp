// A small HTTP server for GET and HEAD requests.
#pragma once

#include <functional>
#include <list>
#include <memory>
#include <string>

#include "common/descriptor.hpp"
#include "daemon/base/host_port.hpp"

struct MHD_Daemon;

namespace farheap::daemon {

/// A listening TCP socket and its address.
struct HttpPort {
  /// Listens on the HOST:PORT `wanted`, and throws if that fails. Port 0 picks a free port.
  explicit HttpPort(const std::string& wanted);

  Descriptor socket;
  HostPort address;
};

/// The status, body and content type of a response.
struct HttpResponse {
  unsigned status;
  std::string body;
  const char* type = "text/plain; charset=utf-8";
};

/// Serves requests on a thread of its own. No client can stall it: it never blocks on a socket, and beyond
/// `kMaxConnections` it closes the oldest connection.
class HttpServer {
 public:
  static constexpr unsigned kMaxConnections = 64;

  /// Produces the response for a path. It is called on the server's thread.
  using Respond = std::function<HttpResponse(std::string_view path)>;

  HttpServer(HttpPort port, Respond respond);

 private:
  struct Callbacks;

  Respond respond_;
  std::list<int> connections_;  // their sockets, the oldest first
  std::unique_ptr<MHD_Daemon, void (*)(MHD_Daemon*)> server_;
};

}  // namespace farheap::daemon
