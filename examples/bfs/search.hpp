// A rank's share of a breadth-first search, and what its host and GPU versions have in common.
//
// Vertex `v` belongs to rank `v % ranks`. That owner stores the vertex's neighbours and its mark, which says
// at which level it was found. Each rank also has a queue of its own vertices that have been found. A rank
// that reaches a vertex applies up to three atomics on the vertex's owner:
//
//   claim       a compare-and-swap on the mark, which exactly one rank wins
//   take_place  the winner's fetch-add on the length of the queue
//   enqueue     the winner's write to that place
//
// A vertex joins a queue once, so a queue only grows, and each level is a contiguous range of it.
#pragma once

#include <cstdint>

#include "anywhere.hpp"
#include "farheap/farheap.hpp"

/// Vertices are numbered from 0, with no gaps.
using Vertex = std::uint32_t;

/// A vertex's level plus one. Zero means that it has not been found, so new memory needs no initialisation.
using Mark = std::uint32_t;
constexpr Mark kUnseen = 0;

struct Partition {
  std::uint32_t ranks;

  EXAMPLE_ANYWHERE int owner_of(Vertex vertex) const { return static_cast<int>(vertex % ranks); }
  /// The vertex's index among the vertices of its owner.
  EXAMPLE_ANYWHERE std::uint32_t index_of(Vertex vertex) const { return vertex / ranks; }
};

/// One rank's data for the search. Every pointer is to symmetric memory.
struct Search : Partition {
  const std::uint64_t*
      starts;  ///< Vertex `i` of this rank has `neighbours` from `starts[i]` to `starts[i + 1]`.
  const Vertex* neighbours;
  Mark* marks;
  Vertex* queue;
  std::uint32_t* queue_length;
  std::uint32_t* tried;    ///< a bit for each vertex of the graph, so that this rank claims it only once
  std::uint32_t* fetched;  ///< `kClaimsAtOnce` words, for the results of a host thread's atomics

  static constexpr std::uint32_t kClaimsAtOnce = 4096;

  EXAMPLE_ANYWHERE farheap::Update<Mark> claim(Vertex vertex, Mark mark) const {
    return farheap::atomic::compare_swap(&marks[index_of(vertex)], kUnseen, mark);
  }
  EXAMPLE_ANYWHERE farheap::Update<std::uint32_t> take_place() const {
    return farheap::atomic::add(queue_length, 1);
  }
  EXAMPLE_ANYWHERE farheap::Update<Vertex> enqueue(Vertex vertex, std::uint32_t place) const {
    return farheap::atomic::set(&queue[place], vertex);
  }
};

/// The range of this rank's queue that holds one level, and the mark for the next level.
struct Frontier {
  std::uint32_t begin;
  std::uint32_t end;
  Mark next_mark;
};

/// Both functions claim the neighbours of the frontier's vertices. After the next `quiet`, the vertices that
/// this rank has won are in their owners' queues.
void expand_on_host(const farheap::Job& job, const Search& search, const Frontier& frontier);
void expand_on_gpu(const farheap::Job& job, const Search& search, const Frontier& frontier);
