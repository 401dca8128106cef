// A rank's share of a breadth-first search, and what its host and GPU versions have in common.
//
// Vertices are dealt to the ranks in turn. A vertex's owner keeps its neighbours and its mark, and has a
// queue of its vertices that have been found. Any rank may come upon a vertex, and then makes up to three
// atomics on the owner:
//
//   claim       a compare-and-swap on the mark, which exactly one rank wins
//   take_place  the winner's fetch-add on the length of the queue
//   enqueue     the winner's write to that place
//
// A vertex joins a queue once, so a queue only grows, and each level is a stretch of it.
#pragma once

#include <cstdint>

#include "anywhere.hpp"
#include "farheap/farheap.hpp"

/// Vertices are numbered from 0, with no gaps.
using Vertex = std::uint32_t;

/// One more than a vertex's level, so that new memory is all `kUnseen`.
using Mark = std::uint32_t;
constexpr Mark kUnseen = 0;

struct Partition {
  std::uint32_t ranks;

  EXAMPLE_ANYWHERE int owner_of(Vertex vertex) const { return static_cast<int>(vertex % ranks); }
  /// Among its owner's vertices.
  EXAMPLE_ANYWHERE std::uint32_t index_of(Vertex vertex) const { return vertex / ranks; }
};

/// Every pointer is into an allocation.
struct Search : Partition {
  const std::uint64_t* starts;  ///< where each own vertex's neighbours start, and where the last one's end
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

/// The stretch of this rank's queue that holds one level, and the mark of the level after it.
struct Frontier {
  std::uint32_t begin;
  std::uint32_t end;
  Mark next_mark;
};

/// Each claims the frontier's neighbours. Those that it wins are in their owners' queues by the next quiet.
void expand_on_host(const farheap::Job& job, const Search& search, const Frontier& frontier);
void expand_on_gpu(const farheap::Job& job, const Search& search, const Frontier& frontier);
