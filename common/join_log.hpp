// How ranks tell `farheap run --keep-going` that they are in the job, and how large the job is by now.
#pragma once

#include <fstream>
#include <map>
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
    std::set<int> members;       ///< the processes that have joined
    std::set<int> last_members;  ///< those that have joined the last job
    std::optional<int> last_size;
  };

  explicit JoinLog(std::string path) : path_(std::move(path)) {}

  /// Returns what the process with this number must pass to `append`.
  std::string writer(int process) const { return cat(process, ':', path_); }

  /// Does nothing if `writer` is empty, or if the file is gone with the launcher.
  static void append(const std::string& writer, std::uint64_t job_tag, int size) {
    const std::size_t colon = writer.find(':');
    if (colon == std::string::npos) return;
    std::ofstream(writer.substr(colon + 1), std::ios::app)
        << cat(writer.substr(0, colon), ' ', job_tag, ' ', size, '\n');
  }

  Summary read() const {
    Summary summary;
    std::ifstream file(path_);
    std::map<std::uint64_t, std::set<int>> jobs;
    std::uint64_t tag = 0;
    std::uint64_t last_tag = 0;
    for (int process = 0, size = 0; file >> process >> tag >> size;) {
      if (!jobs.contains(tag)) {
        last_tag = tag;
        summary.last_size = size;
      }
      jobs[tag].insert(process);
      summary.members.insert(process);
    }
    summary.last_members = jobs[last_tag];
    return summary;
  }

 private:
  std::string path_;
};

}  // namespace farheap
