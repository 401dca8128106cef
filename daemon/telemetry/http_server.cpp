#include "daemon/telemetry/http_server.hpp"

#include <microhttpd.h>
#include <netdb.h>
#include <netinet/in.h>

#include <cerrno>

namespace farheap::daemon {

HttpPort::HttpPort(const std::string& wanted) : address(HostPort::parse(wanted)) {
  const addrinfo hints{.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (const int error = getaddrinfo(address.host.c_str(), cat(address.port).c_str(), &hints, &found)) {
    throw Failure(Code::invalid_argument, "cannot serve metrics on ", wanted, ": ", gai_strerror(error),
                  "; name 0.0.0.0, [::] or one of this machine's addresses: ", describe_local_addresses());
  }
  const std::unique_ptr<addrinfo, decltype(&freeaddrinfo)> owner(found, freeaddrinfo);

  socket = Descriptor::checked(::socket(found->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0),
                               cat("serve metrics on ", wanted));
  const int on = 1;
  setsockopt(socket.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);  // the last daemon's connections linger
  if (bind(socket.get(), found->ai_addr, found->ai_addrlen) != 0 || listen(socket.get(), SOMAXCONN) != 0 ||
      getsockname(socket.get(), found->ai_addr, &found->ai_addrlen) != 0) {
    const int error = errno;
    throw Failure(Code::unavailable, "cannot serve metrics on ", wanted, ": ", describe_errno(error),
                  error == EADDRNOTAVAIL ? "; name 0.0.0.0, [::] or one of this machine's addresses: " +
                                               describe_local_addresses()
                                         : "; stop what holds the port, or choose another");
  }
  static_assert(offsetof(sockaddr_in, sin_port) == offsetof(sockaddr_in6, sin6_port));
  address.port = ntohs(reinterpret_cast<const sockaddr_in*>(found->ai_addr)->sin_port);
}

struct HttpServer::Callbacks {
  /// Answering at the first call, before any body is read, also ends the connection afterwards.
  static MHD_Result answer(void* server, MHD_Connection* connection, const char* path, const char* method,
                           const char* /*version*/, const char* /*body*/, std::size_t* /*body_bytes*/,
                           void** /*state*/) {
    const bool reads = method == std::string_view("GET") || method == std::string_view("HEAD");
    HttpResponse answer = reads ? static_cast<HttpServer*>(server)->respond_(path)
                                : HttpResponse{MHD_HTTP_METHOD_NOT_ALLOWED, "use GET\n"};
    const std::unique_ptr<MHD_Response, decltype(&MHD_destroy_response)> response(
        MHD_create_response_from_buffer(answer.body.size(), answer.body.data(), MHD_RESPMEM_MUST_COPY),
        MHD_destroy_response);
    if (!response) return MHD_NO;
    MHD_add_response_header(response.get(), MHD_HTTP_HEADER_CONTENT_TYPE, answer.type);
    if (!reads) MHD_add_response_header(response.get(), MHD_HTTP_HEADER_ALLOW, "GET, HEAD");
    return MHD_queue_response(connection, answer.status, response.get());
  }

  /// The library's timeout is for silence, so a client that trickles could keep its connection for ever.
  static void track(void* server, MHD_Connection* connection, void** /*state*/,
                    MHD_ConnectionNotificationCode event) {
    std::list<int>& connections = static_cast<HttpServer*>(server)->connections_;
    const int socket = MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
    if (event == MHD_CONNECTION_NOTIFY_CLOSED) {
      connections.remove(socket);
      return;
    }
    connections.push_back(socket);
    if (connections.size() <= kMaxConnections) return;
    shutdown(connections.front(), SHUT_RDWR);
    connections.pop_front();
  }
};

/// The library's own limit leaves room for the connections that it has yet to find shut.
HttpServer::HttpServer(HttpPort port, Respond respond)
    : respond_(std::move(respond)), server_(nullptr, MHD_stop_daemon) {
  constexpr unsigned kSilentSeconds = 30;
  server_.reset(MHD_start_daemon(MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_ITC, 0, nullptr, nullptr,  //
                                 Callbacks::answer, this,                                          //
                                 MHD_OPTION_LISTEN_SOCKET, port.socket.get(),                      //
                                 MHD_OPTION_NOTIFY_CONNECTION, Callbacks::track, this,             //
                                 MHD_OPTION_CONNECTION_LIMIT, 2 * kMaxConnections,                 //
                                 MHD_OPTION_CONNECTION_TIMEOUT, kSilentSeconds, MHD_OPTION_END));
  if (!server_) throw_errno(cat("serve metrics on ", port.address.text()));
  port.socket.release();  // the library closes it
}

}  // namespace farheap::daemon
