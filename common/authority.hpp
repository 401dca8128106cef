// A certificate authority, and the X.509 certificates that it signs.
#pragma once

#include <string>
#include <vector>

#include "common/openssl.hpp"

namespace farheap {

/// Owns the authority's key and certificate. Its functions throw if OpenSSL fails.
class Authority {
 public:
  /// Creates an authority with a new key and a unique name, valid for `days`.
  explicit Authority(int days);
  /// Derives the key from `secret`. All authorities from one secret have the same name and key, so each
  /// trusts what the others sign.
  Authority(std::string_view secret, int days);
  /// Uses the certificate that belongs to `key`. Throws if there is none, or if it has expired. `directory`
  /// is named in those errors.
  Authority(std::vector<openssl::Certificate> certificates, openssl::Key key, const std::string& directory);

  /// Signs a certificate that serves a node as both server and client. `hosts` are names and IP addresses.
  /// The certificate expires no later than the authority does.
  openssl::Certificate issue(const std::string& node, const std::vector<std::string>& hosts, EVP_PKEY* key,
                             int days) const;
  /// Does the same with the names and the key of `old`.
  openssl::Certificate renew(X509* old, int days) const;
  /// Returns whether the certificate's signature is from this authority's key.
  bool has_signed(X509* certificate) const;

  X509* certificate() const { return certificate_.get(); }
  EVP_PKEY* key() const { return key_.get(); }

 private:
  Authority(openssl::Key key, const std::string& name, int days);

  openssl::Certificate sign_for_node(openssl::Certificate issued) const;

  openssl::Key key_;
  openssl::Certificate certificate_;
};

/// Returns a new P-256 key.
openssl::Key generate_key();
/// Returns whether `host` is a numeric IPv4 or IPv6 address.
bool is_ip_address(const std::string& host);
// These two return the PEM text. A key is not encrypted.
std::string to_pem(X509* certificate);
std::string to_pem(EVP_PKEY* key);

}  // namespace farheap
