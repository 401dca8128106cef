// Who a process is in its job, from its options and then its environment.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "client/src/base/hooks.hpp"
#include "client/src/bootstrap/unique_id.hpp"

namespace farheap::client {

struct Identity {
  std::string socket;  ///< empty unless one is named
  std::string name;
  std::string secret;
  int rank = 0;
  int size = 0;
  std::string source;  ///< of the rank and the size
  std::optional<UniqueId> id;
  bool may_span_machines = false;  ///< all ranks of a job agree on it
  std::string nics;
  std::uint64_t join_timeout_ns = 0;
  std::uint64_t timeout_ns = 0;
  std::uint64_t wait_report_ns = 0;  ///< how often a collective call logs whom it waits for
  Hooks hooks;
  bool checks = false;
  /// Set for a job of survivors: how long this try to join it may take. Its secret is new, so it is not
  /// counted among the joins of its name.
  std::optional<std::uint64_t> regroup_ns;
};

/// For a process that is in no job. Its size is 0.
Identity identify_process(const char* socket, const farheap_hooks& hooks);
/// `options` may be null. A rank and a size are never guessed.
Identity identify(const farheap_options* options);

}  // namespace farheap::client
