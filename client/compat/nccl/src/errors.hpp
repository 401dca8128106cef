// Turns exceptions into NCCL's results, and keeps the text of the last one.
#pragma once

#include <nccl.h>

#include <string_view>

#include "common/failure.hpp"
#include "farheap/farheap.h"

namespace farheap::nccl {

/// The code of a call that is valid in itself, but not now or not on farheap. It becomes `ncclInvalidUsage`.
inline constexpr Code kMisuse = Code::incompatible;

/// Throws libfarheap's last error unless `status` is success.
void must(farheap_status status);

/// Returns what `pointer` points to, or throws.
template <class Pointee>
Pointee& given(Pointee* pointer, std::string_view name) {
  if (pointer == nullptr) throw Failure(Code::invalid_argument, name, " is null");
  return *pointer;
}

/// Keeps an error for `ncclGetLastError`.
void keep_error(std::string_view call, std::string_view reason);
/// Keeps an error in that way, and prints it.
void log_error(std::string_view call, std::string_view reason);
/// Logs the exception that is being handled, and returns its result.
ncclResult_t report_exception(std::string_view call) noexcept;

/// Runs `body` as the function `call` of the interface.
template <class Body>
ncclResult_t guarded(std::string_view call, Body body) noexcept {
  try {
    body();
    return ncclSuccess;
  } catch (...) {
    return report_exception(call);
  }
}

}  // namespace farheap::nccl
