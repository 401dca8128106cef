// A whole undirected graph in one process's memory.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "edge_list.hpp"
#include "search.hpp"

class Graph {
 public:
  /// Drops repeated edges and self-loops, but not their vertices, which it numbers in order of id.
  explicit Graph(std::vector<Edge> edges);

  Vertex vertices() const { return static_cast<Vertex>(ids_.size()); }
  std::uint64_t edges() const { return neighbours_.size() / 2; }
  std::uint64_t id_of(Vertex vertex) const { return ids_[vertex]; }
  std::optional<Vertex> find(std::uint64_t id) const;
  std::span<const Vertex> neighbours_of(Vertex vertex) const {
    return {neighbours_.data() + starts_[vertex], neighbours_.data() + starts_[vertex + 1]};
  }

  /// Every vertex's mark after a search by one thread.
  std::vector<Mark> search_serially(Vertex source) const;

 private:
  std::vector<std::uint64_t> ids_;
  std::vector<std::uint64_t> starts_;
  std::vector<Vertex> neighbours_;
};
