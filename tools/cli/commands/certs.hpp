// `farheap certs`: creates a cluster's certificate authority, and for each node a directory to pass to
// `farheapd --tls-dir`.
#pragma once

#include <string>
#include <vector>

namespace farheap::cli {

/// The arguments of `farheap certs`.
struct CertsOptions {
  std::string directory;
  std::vector<std::string> nodes;  ///< Each is NAME or NAME=HOST,HOST...
  int days = 365;
  bool renew = false;
};

/// Creates or renews the certificates, and returns a report to print. It checks all its arguments before it
/// writes any file.
std::string make_certificates(const CertsOptions& options, bool json);

}  // namespace farheap::cli
