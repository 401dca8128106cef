// The one exception type inside farheap. The C ABI turns it into a status and a message.
#pragma once

#include <stdexcept>
#include <string>
#include <string_view>

#include "common/text.hpp"

namespace farheap {

/// The kinds of failure. The numbers are those of `farheap_status`, and travel between processes.
enum class Code {
  invalid_argument = 1,
  unavailable = 2,
  exhausted = 3,
  disagreement = 4,
  timed_out = 5,
  job_failed = 6,
  incompatible = 7,
  internal = 8,
  interrupted = 9,
  not_found = 10,
  name_taken = 11,
  forbidden = 12,
  stale = 13,
  removed = 14,
  peer_lost = 15,
  cancelled = 16,
};

/// An error whose message says what failed, with which values, and what to do. The constructor joins the
/// parts of the message as `cat` does.
class Failure : public std::runtime_error {
 public:
  template <class... Parts>
  explicit Failure(Code code, const Parts&... parts) : std::runtime_error(cat(parts...)), code_(code) {}

  Code code() const { return code_; }

 private:
  Code code_;
};

/// Throws "cannot `action`: ..." for the current `errno`. If a resource limit is the cause, the message names
/// the limit and the fix.
[[noreturn]] void throw_errno(std::string_view action);

/// Returns the system's text for an `errno` value.
std::string describe_errno(int number);

}  // namespace farheap
