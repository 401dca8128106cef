#include "common/failure.hpp"

#include <sys/resource.h>

#include <cerrno>
#include <system_error>

namespace farheap {

std::string describe_errno(int number) { return std::generic_category().message(number); }

void throw_errno(std::string_view action) {
  const int number = errno;
  const std::string cause = cat("cannot ", action, ": ", describe_errno(number));
  rlimit limit{};
  if (number == EMFILE && getrlimit(RLIMIT_NOFILE, &limit) == 0) {
    throw Failure(Code::exhausted, cause, "; the limit is ", limit.rlim_cur,
                  " descriptors, raise it with `ulimit -n`");
  }
  if (number == ENOMEM && getrlimit(RLIMIT_AS, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY) {
    throw Failure(Code::exhausted, cause, "; address space is limited to ", limit.rlim_cur,
                  " bytes, raise `ulimit -v` or lower the daemon's max_heap");
  }
  const bool exhausted = number == ENOMEM || number == ENFILE || number == ENOSPC;
  throw Failure(exhausted ? Code::exhausted : Code::unavailable, cause);
}

}  // namespace farheap
