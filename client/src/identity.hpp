// Who a process is in its job, from its options and then its environment.
#pragma once

#include <cstdint>
#include <string>

#include "farheap/farheap.h"

namespace farheap::client {

struct Identity {
  std::string socket;
  std::string name;
  std::string secret;
  int rank = 0;
  int size = 0;
  std::uint64_t join_timeout_ns = 0;
  std::uint64_t timeout_ns = 0;
  bool verbose = false;
};

/// `options` may be null. A rank and a size are never guessed.
Identity identify(const farheap_options* options);

}  // namespace farheap::client
