// Reads a file that is expected to be small.
#pragma once

#include <fcntl.h>

#include <string>

#include "common/descriptor.hpp"
#include "common/units.hpp"

namespace farheap {

/// Returns the file's contents, and throws if it cannot be read or is longer than `limit`. `what` names the
/// file's role in messages.
inline std::string read_small_file(const std::string& path, std::string_view what, std::size_t limit) {
  const std::string action = cat("read the ", what, ' ', quote(path));
  const auto file = Descriptor::checked(open(path.c_str(), O_RDONLY | O_CLOEXEC), action);
  std::string contents(limit + 1, '\0');
  std::size_t size = 0;
  while (size <= limit) {
    const ssize_t got = read(file.get(), contents.data() + size, contents.size() - size);
    if (got < 0) throw_errno(action);
    if (got == 0) return contents.substr(0, size);
    size += static_cast<std::size_t>(got);
  }
  throw Failure(Code::invalid_argument, "cannot ", action, ": it is longer than the limit of ",
                format_size(limit));
}

}  // namespace farheap
