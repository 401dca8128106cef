// What one of the doctor's checks has found.
#pragma once

#include <string>
#include <vector>

namespace farheap::cli {

/// The outcome of a check. A warning means that jobs can run, but slowly, or only some of them, or not for
/// long.
enum class Verdict { ok, skipped, warning, failed };

/// One line of the doctor's report.
struct Finding {
  std::string check;
  Verdict verdict;
  std::string text;
  std::string fix = {};  ///< Every warning and every failure has one.
};

using Findings = std::vector<Finding>;

/// Lays an error message out as a finding. farheap writes its errors as "cause; fix", and the two parts are
/// shown on separate lines. `otherwise` is the fix to show for a message that has only a cause. The message
/// never affects the verdict.
inline Finding finding_from(const std::string& check, Verdict verdict, const std::string& error,
                            const std::string& otherwise) {
  const std::size_t split = error.find("; ");
  if (split == std::string::npos) return {check, verdict, error, otherwise};
  return {check, verdict, error.substr(0, split), error.substr(split + 2)};
}

}  // namespace farheap::cli
