// A small HTTP server for GET and HEAD, on a thread of its own. No client can hold it up: it waits for none,
// and when it has too many the oldest makes room.
#pragma once

#include <functional>
#include <list>
#include <memory>
#include <string>

#include "common/descriptor.hpp"
#include "daemon/base/host_port.hpp"

struct MHD_Daemon;

namespace farheap::daemon {

/// A TCP socket that listens, and where.
struct HttpPort {
  /// Port 0 picks one.
  explicit HttpPort(const std::string& wanted);

  Descriptor socket;
  HostPort address;
};

struct HttpResponse {
  unsigned status;
  std::string body;
  const char* type = "text/plain; charset=utf-8";
};

class HttpServer {
 public:
  static constexpr unsigned kMaxConnections = 64;

  /// Is called on the server's thread.
  using Respond = std::function<HttpResponse(std::string_view path)>;

  HttpServer(HttpPort port, Respond respond);

 private:
  struct Callbacks;

  Respond respond_;
  std::list<int> connections_;  // their sockets, the oldest first
  std::unique_ptr<MHD_Daemon, void (*)(MHD_Daemon*)> server_;
};

}  // namespace farheap::daemon
