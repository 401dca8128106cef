// Reads the edges of a graph from a text file.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

/// The format that `read_edge_list` accepts, for the help text.
inline constexpr const char* kEdgeListFormat =
    R"(EDGE_LIST is ASCII or UTF-8 text with an edge on each line: two vertex ids and an optional weight, which is
ignored, separated either by spaces and tabs or by commas. An id is a whole number from 0 to 2^64 - 1. Blank
lines, and lines that start with # or %, are skipped. A line has at most 4096 bytes.)";

struct Edge {
  std::uint64_t from;
  std::uint64_t to;
};

/// Returns the edges in the order of the file. If the file is malformed or has no edge, it throws an error
/// that gives the line, the cause and the fix.
std::vector<Edge> read_edge_list(const std::string& path);
