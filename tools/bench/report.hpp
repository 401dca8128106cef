// The rows of the benchmark, printed as a table while it runs or as JSON at its end.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "tools/terminal/progress_bar.hpp"

namespace farheap::bench {

struct Row {
  std::string operation;
  std::string caller;
  std::string memory;
  std::string path;
  std::uint64_t bytes = 0;
  std::optional<double> latency_seconds = {};
  std::optional<double> per_second = {};       ///< operations, when many are under way
  std::optional<double> copy_per_second = {};  ///< the same for a plain local copy of that size
  std::optional<double> p99_seconds = {};
  bool is_by_size = false;  ///< it is a point of a curve that can be plotted

  /// Of the table or the plot that it is in.
  std::string title() const { return (memory == "gpu" ? "GPU memory, " : "Host memory, ") + path + " path"; }
  std::optional<double> bytes_per_second() const {
    return per_second ? std::optional(*per_second * static_cast<double>(bytes)) : std::nullopt;
  }
  std::optional<double> ratio_to_copy() const {
    return per_second && copy_per_second ? std::optional(*per_second / *copy_per_second) : std::nullopt;
  }
};

class Report {
 public:
  explicit Report(bool json) : json_(json) {}

  /// This comes first, and says how often `begin` will be called.
  void start(const std::string& note, std::size_t steps);
  /// `is_by_size` goes for all rows of the step.
  void begin(const std::string& step, bool is_by_size);
  void add(const Row& row);
  void finish();

  const std::vector<Row>& rows() const { return rows_; }

 private:
  bool json_;
  bool is_by_size_ = false;
  std::string note_;
  std::vector<Row> rows_;
  std::optional<cli::ProgressBar> progress_;
};

}  // namespace farheap::bench
