// Reads and validates a TLS directory, whose files are named as in a Kubernetes TLS secret.
#pragma once

#include <chrono>
#include <memory>
#include <string>

struct ssl_ctx_st;
struct x509_st;

namespace farheap::daemon {

/// Who is at the other end of a connection. A daemon may be anyone with a certificate from a trusted CA, at
/// any address. The certificate of etcd must name its host, and etcd need not ask for a client certificate.
enum class PeerKind { daemon, etcd };

/// The contents of the three files, in PEM.
struct TlsFiles {
  PeerKind peer_kind;
  std::string directory;    ///< empty if they are derived
  std::string authorities;  ///< ca.crt
  std::string chain;        ///< tls.crt: this node's certificate, then those of intermediate CAs
  std::string key;          ///< tls.key

  /// Reads a directory. It throws if a required file is missing, or if other users can open the key.
  static TlsFiles read(const std::string& directory, PeerKind peer_kind);
  /// Creates credentials without files: a new key for `node`, and a certificate from the CA that every daemon
  /// derives from `secret`.
  static TlsFiles derive(const std::string& secret, const std::string& node);
  bool operator==(const TlsFiles&) const = default;

  /// Throws unless the files are complete, belong together and are valid at this moment.
  void check() const;
  /// Returns when the certificate expires, or the latest possible time if there is no certificate.
  std::chrono::system_clock::time_point expiry() const;
  /// Returns the certificate's subject, issuer and expiry in words.
  std::string describe() const;
  /// Returns an OpenSSL context with these files, for connections that are made without gRPC.
  std::shared_ptr<ssl_ctx_st> client_context() const;

  std::string path(const char* name) const { return directory + '/' + name; }
};

/// Explains an X509_V_ERR code and its fix, in words that follow "the certificate". `bad_certificate` is the
/// certificate in the chain that has the fault.
std::string describe_fault(long error, const x509_st* bad_certificate, const TlsFiles& own);

}  // namespace farheap::daemon
