// The search for host memory. It claims many vertices at once, so that its one thread does not wait for each
// round trip.
#include <vector>

#include "search.hpp"

namespace {

void claim_all(const farheap::Job& job, const Search& search, const std::vector<Vertex>& vertices,
               Mark mark) {
  for (std::size_t i = 0; i < vertices.size(); ++i)
    job.fetch_nbi(&search.fetched[i], search.claim(vertices[i], mark), search.owner_of(vertices[i]));
  job.quiet();

  std::vector<Vertex> won;
  for (std::size_t i = 0; i < vertices.size(); ++i) {
    if (search.fetched[i] == kUnseen) won.push_back(vertices[i]);
  }
  for (std::size_t i = 0; i < won.size(); ++i)
    job.fetch_nbi(&search.fetched[i], search.take_place(), search.owner_of(won[i]));
  job.quiet();

  for (std::size_t i = 0; i < won.size(); ++i)
    job.apply(search.enqueue(won[i], search.fetched[i]), search.owner_of(won[i]));
}

}  // namespace

void expand_on_host(const farheap::Job& job, const Search& search, const Frontier& frontier) {
  std::vector<Vertex> wanted;
  for (std::uint32_t place = frontier.begin; place < frontier.end; ++place) {
    const std::uint32_t index = search.index_of(search.queue[place]);
    for (std::uint64_t edge = search.starts[index]; edge < search.starts[index + 1]; ++edge) {
      const Vertex vertex = search.neighbours[edge];
      const std::uint32_t bit = 1U << vertex % 32;
      if ((search.tried[vertex / 32] & bit) != 0) continue;
      search.tried[vertex / 32] |= bit;
      wanted.push_back(vertex);
      if (wanted.size() < Search::kClaimsAtOnce) continue;
      claim_all(job, search, wanted, frontier.next_mark);
      wanted.clear();
    }
  }
  claim_all(job, search, wanted, frontier.next_mark);
}
