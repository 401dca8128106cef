// Columns of text for people, and JSON for programs. Whatever is in a cell stays text.
#pragma once

#include <algorithm>
#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "common/text.hpp"
#include "tools/terminal/terminal.hpp"

namespace farheap::cli {

using Json = nlohmann::ordered_json;

struct Cell {
  Cell(std::string its_text, Style its_style = Style::plain) : text(std::move(its_text)), style(its_style) {}
  Cell(const char* its_text) : text(its_text) {}

  std::string text;
  Style style = Style::plain;
  bool is_over_figures = false;  ///< its column is aligned on the right
};

using Row = std::vector<Cell>;

/// The heading of a column of figures.
Cell figures(std::string heading);
/// Makes a table's first row stand out.
Row headings(Row row);

/// An empty cell shows as a dash, unless it is text at the end of its row.
std::string format_table(std::vector<Row> rows, std::string_view indent = "");

template <class Texts>
std::string with_commas(const Texts& texts) {
  std::string list;
  for (const std::string& text : texts) list += cat(list.empty() ? "" : ", ", text);
  return list;
}

inline Json or_null(const std::string& text) { return text.empty() ? Json() : Json(text); }

std::string format_json(const Json& whole);

}  // namespace farheap::cli
