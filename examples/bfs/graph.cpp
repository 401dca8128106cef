// Turns a list of edges into lists of neighbours, and searches them without farheap.
#include "graph.hpp"

#include <algorithm>
#include <numeric>
#include <stdexcept>
#include <string>
#include <utility>

namespace {

constexpr std::size_t kMostVertices = std::size_t{1} << 31U;

template <class T>
void sort_without_repeats(std::vector<T>& items) {
  std::sort(items.begin(), items.end());
  items.erase(std::unique(items.begin(), items.end()), items.end());
}

}  // namespace

Graph::Graph(std::vector<Edge> edges) {
  ids_.reserve(2 * edges.size());
  for (const Edge& edge : edges) ids_.insert(ids_.end(), {edge.from, edge.to});
  sort_without_repeats(ids_);
  ids_.shrink_to_fit();
  if (ids_.size() > kMostVertices) {
    throw std::runtime_error("the graph has " + std::to_string(ids_.size()) +
                             " vertices; use one with at most " + std::to_string(kMostVertices));
  }

  std::vector<std::pair<Vertex, Vertex>> arcs;
  arcs.reserve(2 * edges.size());
  for (const Edge& edge : std::exchange(edges, {})) {
    const Vertex from = find(edge.from).value();
    const Vertex to = find(edge.to).value();
    if (from != to) arcs.insert(arcs.end(), {{from, to}, {to, from}});
  }
  sort_without_repeats(arcs);

  starts_.resize(ids_.size() + 1);
  neighbours_.reserve(arcs.size());
  for (const auto& [from, to] : arcs) {
    ++starts_[from + 1];
    neighbours_.push_back(to);
  }
  std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
}

std::optional<Vertex> Graph::find(std::uint64_t id) const {
  const auto found = std::lower_bound(ids_.begin(), ids_.end(), id);
  if (found == ids_.end() || *found != id) return std::nullopt;
  return static_cast<Vertex>(found - ids_.begin());
}

std::vector<Mark> Graph::search_serially(Vertex source) const {
  std::vector<Mark> marks(vertices(), kUnseen);
  std::vector<Vertex> queue{source};
  marks[source] = 1;
  for (std::size_t place = 0; place < queue.size(); ++place) {
    const Vertex vertex = queue[place];
    for (const Vertex neighbour : neighbours_of(vertex)) {
      if (marks[neighbour] != kUnseen) continue;
      marks[neighbour] = marks[vertex] + 1;
      queue.push_back(neighbour);
    }
  }
  return marks;
}
