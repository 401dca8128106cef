// The rows of the benchmark, printed as a table while it runs or as JSON at its end.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "tools/terminal/progress_bar.hpp"

namespace farheap::bench {

/// The results for one operation, caller, kind of memory, path and size.
struct Row {
  std::string operation;
  std::string caller;
  std::string memory;
  std::string path;
  std::uint64_t bytes = 0;
  std::optional<double> latency_seconds = {};
  std::optional<double> per_second = {};       ///< Operations per second, with many in flight.
  std::optional<double> copy_per_second = {};  ///< The same rate for a plain local copy.
  std::optional<double> p99_seconds = {};
  bool is_by_size = false;  ///< The row is one point of a curve over sizes.

  /// The title of the table or plot that the row belongs to.
  std::string title() const { return (memory == "gpu" ? "GPU memory, " : "Host memory, ") + path + " path"; }
  std::optional<double> bytes_per_second() const {
    return per_second ? std::optional(*per_second * static_cast<double>(bytes)) : std::nullopt;
  }
  std::optional<double> ratio_to_copy() const {
    return per_second && copy_per_second ? std::optional(*per_second / *copy_per_second) : std::nullopt;
  }
};

/// Collects rank 0's rows and prints them, under a progress bar.
class Report {
 public:
  explicit Report(bool json) : json_(json) {}

  /// Call this first. `note` is printed above the tables, and `steps` is how often `begin` will be called.
  void start(const std::string& note, std::size_t steps);
  /// Starts a step. `is_by_size` applies to all the rows that are added in it.
  void begin(const std::string& step, bool is_by_size);
  /// Adds a row, and prints it at once unless the output is JSON.
  void add(const Row& row);
  /// Removes the progress bar, and prints the JSON if that was chosen.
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
