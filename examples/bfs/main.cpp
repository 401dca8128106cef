// Breadth-first search of an undirected graph, over any number of ranks. search.hpp explains the atomics.
//
//   farheap run -n 4 --nodes 2 -- farheap-bfs edges.txt --source 0 --output levels.txt
#include <algorithm>
#include <cerrno>
#include <chrono>
#include <cinttypes>
#include <cstdio>
#include <cstring>
#include <exception>
#include <filesystem>
#include <fstream>
#include <numeric>
#include <optional>
#include <string>
#include <vector>

#include "command_line.hpp"
#include "graph.hpp"
#include "memory_choice.hpp"

namespace {

constexpr const char* kUsage =
    "usage: farheap-bfs EDGE_LIST [--source V] [--memory auto|host|gpu] [--output FILE]";
constexpr const char* kDetails = R"(

Counts the vertices at each distance from vertex V (the lowest id), following edges both ways. FILE gets the id
and the level of each vertex that is reached. Rank 0 reads, checks and writes, so the whole graph must fit in
its memory, at about 50 bytes for each edge, and have at most 2^31 vertices.

)";

struct Arguments {
  std::string edge_list;
  std::optional<std::uint64_t> source;
  std::string_view memory = "auto";
  std::string output;
};

Arguments parse(const std::vector<Flag>& flags) {
  Arguments arguments;
  for (const Flag& flag : flags) {
    if (flag.name.empty() && arguments.edge_list.empty()) {
      arguments.edge_list = flag.value;
    } else if (flag.name == "--source") {
      arguments.source = flag.number<std::uint64_t>(0, UINT64_MAX);
    } else if (flag.chooses_memory()) {
      arguments.memory = flag.value;
    } else if (flag.name == "--output" && !flag.value.empty()) {
      arguments.output = flag.value;
    } else {
      throw std::invalid_argument(kUsage);
    }
  }
  if (arguments.edge_list.empty()) throw std::invalid_argument(kUsage);
  std::error_code missing;
  if (std::filesystem::equivalent(arguments.edge_list, arguments.output, missing))
    throw std::invalid_argument("--output would overwrite " + quote(arguments.edge_list) +
                                "; name another file");
  return arguments;
}

/// The input, which only rank 0 reads.
struct Problem {
  Graph graph;
  Vertex source;
};

Problem read_problem(const Arguments& arguments) {
  Graph graph(read_edge_list(arguments.edge_list));
  const std::uint64_t id = arguments.source.value_or(graph.id_of(0));
  const std::optional<Vertex> source = graph.find(id);
  if (!source) {
    throw std::invalid_argument(quote(arguments.edge_list) + " has no vertex " + std::to_string(id) +
                                "; give --source one of its ids, such as " + std::to_string(graph.id_of(0)));
  }
  return {std::move(graph), *source};
}

/// The sizes that every rank needs in order to allocate. `vertices` is 0 if rank 0 could not read the graph.
struct Shape {
  Vertex vertices;
  std::uint64_t most_neighbours;  ///< The most neighbours that one rank's vertices have in total.
};

Shape shape_of(const Graph& graph, Partition partition) {
  std::vector<std::uint64_t> neighbours(partition.ranks);
  for (Vertex vertex = 0; vertex < graph.vertices(); ++vertex)
    neighbours[partition.owner_of(vertex)] += graph.neighbours_of(vertex).size();
  return {graph.vertices(), *std::max_element(neighbours.begin(), neighbours.end())};
}

/// Owns the memory of a `Search`.
class Share {
 public:
  Share(const farheap::Job& job, const Shape& shape, farheap::Memory memory)
      : job_(job),
        marks_(job.allocate<Mark>(shape.vertices / job.size() + 1, memory)),
        starts_(job.allocate<std::uint64_t>(marks_.size() + 1, memory)),
        neighbours_(job.allocate<Vertex>(shape.most_neighbours + 1, memory)),
        queue_(job.allocate<Vertex>(marks_.size(), memory)),
        queue_length_(job.allocate<std::uint32_t>(1, memory)),
        tried_(job.allocate<std::uint32_t>(shape.vertices / 32 + 1, memory)),
        fetched_(job.allocate<std::uint32_t>(Search::kClaimsAtOnce, farheap::Memory::host)),
        search_{{static_cast<std::uint32_t>(job.size())},
                starts_.data(),
                neighbours_.data(),
                marks_.data(),
                queue_.data(),
                queue_length_.data(),
                tried_.data(),
                fetched_.data()} {}

  const Search& search() const { return search_; }

  /// Gives every rank its vertices' neighbours, and makes the source the first level.
  void scatter(const Problem& problem) const {
    for (int rank = 0; rank < job_.size(); ++rank) {
      std::vector<std::uint64_t> starts{0};
      std::vector<Vertex> neighbours;
      for (Vertex vertex = rank; vertex < problem.graph.vertices(); vertex += search_.ranks) {
        const std::span<const Vertex> more = problem.graph.neighbours_of(vertex);
        neighbours.insert(neighbours.end(), more.begin(), more.end());
        starts.push_back(neighbours.size());
      }
      job_.put(starts_.data(), starts.data(), starts.size(), rank);
      job_.put(neighbours_.data(), neighbours.data(), neighbours.size(), rank);
    }
    const int owner = search_.owner_of(problem.source);
    job_.apply(search_.claim(problem.source, 1), owner);
    job_.apply(search_.enqueue(problem.source, job_.fetch(search_.take_place(), owner)), owner);
  }

