#include "tools/bench/plot.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <map>

#include "common/failure.hpp"
#include "tools/terminal/figures.hpp"

namespace farheap::bench {
namespace {

// In pixels. A band is a title over a panel for each measure, with their legend on the right.
constexpr int kPageTop = 64;
constexpr int kBandHeight = 330;
constexpr int kPanelTop = 54;
constexpr int kPanelWidth = 340;
constexpr int kPanelHeight = 220;
constexpr int kGutter = 90;  // on the left of a panel, for its labels
constexpr int kLegendLeft = 2 * (kGutter + kPanelWidth) + 30;
constexpr int kPageWidth = kLegendLeft + 220;

/// Okabe and Ito's, which people with any kind of colour vision can tell apart.
constexpr std::array kColours{"#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000"};

struct Measure {
  const char* title;
  std::function<std::optional<double>(const Row&)> of;
  std::string (*format)(double);
};

/// Logarithmic, from one power of `base` to another.
class Axis {
 public:
  Axis(const std::vector<double>& values, double base) : base_(base) {
    const auto [least, most] = std::ranges::minmax(values);
    first_ = static_cast<int>(std::floor(exponent(least) + 1e-9));
    last_ = std::max(static_cast<int>(std::ceil(exponent(most) - 1e-9)), first_ + 1);
    stride_ = (last_ - first_ + kMostGaps - 1) / kMostGaps;
    last_ = first_ + static_cast<int>(round_up(last_ - first_, stride_));
  }

  /// How far along an axis of `length` the value lies.
  int place(double value, int length) const {
    return static_cast<int>(std::lround(length * (exponent(value) - first_) / (last_ - first_)));
  }
  std::vector<double> ticks() const {
    std::vector<double> values;
    for (int at = first_; at <= last_; at += stride_) values.push_back(std::pow(base_, at));
    return values;
  }

 private:
  static constexpr int kMostGaps = 6;

  double exponent(double value) const { return std::log(value) / std::log(base_); }

  double base_;
  int first_ = 0;
  int last_ = 0;
  int stride_ = 1;  // between ticks
};

using Curve = std::map<std::uint64_t, Row>;   // by size
using Curves = std::map<std::string, Curve>;  // by name

std::string escaped(const std::string& text) {
  std::string result;
  for (const char c : printable(text))
    result += c == '<' ? "&lt;" : c == '>' ? "&gt;" : c == '&' ? "&amp;" : std::string(1, c);
  return result;
}

std::string svg_text(int x, int y, const std::string& text, std::string_view attributes = "") {
  return cat("<text x='", x, "' y='", y, "' ", attributes, '>', escaped(text), "</text>\n");
}

std::string svg_line(int x, int y, int width, int height, std::string_view stroke) {
  return cat("<path d='M", x, ' ', y, 'l', width, ' ', height, "' ", stroke, "/>\n");
}

std::string svg_at(int x, int y, const std::string& contents) {
  return cat("<g transform='translate(", x, ' ', y, ")'>\n", contents, "</g>\n");
}

/// A name has one colour on the whole page.
class Palette {
 public:
  const char* colour_of(const std::string& name) {
    return kColours.at(numbers_.try_emplace(name, numbers_.size()).first->second % kColours.size());
  }
  /// A get is dashed, since it often lies on its put.
  std::string stroke_of(const std::string& name, const Curve& curve) {
    const bool is_get = curve.begin()->second.operation == "get";
    return cat("fill='none' stroke-width='2' stroke='", colour_of(name), '\'',
               is_get ? " stroke-dasharray='6 4'" : "");
  }

