// Works out a process's job, rank and settings, from its options and then from its environment.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>

#include "client/src/base/hooks.hpp"
#include "client/src/bootstrap/unique_id.hpp"

namespace farheap::client {

/// The size of `farheap_options` in the first release.
inline constexpr std::size_t kFirstOptionsBytes = 56;

/// All that a process needs to know before it connects to a daemon.
struct Identity {
  std::string socket;  ///< It is empty until the user has named one, or a daemon has been found.
  std::string name;
  std::string secret;
  std::string first_secret;  ///< The secret before any regrouping or admission.
  int rank = 0;
  int size = 0;
  std::string source;  ///< Where the rank and the size came from.
  std::optional<UniqueId> id;
  bool may_span_machines = false;  ///< All ranks of a job agree on it.
  std::string nics;
  std::uint64_t join_timeout_ns = 0;
  std::uint64_t timeout_ns = 0;
  std::uint64_t wait_report_ns = 0;  ///< How often a collective call logs whom it waits for.
  Hooks hooks;
  bool checks = false;
  bool is_replacement = false;
  std::uint64_t max_heap = 0;  ///< With 0, the daemon's setting applies.
  std::string join_log;        ///< What `JoinLog::append` needs, if `farheap run` follows this job.
  /// For a job that is made from another, how long this attempt to join it may take. Such a job has a new
  /// secret, so it does not count among the joins of its name.
  std::optional<std::uint64_t> attempt_ns;

  /// The timeout as a time that can be added to the clock.
  Duration join_timeout() const { return Duration(std::min(join_timeout_ns, std::uint64_t{1} << 61U)); }
};

/// Returns the identity of a process that is in no job. Its size is 0. `socket` may be null.
Identity identify_process(const char* socket, const farheap_hooks& hooks);
/// Returns the identity of a rank. `options` may be null. It never guesses a rank or a size, and throws if
/// they are missing or if a value is invalid.
Identity identify(const farheap_options* options);

}  // namespace farheap::client
