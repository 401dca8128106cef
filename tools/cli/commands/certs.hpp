// `farheap certs`: a cluster's CA, and a directory for each node that `farheapd --tls-dir` takes as it is.
#pragma once

#include <string>
#include <vector>

namespace farheap::cli {

struct CertsOptions {
  std::string directory;
  std::vector<std::string> nodes;  ///< each NAME or NAME=HOST,HOST...
  int days = 365;
  bool renew = false;
};

/// Checks everything before it writes anything, and returns a line for each thing that it made.
std::string make_certificates(const CertsOptions& options, bool json);

}  // namespace farheap::cli
