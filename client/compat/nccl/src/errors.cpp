#include "client/compat/nccl/src/errors.hpp"

#include <array>
#include <mutex>

#include "client/compat/runtime/ending.hpp"

namespace farheap::nccl {
namespace {

/// One thread's error is often read by another. It is never destroyed, so exit handlers can make calls.
struct LastError {
  std::mutex mutex;
  std::string text;
};

LastError& last_error() {
  static auto* error = new LastError;
  return *error;
}

ncclResult_t result_of(Code code) {
  switch (code) {
    case Code::invalid_argument:
      return ncclInvalidArgument;
    case Code::disagreement:
    case kMisuse:
      return ncclInvalidUsage;
    case Code::job_failed:
      return ncclRemoteError;
    case Code::internal:
      return ncclInternalError;
    default:
      return ncclSystemError;
  }
}

}  // namespace

void must(farheap_status status) {
  if (status != FARHEAP_OK) throw Failure(static_cast<Code>(status), farheap_last_error());
}

void keep_error(std::string_view call, std::string_view reason) {
  const std::scoped_lock lock(last_error().mutex);
  last_error().text = cat("farheap: ", call, ": ", reason);
}

void log_error(std::string_view call, std::string_view reason) {
  keep_error(call, reason);
  compat::print_error(cat(call, ": ", reason));
}

ncclResult_t report_exception(std::string_view call) noexcept {
  try {
    throw;
  } catch (const Failure& failure) {
    log_error(call, failure.what());
    return result_of(failure.code());
  } catch (const std::exception& error) {
    log_error(call, error.what());
    return ncclSystemError;
  }
}

}  // namespace farheap::nccl

const char* ncclGetLastError(ncclComm_t /*comm*/) {
  thread_local std::array<char, 4096> copy;
  auto& [mutex, text] = farheap::nccl::last_error();
  const std::scoped_lock lock(mutex);
  copy.at(text.copy(copy.data(), copy.size() - 1)) = '\0';
  return copy.data();
}

const char* ncclGetErrorString(ncclResult_t result) {
  static constexpr std::array kTexts{"no error",
                                     "a call of CUDA has failed",
                                     "a daemon, a GPU or memory is unavailable",
                                     "an internal error of farheap",
                                     "invalid argument",
                                     "invalid usage",
                                     "the communicator has failed, as when a rank dies",
                                     "the operation is in progress"};
  const auto index = static_cast<std::size_t>(result);
  return index < kTexts.size() ? kTexts.at(index) : "an unknown result";
}
