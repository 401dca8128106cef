// Formats tables for people and JSON for programs. Control characters in a cell are escaped.
#pragma once

#include <algorithm>
#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "common/text.hpp"
#include "tools/terminal/terminal.hpp"

namespace farheap::cli {

/// A JSON value whose keys stay in the order in which they were added.
using Json = nlohmann::ordered_json;

/// The text of one cell of a table, and its style.
struct Cell {
  Cell(std::string its_text, Style its_style = Style::plain) : text(std::move(its_text)), style(its_style) {}
  Cell(const char* its_text) : text(its_text) {}

  std::string text;
  Style style = Style::plain;
  bool is_over_figures = false;  ///< In a heading, it aligns the column on the right.
};

using Row = std::vector<Cell>;

/// Returns the heading for a column of numbers, which is aligned on the right.
Cell figures(std::string heading);
/// Returns `row` in the style of a table's first row.
Row headings(Row row);

/// Aligns the rows in columns. An empty cell is shown as a dash, unless it is text at the end of its row.
std::string format_table(std::vector<Row> rows, std::string_view indent = "");

/// Joins the strings with ", ".
template <class Texts>
std::string with_commas(const Texts& texts) {
  std::string list;
  for (const std::string& text : texts) list += cat(list.empty() ? "" : ", ", text);
  return list;
}

/// Returns `text` as a JSON string, or null if it is empty.
inline Json or_null(const std::string& text) { return text.empty() ? Json() : Json(text); }

/// Returns the text to print for a JSON document.
std::string format_json(const Json& whole);

}  // namespace farheap::cli
