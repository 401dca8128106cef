#include "daemon/cluster/rpc/diagnosis.hpp"

#include <netdb.h>
#include <openssl/ssl.h>

#include "common/descriptor.hpp"
#include "common/openssl.hpp"
#include "daemon/base/host_port.hpp"

namespace farheap::daemon {
namespace {

constexpr timeval kSocketTimeout{.tv_sec = 1};
constexpr std::array<unsigned char, 3> kHttp2{2, 'h', '2'};

Descriptor dial(const HostPort& address) {
  const addrinfo wanted{.ai_socktype = SOCK_STREAM};
  addrinfo* first = nullptr;
  if (const int error = getaddrinfo(address.host.c_str(), cat(address.port).c_str(), &wanted, &first);
      error != 0)
    throw Failure(Code::unavailable, gai_strerror(error));
  const std::unique_ptr<addrinfo, decltype(&freeaddrinfo)> owner(first, freeaddrinfo);

  int error = 0;
  for (const addrinfo* entry = first; entry != nullptr; entry = entry->ai_next) {
    auto stream =
        Descriptor::checked(socket(entry->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0), "open a socket");
    for (const int option : {SO_SNDTIMEO, SO_RCVTIMEO})
      setsockopt(stream.get(), SOL_SOCKET, option, &kSocketTimeout, sizeof kSocketTimeout);
    if (connect(stream.get(), entry->ai_addr, entry->ai_addrlen) == 0) return stream;
    error = errno == EINPROGRESS ? ETIMEDOUT : errno;
  }
  throw Failure(Code::unavailable, describe_errno(error));
}

/// Records the first fault in the peer's certificate chain, and lets the handshake continue.
struct ChainCheck {
  int error = X509_V_OK;
  openssl::Certificate bad_certificate;
  bool saw_certificate = false;

  static int verify(X509_STORE_CTX* chain, void* self) {
    ChainCheck& chain_check = *static_cast<ChainCheck*>(self);
    chain_check.saw_certificate = true;
    if (X509_verify_cert(chain) != 1) {
      chain_check.error = X509_STORE_CTX_get_error(chain);
      chain_check.bad_certificate.reset(X509_dup(X509_STORE_CTX_get_current_cert(chain)));
    }
    return 1;
  }
};

std::string try_handshake(const HostPort& address, PeerKind peer_kind, const TlsFiles* own) {
  const Descriptor stream = dial(address);
  const auto context = own != nullptr
                           ? own->client_context()
                           : std::shared_ptr<SSL_CTX>(SSL_CTX_new(TLS_client_method()), SSL_CTX_free);
  openssl::check(context != nullptr, "set up TLS");
  ChainCheck chain_check;
  SSL_CTX_set_cert_verify_callback(context.get(), ChainCheck::verify, &chain_check);
  SSL_CTX_set_alpn_protos(context.get(), kHttp2.data(), kHttp2.size());
  const openssl::Owned<SSL, SSL_free> session(SSL_new(context.get()));
  openssl::check(session && SSL_set_fd(session.get(), stream.get()) == 1, "set up TLS");
  if (peer_kind == PeerKind::etcd) SSL_set1_host(session.get(), address.host.c_str());

  // In TLS 1.3 a client learns that it was refused only when it reads. An HTTP/2 server speaks first.
  char byte = 0;
  int result = SSL_connect(session.get());
  if (result == 1) result = SSL_read(session.get(), &byte, 1);
  const bool hung_up = result != 1 && SSL_get_error(session.get(), result) != SSL_ERROR_WANT_READ;
  ERR_clear_error();

  const char* flag = peer_kind == PeerKind::etcd ? "--etcd-tls-dir" : "--tls-dir";
  if (own == nullptr)
    return chain_check.saw_certificate ? cat("uses TLS and this daemon does not; give this one ", flag) : "";
  if (chain_check.bad_certificate)
    return cat("has a certificate that ",
               describe_fault(chain_check.error, chain_check.bad_certificate.get(), *own));
  if (!hung_up) return "";
  if (!chain_check.saw_certificate)
    return cat("does not use TLS, and this daemon has ", flag, "; use TLS on both");
  if (own->chain.empty())
    return cat("asks for a certificate; put tls.crt and tls.key in ", quote(own->directory));
  return cat("refuses this node's certificate, ", own->describe(),
             "; check that it trusts that CA, and its clock");
}

}  // namespace

std::string diagnose(const std::string& address, PeerKind peer_kind, const TlsFiles* own) {
  try {
    if (own != nullptr) own->check();
    return try_handshake(HostPort::parse(address), peer_kind, own);
  } catch (const Failure& failure) {
    return cat("cannot be reached: ", failure.what());
  }
}

}  // namespace farheap::daemon
