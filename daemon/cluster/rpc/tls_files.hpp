// The contents of a TLS directory, whose files are named as in a Kubernetes TLS secret, and whether they are
// fit for use.
#pragma once

#include <chrono>
#include <memory>
#include <string>

struct ssl_ctx_st;
struct x509_st;

namespace farheap::daemon {

/// Who is at the other end. A daemon is anyone with a certificate from a trusted CA, at whatever address.
/// etcd's certificate must name its host, and it may not ask for ours.
enum class PeerKind { daemon, etcd };

struct TlsFiles {
  PeerKind peer_kind;
  std::string directory;    ///< empty if they are derived
  std::string authorities;  ///< ca.crt
  std::string chain;        ///< tls.crt: this node's certificate, then those of intermediate CAs
  std::string key;          ///< tls.key

  static TlsFiles read(const std::string& directory, PeerKind peer_kind);
  /// With no files: a new key for `node`, and a certificate from the CA that all derive from `secret`.
  static TlsFiles derive(const std::string& secret, const std::string& node);
  bool operator==(const TlsFiles&) const = default;

  /// Throws unless the files are whole, belong together and are valid now.
  void check() const;
  /// When the certificate ends, if there is one.
  std::chrono::system_clock::time_point expiry() const;
  /// Whom the certificate names, who signed it, and until when it holds.
  std::string describe() const;
  /// For connections that OpenSSL makes without gRPC.
  std::shared_ptr<ssl_ctx_st> client_context() const;

  std::string path(const char* name) const { return directory + '/' + name; }
};

/// Completes "the certificate ..." for an X509_V_ERR code, with the fix. `bad_certificate` is the one in the
/// chain that has the fault.
std::string describe_fault(long error, const x509_st* bad_certificate, const TlsFiles& own);

}  // namespace farheap::daemon
