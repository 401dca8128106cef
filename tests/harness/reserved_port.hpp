// A port that nobody else is given while this lives, and on which a server that sets SO_REUSEADDR can listen.
#pragma once

#include <string>

#include "common/descriptor.hpp"

namespace farheap::testing {

/// Holds a free TCP port of `host`.
class ReservedPort {
 public:
  explicit ReservedPort(const std::string& host = "127.0.0.1");
  /// The port as HOST:PORT.
  const std::string& address() const { return address_; }

 private:
  Descriptor socket_;
  std::string address_;
};

}  // namespace farheap::testing
