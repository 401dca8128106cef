#include "daemon/memory/link_override.hpp"

#include <sstream>

#include "common/environment.hpp"
#include "common/failure.hpp"

namespace farheap::daemon {

LinkOverride::LinkOverride() {
  std::istringstream matrix(variable(kVariable).value_or(""));
  for (std::string row; std::getline(matrix, row, ',');) rows_.push_back(row);
  for (const std::string& row : rows_) {
    if (row.size() != rows_.size() || row.find_first_not_of("-NP.") != std::string::npos) {
      throw Failure(Code::invalid_argument, kVariable, " has the row ", quote(row), "; give each row ",
                    rows_.size(), " of the letters -NP. or unset the variable");
    }
  }
}

GpuPath LinkOverride::limit(GpuPath path, std::uint32_t from, std::uint32_t to) const {
  const char letter = is_empty() ? '-' : rows_[from % rows_.size()][to % rows_.size()];
  if (letter == '.') return GpuPath::proxied(cat("the daemon's ", kVariable, " takes the link away"));
  if (letter == 'P') path.native_atomics = false;
  return path;
}

}  // namespace farheap::daemon
