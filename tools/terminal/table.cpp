#include "tools/terminal/table.hpp"

namespace farheap::cli {
namespace {

struct Column {
  std::size_t width = 0;
  bool has_figures = false;
};

}  // namespace

Cell figures(std::string heading) {
  Cell cell(std::move(heading));
  cell.is_over_figures = true;
  return cell;
}

Row headings(Row row) {
  for (Cell& cell : row) cell.style = Style::heading;
  return row;
}

std::string format_table(std::vector<Row> rows, std::string_view indent) {
  std::vector<Column> columns;
  for (Row& row : rows) {
    columns.resize(std::max(columns.size(), row.size()));
    if (row.back().text.empty() && !columns[row.size() - 1].has_figures) row.pop_back();
    for (std::size_t i = 0; i < row.size(); ++i) {
      row[i].text =
          row[i].text.empty() ? paint(Style::faint, "-") : paint(row[i].style, printable(row[i].text));
      columns[i].has_figures |= row[i].is_over_figures;
      if (i + 1 < row.size() || columns[i].has_figures)
        columns[i].width = std::max(columns[i].width, width_of(row[i].text));
    }
  }
  std::string text;
  for (const Row& row : rows) {
    for (std::size_t i = 0; i < row.size(); ++i) {
      const bool is_padded = i + 1 < row.size() || columns[i].has_figures;
      const std::string gap(is_padded ? columns[i].width - width_of(row[i].text) : 0, ' ');
      text += cat(i == 0 ? indent : "  ", columns[i].has_figures ? gap + row[i].text : row[i].text + gap);
    }
    text += '\n';
  }
  return text;
}

std::string format_json(const Json& whole) {
  return whole.dump(2, ' ', true, Json::error_handler_t::replace) + '\n';
}

}  // namespace farheap::cli
