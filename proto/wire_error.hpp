// Carries a `Failure` from one process to another.
#pragma once

#include "common/failure.hpp"
#include "proto/attach.pb.h"
#include "proto/limits.hpp"

namespace farheap {

/// Returns the failure's code and text. A text that is too long for a message is cut short.
inline wire::Error to_wire_error(const Failure& failure) {
  wire::Error error;
  error.set_code(static_cast<std::uint32_t>(failure.code()));
  error.set_text(std::string(failure.what()).substr(0, kMaxReasonBytes));
  return error;
}

/// Accepts any error from another process. A code that cannot travel becomes `internal`, and the text is cut
/// short and made printable.
inline Failure to_failure(const wire::Error& error) {
  const bool known = error.code() >= 1 && error.code() <= static_cast<std::uint32_t>(Code::peer_lost) &&
                     error.code() != static_cast<std::uint32_t>(Code::interrupted);
  return Failure(known ? static_cast<Code>(error.code()) : Code::internal,
                 printable(error.text().substr(0, kMaxReasonBytes)));
}

}  // namespace farheap
