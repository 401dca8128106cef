#include "tools/bench/report.hpp"

#include <array>
#include <iostream>

#include "tools/terminal/figures.hpp"
#include "tools/terminal/table.hpp"

namespace farheap::bench {
namespace {

using Line = std::array<std::string, 8>;

/// Rows are printed as they come, so the widths are fixed. Figures, which are aligned on the right, come
/// last.
std::string format_line(const Line& cells, cli::Style style) {
  constexpr std::array<std::size_t, 8> kWidths{10, 20, 7, 7, 9, 8, 6, 7};
  constexpr std::size_t kFirstFigure = 2;
  std::string text;
  for (std::size_t i = 0; i < cells.size(); ++i) {
    const std::string cell =
        cells[i].empty() ? cli::paint(cli::Style::faint, "-") : cli::paint(style, cells[i]);
    const std::string gap(kWidths[i] - std::min(kWidths[i], cli::width_of(cell)), ' ');
    text += cat(i > 0 ? "  " : "", i < kFirstFigure ? cell + gap : gap + cell);
  }
  return text + '\n';
}

std::string row_as_text(const Row& row) {
  const auto shown = [](std::optional<double> value, std::string (*format)(double)) {
    return value ? format(*value) : "";
  };
  return format_line(
      {row.operation, row.caller, format_size(row.bytes), shown(row.latency_seconds, cli::format_latency),
       shown(row.bytes_per_second(), cli::format_bandwidth), shown(row.per_second, cli::format_rate),
       shown(row.ratio_to_copy(), cli::format_figure), shown(row.p99_seconds, cli::format_latency)},
      cli::Style::plain);
}

cli::Json row_as_json(const Row& row) {
  const auto scaled = [](std::optional<double> value, double factor) {
    return value ? cli::Json(*value * factor) : cli::Json();
  };
  return {{"operation", row.operation},
          {"caller", row.caller},
          {"memory", row.memory},
          {"path", row.path},
          {"bytes", row.bytes},
          {"latency_us", scaled(row.latency_seconds, 1e6)},
          {"gigabytes_per_second", scaled(row.bytes_per_second(), 1e-9)},
          {"million_per_second", scaled(row.per_second, 1e-6)},
          {"ratio_to_copy", scaled(row.ratio_to_copy(), 1)},
          {"p99_us", scaled(row.p99_seconds, 1e6)}};
}

}  // namespace

void Report::start(const std::string& note, std::size_t steps) {
  note_ = note;
  progress_.emplace(steps);
  if (!json_) progress_->print(note + '\n');
}

void Report::begin(const std::string& step, bool is_by_size) {
  is_by_size_ = is_by_size;
  progress_->begin(step);
}

void Report::add(const Row& row) {
  const bool starts_table = rows_.empty() || rows_.back().title() != row.title();
  rows_.emplace_back(row).is_by_size = is_by_size_;
  if (json_) return;
  const Line headings{"OPERATION", "CALLER", "SIZE", "LATENCY", "BANDWIDTH", "RATE", "X COPY", "P99"};
  if (starts_table)
    progress_->print(cat('\n', row.title(), '\n', format_line(headings, cli::Style::heading)));
  progress_->print(row_as_text(row));
}

void Report::finish() {
  progress_.reset();
  if (!json_) return;
  cli::Json rows = cli::Json::array();
  for (const Row& row : rows_) rows.push_back(row_as_json(row));
  std::cout << cli::format_json({{"notes", cli::Json::array({note_})}, {"rows", rows}}) << std::flush;
}

}  // namespace farheap::bench
