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
  /// Numbers the vertices in order of id. It drops repeated edges and self-loops, but keeps their vertices.
  explicit Graph(std::vector<Edge> edges);

  Vertex vertices() const { return static_cast<Vertex>(ids_.size()); }
  std::uint64_t edges() const { return neighbours_.size() / 2; }
  std::uint64_t id_of(Vertex vertex) const { return ids_[vertex]; }
  std::optional<Vertex> find(std::uint64_t id) const;
  std::span<const Vertex> neighbours_of(Vertex vertex) const {
    return {neighbours_.data() + starts_[vertex], neighbours_.data() + starts_[vertex + 1]};
  }

  /// Returns every vertex's mark after a search by one thread, to check the parallel search against.
  std::vector<Mark> search_serially(Vertex source) const;

 private:
  std::vector<std::uint64_t> ids_;
  std::vector<std::uint64_t> starts_;
  std::vector<Vertex> neighbours_;
};