  /// The marks of all ranks, in order of vertex.
  std::vector<Mark> gather(Vertex vertices) const {
    std::vector<Mark> all(vertices);
    std::vector<Mark> part(marks_.size());
    for (int rank = 0; rank < job_.size(); ++rank) {
      job_.get(part.data(), marks_.data(), part.size(), rank);
      for (Vertex vertex = rank; vertex < vertices; vertex += search_.ranks)
        all[vertex] = part[search_.index_of(vertex)];
    }
    return all;
  }

 private:
  const farheap::Job& job_;
  farheap::Array<Mark> marks_;
  farheap::Array<std::uint64_t> starts_;
  farheap::Array<Vertex> neighbours_;
  farheap::Array<Vertex> queue_;
  farheap::Array<std::uint32_t> queue_length_;
  farheap::Array<std::uint32_t> tried_;
  farheap::Array<std::uint32_t> fetched_;
  Search search_;
};

/// Collective. Returns how many vertices each level has.
std::vector<std::uint32_t> search_levels(const farheap::Job& job, const Search& search, bool on_gpu) {
  const auto expand = on_gpu ? EXAMPLE_IF_BUILT(expand_on_gpu) : expand_on_host;
  const auto found = job.allocate<std::uint32_t>(1, farheap::Memory::host);
  std::vector<std::uint32_t> levels;
  for (Frontier frontier{0, 0, 2};; frontier.begin = frontier.end, ++frontier.next_mark) {
    job.barrier();  // Every rank's queue now has the whole level.
    job.get(&frontier.end, search.queue_length, 1, job.rank());
    found[0] = frontier.end - frontier.begin;
    // This also keeps ranks from adding to a queue before its owner has seen where the level ends.
    job.world().run(farheap::all_reduce(found.data(), found.data(), 1, farheap::Reduce::sum));
    if (found[0] == 0) return levels;
    levels.push_back(found[0]);
    expand(job, search, frontier);
  }
}

std::string describe(Mark mark) {
  return mark == kUnseen ? "out of reach" : "at level " + std::to_string(mark - 1);
}

void check(const Problem& problem, const std::vector<Mark>& marks, const std::vector<std::uint32_t>& levels) {
  const std::vector<Mark> expected = problem.graph.search_serially(problem.source);
  std::vector<std::uint32_t> expected_levels(*std::max_element(expected.begin(), expected.end()));
  for (Vertex vertex = 0; vertex < marks.size(); ++vertex) {
    if (marks[vertex] != expected[vertex]) {
      throw std::runtime_error("wrong result: vertex " + std::to_string(problem.graph.id_of(vertex)) +
                               " is " + describe(marks[vertex]) + " instead of " +
                               describe(expected[vertex]));
    }
    if (expected[vertex] != kUnseen) ++expected_levels[expected[vertex] - 1];
  }
  if (levels != expected_levels) throw std::runtime_error("wrong result: the queues do not match the marks");
}

void write_levels(const std::string& path, const Graph& graph, const std::vector<Mark>& marks) {
  std::ofstream file(path);
  for (Vertex vertex = 0; file && vertex < marks.size(); ++vertex) {
    if (marks[vertex] != kUnseen) file << graph.id_of(vertex) << '\t' << marks[vertex] - 1 << '\n';
  }
  if (file) file.close();
  if (file) return;
  const std::string cause = std::strerror(errno);
  throw std::runtime_error("cannot write " + quote(path) + ": " + cause +
                           "; give --output a file that rank 0 can write");
}

void run(const std::vector<Flag>& flags) {
  const Arguments arguments = parse(flags);
  farheap::Job job = farheap::join();
  const MemoryChoice choice = choose_memory(job, arguments.memory);

  // Rank 0 reports bad input only after it has told the other ranks, so that only one error is printed.
  const auto shape = job.allocate<Shape>(1, farheap::Memory::host);
  std::optional<Problem> problem;
  std::exception_ptr refusal;
  try {
    if (job.rank() == 0) problem = read_problem(arguments);
  } catch (const std::exception&) {
    refusal = std::current_exception();
  }
  if (problem) shape[0] = shape_of(problem->graph, {static_cast<std::uint32_t>(job.size())});
  job.world().run(farheap::broadcast(shape.data(), shape.data(), 1, 0));
  if (shape[0].vertices == 0) {
    job.leave();
    if (refusal) std::rethrow_exception(refusal);
    return;
  }

  const Share share(job, shape[0], choice.memory);
  if (problem) {
    const Graph& graph = problem->graph;
    std::printf("bfs: %" PRIu32 " vertices, %" PRIu64 " edges, source %" PRIu64 ", %d ranks, %s\n",
                graph.vertices(), graph.edges(), graph.id_of(problem->source), job.size(),
                choice.description.c_str());
    share.scatter(*problem);
  }
  job.barrier();

  const auto start = std::chrono::steady_clock::now();
  const std::vector<std::uint32_t> levels = search_levels(job, share.search(), choice.on_gpu());
  const std::chrono::duration<double, std::milli> elapsed = std::chrono::steady_clock::now() - start;
  const std::vector<Mark> marks = problem ? share.gather(shape[0].vertices) : std::vector<Mark>();
  job.leave();
  if (!problem) return;

  for (std::size_t level = 0; level < levels.size(); ++level)
    std::printf("level %zu: %" PRIu32 "\n", level, levels[level]);
  std::printf("searched in %.3f ms\n", elapsed.count());
  check(*problem, marks, levels);
  if (!arguments.output.empty()) write_levels(arguments.output, problem->graph, marks);
  std::printf("checked against a serial search: %" PRIu32 " of %zu vertices reached\n",
              std::accumulate(levels.begin(), levels.end(), std::uint32_t{0}), marks.size());
}

}  // namespace

int main(int argc, char** argv) {
  return run_example({"farheap-bfs", std::string(kUsage) + kDetails + kEdgeListFormat, run}, argc, argv);
}
