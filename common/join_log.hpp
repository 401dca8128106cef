// How ranks tell `farheap run --keep-going` that they are in the job, and how large the job is by now.
#pragma once

#include <fstream>
#include <optional>
#include <set>
#include <string>

#include "common/text.hpp"

namespace farheap {

/// A file to which each process appends a line whenever it joins the job or one of its successors.
class JoinLog {
 public:
  /// The variable that gives a process its `writer`.
  static constexpr const char* kVariable = "FARHEAP_JOIN_LOG";

  struct Summary {
    std::set<int> members;  ///< the processes that have joined
    std::optional<int> last_size;
  };

  explicit JoinLog(std::string path) : path_(std::move(path)) {}

  /// Returns what the process with this number must pass to `append`.
  std::string writer(int process) const { return cat(process, ':', path_); }

  /// Does nothing if `writer` is empty, or if the file is gone with the launcher.
  static void append(const std::string& writer, int size) {
    const std::size_t colon = writer.find(':');
    if (colon == std::string::npos) return;
    std::ofstream(writer.substr(colon + 1), std::ios::app) << cat(writer.substr(0, colon), ' ', size, '\n');
  }

  Summary read() const {
    Summary summary;
    std::ifstream file(path_);
    for (int process = 0, size = 0; file >> process >> size;) {
      summary.members.insert(process);
      summary.last_size = size;
    }
    return summary;
  }

 private:
  std::string path_;
};

}  // namespace farheap
