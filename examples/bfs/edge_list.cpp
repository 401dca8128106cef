// Splits an edge list into lines and columns, and refuses any line that is ambiguous.
#include "edge_list.hpp"

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <cstdio>
#include <cstring>
#include <memory>
#include <stdexcept>
#include <string_view>

#include "command_line.hpp"

namespace {

constexpr std::size_t kLongestLine = 4096;
constexpr std::size_t kLongestQuote = 40;
constexpr std::string_view kBlanks = " \t";
constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
constexpr const char* kMissingId = "a vertex id is missing; fill it in, or delete the line";
constexpr std::size_t kNowhere = std::string_view::npos;

std::string_view trim(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(kBlanks), text.size()));
  return text.substr(0, text.find_last_not_of(kBlanks) + 1);
}

std::string_view unquote(std::string_view text) {
  const bool quoted = text.size() >= 2 && text.front() == '"' && text.back() == '"';
  return quoted ? text.substr(1, text.size() - 2) : text;
}

/// A spreadsheet writes an empty row as commas, and a broken first cell as what looks like a comment.
bool is_skipped(std::string_view line) {
  for (const char* error : {"#DIV/0!", "#N/A", "#NAME?", "#NULL!", "#NUM!", "#REF!", "#VALUE!"}) {
    if (line.starts_with(error)) return false;
  }
  return line.find_first_not_of(", \t") == kNowhere || line.front() == '#' || line.front() == '%';
}

bool is_digits(std::string_view text) {
  return !text.empty() && text.find_first_not_of("0123456789") == kNowhere;
}

bool is_number(std::string_view text) {
  if (text.starts_with('+')) text.remove_prefix(1);
  double number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  return error != std::errc::invalid_argument && end == text.data() + text.size();
}

struct CloseFile {
  void operator()(std::FILE* file) const { std::fclose(file); }
};

class Reader {
 public:
  explicit Reader(const std::string& path) : name_(quote(path)), file_(std::fopen(path.c_str(), "rb")) {
    if (!file_) refuse_file();
  }

  std::vector<Edge> read() {
    std::vector<Edge> edges;
    while (next_line()) {
      std::string_view line = line_;
      if (line.starts_with(kByteOrderMark)) line.remove_prefix(kByteOrderMark.size());
      line = trim(line);
      if (line.starts_with("%%MatrixMarket"))
        refuse("this is a Matrix Market file; delete this line and the line that gives the matrix's size");
      if (!is_skipped(line)) edges.push_back(edge_of(line));
    }
    if (edges.empty())
      throw std::runtime_error(name_ + " has no edges; list one on each line, such as '0 1'");
    return edges;
  }

 private:
  [[noreturn]] void refuse_file() const {
    const std::string cause = std::strerror(errno);
    throw std::runtime_error("cannot read " + name_ + ": " + cause +
                             "; name an edge list that rank 0 can read");
  }

  [[noreturn]] void refuse(const std::string& why) const {
    throw std::runtime_error(name_ + " line " + std::to_string(line_number_) + ": " + why);
  }

  [[noreturn]] void refuse(std::string_view text, const std::string& why) const {
    refuse(quote(text, kLongestQuote) + " " + why);
  }

  /// A line ends with LF, CRLF, CR or the file. Returns false if there is none.
  bool next_line() {
    line_.clear();
    ++line_number_;
    int byte = std::getc(file_.get());
    if (byte == '\n' && after_return_) byte = std::getc(file_.get());
    for (; byte != EOF && byte != '\n' && byte != '\r'; byte = std::getc(file_.get())) {
      line_ += static_cast<char>(byte);
      if (line_.size() > kLongestLine) break;
    }
    if (std::ferror(file_.get()) != 0) refuse_file();
    after_return_ = byte == '\r';
    require_text();
    return byte != EOF || !line_.empty();
  }

  void require_text() const {
    if (line_number_ == 1 && line_.starts_with("\x1f\x8b"))
      refuse("this is a gzip file; unpack it with gunzip");
    if (line_.starts_with("\xff\xfe") || line_.starts_with("\xfe\xff") || line_.find('\0') != kNowhere)
      refuse("this is UTF-16 or binary data; save the edge list as UTF-8 text");
    if (line_.size() > kLongestLine)
      refuse("it is longer than " + std::to_string(kLongestLine) +
             " bytes; put each edge on a line of its own");
  }

  /// A line has one kind of separator, or `1,000 2` would be read as an edge from 1 to 0.
  void split(std::string_view line) {
    const bool has_commas = line.find(',') != kNowhere;
    columns_.clear();
    for (std::string_view rest = line; !rest.empty();) {
      const std::size_t end = std::min(rest.find_first_of(has_commas ? "," : kBlanks), rest.size());
      columns_.push_back(unquote(trim(rest.substr(0, end))));
      if (columns_.back().find_first_of(kBlanks) != kNowhere) {
        refuse(line,
               "has both commas and blanks as separators; use one kind, write numbers without commas, and "
               "start a heading with #");
      }
      rest = trim(rest.substr(std::min(end + 1, rest.size())));
    }
  }

  Edge edge_of(std::string_view line) {
    if (line.find_first_of(";|") != kNowhere)
      refuse(line, "has an unknown separator; use spaces, tabs or commas, and start a heading with #");
    split(line);
    if (columns_.size() < 2 || columns_.size() > 3) {
      refuse(line, "has " + std::to_string(columns_.size()) +
                       (columns_.size() == 1 ? " column" : " columns") +
                       "; give two vertex ids and at most a weight, and start any other line with #");
    }
    // Among edges with weights, a gap between tabs is an empty cell, and the weight must not move into it.
    has_weights_ |= columns_.size() == 3;
    if (has_weights_ && columns_.size() == 2 && (line_.starts_with('\t') || line.find("\t\t") != kNowhere))
      refuse(kMissingId);
    const Edge edge{id_of(columns_[0]), id_of(columns_[1])};
    if (columns_.size() == 3 && !columns_[2].empty() && !is_number(columns_[2]))
      refuse(columns_[2], "is not a weight; make the third column a number, or remove it");
    return edge;
  }

  std::uint64_t id_of(std::string_view text) const {
    if (text.empty()) refuse(kMissingId);
    if (text.front() == '-' && is_digits(text.substr(1))) refuse(text, "is negative; number vertices from 0");
    if (!is_digits(text))
      refuse(text, "is not a vertex id; write ids with digits alone, and start a heading with #");
    std::uint64_t id = 0;
    if (std::from_chars(text.data(), text.data() + text.size(), id).ec != std::errc())
      refuse(text, "does not fit in 64 bits; use ids up to " + std::to_string(UINT64_MAX));
    return id;
  }

  std::string name_;
  std::unique_ptr<std::FILE, CloseFile> file_;
  std::string line_;
  std::vector<std::string_view> columns_;
  std::uint64_t line_number_ = 0;
  bool after_return_ = false;
  bool has_weights_ = false;
};

}  // namespace

std::vector<Edge> read_edge_list(const std::string& path) { return Reader(path).read(); }