 private:
  std::map<std::string, std::size_t> numbers_;
};

std::string draw_grid(const Axis& across, const Axis& up, const Measure& measure) {
  constexpr std::string_view kGrid = "stroke='#e2e2e2'";
  std::string svg = svg_text(0, -10, measure.title);
  for (const double bytes : across.ticks()) {
    const int x = across.place(bytes, kPanelWidth);
    svg +=
        svg_line(x, 0, 0, kPanelHeight, kGrid) +
        svg_text(x, kPanelHeight + 18, format_size(std::llround(bytes)), "text-anchor='middle' fill='#555'");
  }
  for (const double value : up.ticks()) {
    const int y = kPanelHeight - up.place(value, kPanelHeight);
    std::string label = measure.format(value);
    if (const std::size_t point = label.find('.'); point != std::string::npos && value >= 1e-9)
      label.erase(point, label.find(' ') - point);  // a power of ten needs no decimals
    svg +=
        svg_line(0, y, kPanelWidth, 0, kGrid) + svg_text(-8, y + 4, label, "text-anchor='end' fill='#555'");
  }
  return cat(
      svg,
      svg_text(kPanelWidth / 2, kPanelHeight + 38, "size of a transfer", "text-anchor='middle' fill='#555'"),
      "<rect width='", kPanelWidth, "' height='", kPanelHeight, "' fill='none' stroke='#888'/>\n");
}

/// Nothing if no curve has the measure.
std::string draw_panel(const Curves& curves, const Measure& measure, Palette& palette) {
  std::vector<double> sizes;
  std::vector<double> values;
  for (const auto& [name, rows] : curves) {
    for (const auto& [bytes, row] : rows) {
      sizes.push_back(static_cast<double>(bytes));
      if (measure.of(row) > 0) values.push_back(*measure.of(row));
    }
  }
  if (values.empty()) return "";
  const Axis across(sizes, 2);
  const Axis up(values, 10);
  std::string svg = draw_grid(across, up, measure);
  for (const auto& [name, rows] : curves) {
    std::string points;
    for (const auto& [bytes, row] : rows) {
      const double value = measure.of(row).value_or(0);
      if (value <= 0) continue;
      const int x = across.place(static_cast<double>(bytes), kPanelWidth);
      const int y = kPanelHeight - up.place(value, kPanelHeight);
      points += cat(x, ',', y, ' ');
      svg += cat("<circle cx='", x, "' cy='", y, "' r='3.5' fill='", palette.colour_of(name), "'><title>",
                 escaped(cat(name, ", ", format_size(bytes), ": ", measure.format(value))),
                 "</title></circle>\n");
    }
    if (!points.empty())
      svg += cat("<polyline points='", points, "' ", palette.stroke_of(name, rows), "/>\n");
  }
  return svg;
}

std::string draw_band(const std::string& title, const Curves& curves, Palette& palette) {
  std::string svg = svg_text(20, 20, title, "font-size='15' font-weight='bold'");
  int y = kPanelTop + 8;
  for (const auto& [name, rows] : curves) {
    svg += svg_line(kLegendLeft, y, 26, 0, palette.stroke_of(name, rows)) +
           svg_text(kLegendLeft + 34, y + 4, name);
    y += 22;
  }
  const Measure latency{"Latency, one at a time", &Row::latency_seconds, cli::format_latency};
  const Measure bandwidth{"Bandwidth, many at once", &Row::bytes_per_second, cli::format_bandwidth};
  return svg + svg_at(kGutter, kPanelTop, draw_panel(curves, latency, palette)) +
         svg_at(2 * kGutter + kPanelWidth, kPanelTop, draw_panel(curves, bandwidth, palette));
}

}  // namespace

std::string plot(const std::vector<Row>& rows, const std::string& caption) {
  std::map<std::string, Curves> bands;
  for (const Row& row : rows) {
    if (row.is_by_size) bands[row.title()][cat(row.operation, ", ", row.caller)][row.bytes] = row;
  }
  if (bands.empty())
    throw Failure(Code::invalid_argument,
                  "there is nothing to plot; add host, round-trip or kernel to --tests");

  const int height = kPageTop + static_cast<int>(bands.size()) * kBandHeight;
  std::string svg =
      cat("<svg xmlns='http://www.w3.org/2000/svg' width='", kPageWidth, "' height='", height,
          "' viewBox='0 0 ", kPageWidth, ' ', height, "' font-family='sans-serif' font-size='12'>\n",
          "<rect width='100%' height='100%' fill='white'/>\n",
          svg_text(20, 30, "farheap bench", "font-size='18' font-weight='bold'"),
          svg_text(20, 50, caption, "fill='#555'"));
  Palette palette;
  int top = kPageTop;
  for (const auto& [title, curves] : bands) {
    svg += svg_at(0, top, draw_band(title, curves, palette));
    top += kBandHeight;
  }
  return svg + "</svg>\n";
}

}  // namespace farheap::bench
